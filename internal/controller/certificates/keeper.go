// Package certificates issues and rotates those of the controller's servers, with their authorities.
//
// The chart creates the Secrets empty, so the controller needs rights to those alone. Every replica
// keeps them, since none can serve before that is done. Of two that write at once, one loses and reads again.
package certificates

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
)

const (
	// MinLifetime leaves each stage of a rotation a few seconds.
	MinLifetime = 9 * time.Second
	// MaxLifetime is well within that of the authorities.
	MaxLifetime = 5 * 365 * 24 * time.Hour

	retryAfter     = time.Second
	requestTimeout = 15 * time.Second
	// longestPause bounds the harm of a watch that has gone silent.
	longestPause = 10 * time.Minute
)

var errNotYet = errors.New("the controller has no certificate yet")

// Keeper keeps the certificates of one server, and its peers' trust in them.
type Keeper struct {
	api      kubernetes.Interface
	secret   types.NamespacedName
	hosts    []string
	lifetime time.Duration
	peers    []Peer

	serving atomic.Pointer[credentials]
}

type credentials struct {
	certificate tls.Certificate
	authorities *x509.CertPool
}

// New returns a Keeper for the server behind a Service, whose Secret has the Service's name with -tls.
func New(api kubernetes.Interface, service types.NamespacedName, lifetime time.Duration, peers ...Peer) *Keeper {
	host := service.Name + "." + service.Namespace
	return &Keeper{
		api: api, lifetime: lifetime, peers: peers,
		secret: types.NamespacedName{Namespace: service.Namespace, Name: service.Name + "-tls"},
		hosts:  []string{host + ".svc", host, host + ".svc.cluster.local"},
	}
}

// Certificate is for tls.Config.GetCertificate.
func (k *Keeper) Certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	serving := k.serving.Load()
	if serving == nil {
		return nil, errNotYet
	}
	return &serving.certificate, nil
}

// Credentials returns the server's certificate, and the authorities of its clients.
func (k *Keeper) Credentials() (tls.Certificate, *x509.CertPool, error) {
	serving := k.serving.Load()
	if serving == nil {
		return tls.Certificate{}, nil, errNotYet
	}
	return serving.certificate, serving.authorities, nil
}

// NeedLeaderElection makes a manager start the Keeper on every replica.
func (*Keeper) NeedLeaderElection() bool { return false }

// Start keeps the certificates until ctx ends.
func (k *Keeper) Start(ctx context.Context) error {
	var watches sync.WaitGroup
	defer watches.Wait()
	changed := make(chan struct{}, 1)
	watches.Go(func() { follow(ctx, k.api.CoreV1().Secrets(k.secret.Namespace).Watch, k.secret.Name, changed) })
	for _, peer := range k.peers {
		watches.Go(func() { follow(ctx, peer.watch, peer.name, changed) })
	}
	for {
		pause := min(k.lifetime/30, longestPause)
		if err := k.keep(ctx); err != nil && ctx.Err() == nil {
			if pause = min(pause, retryAfter); !apierrors.IsConflict(err) {
				klog.FromContext(ctx).Error(err, "Cannot keep the certificates", "secret", k.secret)
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		case <-time.After(pause):
		}
	}
}

func (k *Keeper) keep(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	secrets := k.api.CoreV1().Secrets(k.secret.Namespace)
	secret, err := secrets.Get(ctx, k.secret.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("read the Secret, which the chart creates: %w", err)
	}
	state := decode(secret.Data)
	var useErr error
	if state.current.leaf(k.hosts[0]) != nil {
		useErr = k.use(ctx, state)
	}
	changed, err := state.advance(k.hosts, k.lifetime, useErr == nil)
	if err != nil || !changed {
		return errors.Join(useErr, err)
	}
	secret.Data = state.encode()
	if _, err := secrets.Update(ctx, secret, metav1.UpdateOptions{}); err != nil {
		return fmt.Errorf("store new certificates: %w", err)
	}
	klog.FromContext(ctx).Info("Issued certificates", "secret", k.secret)
	return k.use(ctx, state)
}

// use tells the peers first, because a replica turns ready once it has a certificate.
// It serves even if one cannot be told, which may well trust the certificate already.
func (k *Keeper) use(ctx context.Context, state succession) error {
	var errs []error
	for _, peer := range k.peers {
		errs = append(errs, peer.tell(ctx, state.bundle(), state.current.client))
	}
	certificate, err := state.current.server.parse()
	if err != nil {
		return err
	}
	authorities := x509.NewCertPool()
	authorities.AppendCertsFromPEM(state.bundle())
	k.serving.Store(&credentials{certificate: certificate, authorities: authorities})
	return errors.Join(errs...)
}

type watchFunc func(context.Context, metav1.ListOptions) (watch.Interface, error)

// follow signals each change of one object. A watch begins with the present state, so a gap between two loses nothing.
func follow(ctx context.Context, start watchFunc, name string, changed chan<- struct{}) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		events, err := start(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()})
		if err != nil {
			klog.FromContext(ctx).V(1).Info("Cannot watch", "name", name, "err", err)
			return
		}
		defer events.Stop()
		defer context.AfterFunc(ctx, events.Stop)()
		for range events.ResultChan() {
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	}, retryAfter)
}
