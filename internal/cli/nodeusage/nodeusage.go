// Package nodeusage asks the plugins how busy their GPUs are now, through the API
// server's pod proxy. kerf status, top and report use it.
package nodeusage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/internal/fleet/installed"
	"github.com/kerf-gpu/kerf/internal/fleet/usage/fetch"
	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
)

const (
	// tokenLife is the shortest that the API server grants.
	tokenLife = 10 * time.Minute

	// A request gives up its turn after patience, so dead nodes do not hold up
	// the others. That bounds those in flight by turns * timeout / patience.
	turns    = 128
	patience = 500 * time.Millisecond
	timeout  = 3 * time.Second
)

// NotRunning is the reason for the silence of a node whose plugin is missing or stopped.
const NotRunning = "no kerf-plugin runs there"

const outdated = "its kerf-plugin serves no TLS; wait until the chart's upgrade has reached it"

// Usage is what the nodes said.
type Usage struct {
	// Nodes has the GPUs and Claims, but not the Pods, of those that answered.
	Nodes map[string]report.Node
	// Silent says why each of the others did not.
	Silent map[string]string
	// Running names the nodes whose plugin runs. It comes even with an error, and is nil if that is unknown.
	Running sets.Set[string]
}

// Read asks every node that has a plugin's pod. It fails only for a cause that
// is not one node's: Kerf is absent, a read is forbidden, or sampling is off.
func Read(ctx context.Context, client kubernetes.Interface, driver string) (Usage, error) {
	return read(ctx, client, driver, nil)
}

// ReadNodes asks only those nodes. Each ends up in Nodes or in Silent.
func ReadNodes(ctx context.Context, client kubernetes.Interface, driver string, nodes []string) (Usage, error) {
	return read(ctx, client, driver, sets.New(nodes...))
}

func read(ctx context.Context, client kubernetes.Interface, driver string, wanted sets.Set[string]) (Usage, error) {
	release, err := installed.Find(ctx, client.RbacV1())
	if errors.Is(err, installed.ErrAbsent) {
		return Usage{Running: sets.New[string]()}, err
	} else if err != nil {
		return Usage{}, err
	}
	token, tokenErr := requestToken(ctx, client, release)
	pods, err := listPlugins(ctx, client, release, driver)
	var usage Usage
	if err == nil {
		usage.Running = runningOn(pods)
		if len(pods) == 0 {
			err = fmt.Errorf("no node has a kerf-plugin pod in the namespace %s; run kerf doctor", release.Namespace)
		}
	}
	if err := cmp.Or(tokenErr, err); err != nil {
		return usage, err
	}
	usage.Nodes, usage.Silent = map[string]report.Node{}, map[string]string{}
	running := map[string]*corev1.Pod{}
	for node := range wanted {
		usage.Silent[node] = NotRunning
	}
	for i := range pods {
		pod := &pods[i]
		if node := pod.Spec.NodeName; wanted == nil || wanted.Has(node) {
			if usage.Silent[node] = NotRunning; fetch.Port(pod) != "" {
				running[node] = pod
			} else if pod.Status.Phase == corev1.PodRunning && pod.Status.PodIP != "" && pod.DeletionTimestamp == nil {
				usage.Silent[node] = outdated
			}
		}
	}
	return usage, usage.gather(ctx, proxy{client.CoreV1().RESTClient(), token}, running)
}

// requestToken stands in for the user's own credentials, which may be no token and must reach no node.
func requestToken(ctx context.Context, client kubernetes.Interface, release installed.Release) (string, error) {
	reader := release.Fullname.Of("usage-reader")
	request, err := client.CoreV1().ServiceAccounts(release.Namespace).CreateToken(ctx, reader, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{Audiences: []string{report.Audience}, ExpirationSeconds: new(int64(tokenLife.Seconds()))},
	}, metav1.CreateOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return "", fmt.Errorf("the ServiceAccount %s/%s is missing; upgrade the chart to this kerf's version", release.Namespace, reader)
	case apierrors.IsForbidden(err):
		return "", fmt.Errorf("%w (the Role %s there has it)", err, release.Fullname.Of("top"))
	case err != nil:
		return "", err
	}
	return request.Status.Token, nil
}

func listPlugins(ctx context.Context, client kubernetes.Interface, release installed.Release, driver string) ([]corev1.Pod, error) {
	list, err := client.CoreV1().Pods(release.Namespace).List(ctx, metav1.ListOptions{LabelSelector: installed.PluginLabels})
	if err != nil {
		return nil, err
	}
	other := ""
	pods := slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		if pod.Spec.ServiceAccountName != release.Fullname.Of("plugin") || pod.Spec.NodeName == "" {
			return true
		}
		name, given := installed.Flag(&pod.Spec, "driver-name")
		if given && name != driver {
			other = name
		}
		return given && name != driver
	})
	if len(pods) == 0 && other != "" {
		return nil, fmt.Errorf("kerf-plugin serves the driver %s, not %s; give --driver-name=%[1]s", other, driver)
	}
	return pods, nil
}

// runningOn looks at the containers too: a pod in a crash loop is in the phase Running.
func runningOn(pods []corev1.Pod) sets.Set[string] {
	nodes := sets.New[string]()
	for i := range pods {
		stopped := slices.ContainsFunc(pods[i].Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Running == nil })
		if pods[i].Status.Phase == corev1.PodRunning && !stopped {
			nodes.Insert(pods[i].Spec.NodeName)
		}
	}
	return nodes
}

func (u Usage) gather(ctx context.Context, p proxy, pods map[string]*corev1.Pod) error {
	var (
		mu        sync.Mutex
		taken     = make(chan struct{}, turns)
		unsampled int
	)
	group, asking := errgroup.WithContext(ctx)
	for node, pod := range pods {
		if asking.Err() != nil {
			break
		}
		taken <- struct{}{}
		group.Go(func() error {
			release := sync.OnceFunc(func() { <-taken })
			defer release()
			defer time.AfterFunc(patience, release).Stop()
			answer, err := p.ask(asking, pod)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err == nil:
				u.Nodes[node] = answer
				delete(u.Silent, node)
				return nil
			case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
				return err
			case errors.Is(err, errSamplingOff):
				unsampled++
			}
			u.Silent[node] = err.Error()
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if unsampled > 0 && len(u.Nodes) == 0 {
		return errSamplingOff
	}
	return ctx.Err()
}
