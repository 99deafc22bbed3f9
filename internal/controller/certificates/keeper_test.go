package certificates

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"maps"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/kerf-gpu/kerf/internal/testcheck"
)

const (
	lifetime = 90 * time.Minute
	host     = "scaler.gpus.svc"
)

var asksForBundle = metav1.ObjectMeta{Name: "kerf", Annotations: map[string]string{injectAnnotation: "true"}}

// site has two replicas, a client's Secret and a webhook.
type site struct {
	t        *testing.T
	api      *fake.Clientset
	replicas [2]*Keeper
}

func newSite(t *testing.T) *site {
	s := &site{t: t, api: fake.NewSimpleClientset(
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "gpus", Name: "scaler-tls"}},
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "keda", Name: "client"}},
		&admissionv1.ValidatingWebhookConfiguration{ObjectMeta: asksForBundle, Webhooks: make([]admissionv1.ValidatingWebhook, 2)},
	)}
	for i := range s.replicas {
		peers := append(Webhooks(s.api, "kerf"), ClientSecret(s.api, types.NamespacedName{Namespace: "keda", Name: "client"}))
		s.replicas[i] = New(s.api, types.NamespacedName{Namespace: "gpus", Name: "scaler"}, lifetime, peers...)
	}
	return s
}

func (s *site) keep(replica int) {
	s.t.Helper()
	testcheck.Must(s.t, s.replicas[replica].keep(s.t.Context()))
}

func (s *site) secret(namespace, name string) *corev1.Secret {
	s.t.Helper()
	secret, err := s.api.CoreV1().Secrets(namespace).Get(s.t.Context(), name, metav1.GetOptions{})
	testcheck.Must(s.t, err)
	return secret
}

func (s *site) client() map[string][]byte { return s.secret("keda", "client").Data }

// shakeHands verifies what each side of a connection would.
func shakeHands(replica *Keeper, client map[string][]byte) error {
	server, clientRoots, serverErr := replica.Credentials()
	pair, clientErr := tls.X509KeyPair(client["tls.crt"], client["tls.key"])
	if err := errors.Join(serverErr, clientErr); err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(client["ca.crt"])
	_, serverErr = server.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host})
	_, clientErr = pair.Leaf.Verify(x509.VerifyOptions{Roots: clientRoots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	return errors.Join(serverErr, clientErr)
}

func TestRotationFailsNoHandshakeOfThoseWhoLag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.keep(0)
		first, served := s.client(), map[string]bool{}
		for range 20 {
			s.keep(1)
			stale := s.client()
			time.Sleep(lifetime / 6)
			s.keep(0)
			for _, replica := range s.replicas {
				testcheck.Must(t, errors.Join(shakeHands(replica, stale), shakeHands(replica, s.client())))
			}
			certificate, err := s.replicas[0].Certificate(nil)
			testcheck.Must(t, err)
			served[string(certificate.Leaf.AuthorityKeyId)] = true
		}
		if len(served) != 11 {
			t.Errorf("%d authorities have served", len(served))
		}
		if bytes.Contains(s.client()["ca.crt"], first["ca.crt"][:300]) || shakeHands(s.replicas[0], first) == nil {
			t.Error("the first authority is still trusted")
		}
	})
}

func TestRotationWaitsForAPeerThatCannotBeTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.keep(0)
		time.Sleep(lifetime / 3)
		var refuses atomic.Bool
		refuses.Store(true)
		s.api.PrependReactor("update", "secrets", func(action clienttesting.Action) (bool, runtime.Object, error) {
			return refuses.Load() && action.GetNamespace() == "keda", nil, errors.New("refused")
		})
		for range 2 {
			if s.replicas[0].keep(t.Context()) == nil {
				t.Error("the refusal is not reported")
			}
			testcheck.Must(t, shakeHands(s.replicas[0], s.client()))
			time.Sleep(lifetime / 3)
		}
		refuses.Store(false)
		s.keep(0)
		testcheck.Must(t, shakeHands(s.replicas[0], s.client()))
	})
}

func TestUselessCertificatesAreReplacedAtOnce(t *testing.T) {
	for name, spoil := range map[string]func(data map[string][]byte){
		"expired":       func(map[string][]byte) { time.Sleep(2 * lifetime) },
		"emptied":       func(data map[string][]byte) { clear(data) },
		"a damaged key": func(data map[string][]byte) { data["current-server.key"] = []byte("x") },
		"another's":     func(data map[string][]byte) { data["current-ca.crt"] = data["next-ca.crt"] },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSite(t)
				s.keep(0)
				before, secret := s.client(), s.secret("gpus", "scaler-tls")
				spoil(secret.Data)
				_, err := s.api.CoreV1().Secrets("gpus").Update(t.Context(), secret, metav1.UpdateOptions{})
				testcheck.Must(t, err)
				s.keep(1)
				testcheck.Must(t, shakeHands(s.replicas[1], s.client()))
				if maps.EqualFunc(before, s.client(), bytes.Equal) {
					t.Error("nothing has changed")
				}
			})
		})
	}
}

func TestAWebhookThatComesLaterGetsItsBundleAndNothingElseIsWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		ctx, cancel := context.WithCancel(t.Context())
		stopped := make(chan error)
		go func() { stopped <- s.replicas[0].Start(ctx) }()
		synctest.Wait()
		webhooks := s.api.AdmissionregistrationV1().MutatingWebhookConfigurations()
		_, err := webhooks.Create(ctx, &admissionv1.MutatingWebhookConfiguration{ObjectMeta: asksForBundle, Webhooks: make([]admissionv1.MutatingWebhook, 2)}, metav1.CreateOptions{})
		testcheck.Must(t, err)
		synctest.Wait()
		config, err := webhooks.Get(ctx, "kerf", metav1.GetOptions{})
		testcheck.Must(t, err)
		if got := config.Webhooks[1].ClientConfig.CABundle; len(got) == 0 || !bytes.Equal(got, s.client()["ca.crt"]) {
			t.Errorf("the caBundle is %q", got)
		}
		s.api.ClearActions()
		time.Sleep(lifetime / 4)
		for _, action := range s.api.Actions() {
			if action.GetVerb() != "get" {
				t.Errorf("at rest: %v", action)
			}
		}
		cancel()
		testcheck.Must(t, <-stopped)
	})
}

func TestARolledBackWebhookKeepsItsOwnBundle(t *testing.T) {
	s := newSite(t)
	s.keep(0)
	webhooks := s.api.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	_, err := webhooks.Update(t.Context(), &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "kerf"}, Webhooks: []admissionv1.ValidatingWebhook{{ClientConfig: admissionv1.WebhookClientConfig{CABundle: []byte("own")}}},
	}, metav1.UpdateOptions{})
	testcheck.Must(t, err)
	s.keep(0)
	config, err := webhooks.Get(t.Context(), "kerf", metav1.GetOptions{})
	testcheck.Must(t, err)
	if got := string(config.Webhooks[0].ClientConfig.CABundle); got != "own" {
		t.Errorf("the caBundle is %q", got)
	}
}
