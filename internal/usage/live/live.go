// Package live asks the plugins for the present use of their GPUs from outside
// the cluster, through the API server's pod proxy.
package live

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/internal/installed"
	"github.com/kerf-gpu/kerf/internal/usage/fetch"
	"github.com/kerf-gpu/kerf/internal/usage/report"
)

const (
	tokenSecret, tokenKey = "kerf-usage", "token"

	// A request gives up its turn after patience, so dead nodes do not hold up
	// the others. That bounds those in flight by turns * timeout / patience.
	turns    = 128
	patience = 500 * time.Millisecond
	timeout  = 3 * time.Second
)

// NotRunning is the reason for the silence of a node whose plugin is missing or stopped.
const NotRunning = "no kerf-plugin runs there"

// Usage is what the nodes said.
type Usage struct {
	// Nodes has the GPUs and Claims, but not the Pods, of those that answered.
	Nodes map[string]report.Node
	// Silent says why each of the others did not.
	Silent map[string]string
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
	namespace, err := installed.Namespace(ctx, client.RbacV1())
	if err != nil {
		return Usage{}, err
	}
	token, err := readToken(ctx, client, namespace)
	if err != nil {
		return Usage{}, err
	}
	pods, err := listPlugins(ctx, client, namespace, driver)
	if err != nil {
		return Usage{}, err
	}
	usage, running := Usage{Nodes: map[string]report.Node{}, Silent: map[string]string{}}, map[string]*corev1.Pod{}
	for node := range wanted {
		usage.Silent[node] = NotRunning
	}
	for i := range pods {
		pod := &pods[i]
		if node := pod.Spec.NodeName; wanted == nil || wanted.Has(node) {
			if usage.Silent[node] = NotRunning; fetch.Port(pod) != "" {
				running[node] = pod
			}
		}
	}
	return usage, usage.gather(ctx, proxy{client.CoreV1().RESTClient(), token}, running)
}

func readToken(ctx context.Context, client kubernetes.Interface, namespace string) (string, error) {
	secret, err := client.CoreV1().Secrets(namespace).Get(ctx, tokenSecret, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && len(secret.Data[tokenKey]) == 0 {
		return "", fmt.Errorf("the Secret %s/%s is missing or has no token; run helm upgrade to restore it", namespace, tokenSecret)
	}
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(string(secret.Data[tokenKey])), nil
}

func listPlugins(ctx context.Context, client kubernetes.Interface, namespace, driver string) ([]corev1.Pod, error) {
	list, err := client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: installed.PluginLabels})
	if err != nil {
		return nil, err
	}
	other := ""
	pods := slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		if pod.Spec.ServiceAccountName != installed.Plugin || pod.Spec.NodeName == "" {
			return true
		}
		name, given := installed.Flag(&pod.Spec, "driver-name")
		if given && name != driver {
			other = name
		}
		return given && name != driver
	})
	switch {
	case len(pods) > 0:
		return pods, nil
	case other != "":
		return nil, fmt.Errorf("kerf-plugin serves the driver %s, not %s; give --driver-name=%[1]s", other, driver)
	}
	return nil, fmt.Errorf("no node has a kerf-plugin pod in the namespace %s; run kerf doctor", namespace)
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
