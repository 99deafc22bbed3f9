package gpunode

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
	"k8s.io/client-go/rest"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kerf-gpu/kerf/internal/chart"
)

const namespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// installation reads the chart's workloads.
type installation struct {
	apps appsv1client.AppsV1Interface
	// namespace is empty outside a pod, where no chart has started the plugin.
	namespace string
	fullname  chart.Fullname
}

func findInstallation(config *rest.Config, fullname chart.Fullname) (installation, error) {
	namespace, err := os.ReadFile(namespaceFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return installation{}, err
	}
	apps, err := appsv1client.NewForConfig(config)
	return installation{apps: apps, namespace: string(namespace), fullname: fullname}, err
}

// lacksController is false for a controller that is only down, or scaled to zero.
func (i installation) lacksController(ctx context.Context) (bool, error) {
	if i.namespace == "" {
		return false, nil
	}
	_, err := i.apps.Deployments(i.namespace).Get(ctx, i.fullname.Of("controller"), metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return false, fmt.Errorf("look for %s: %w", i.fullname.Of("controller"), err)
	}
	return err != nil, nil
}

// selects says whether a plugin that ends on the node would be replaced.
func (i installation) selects(ctx context.Context, node *corev1.Node) (bool, error) {
	set, err := i.apps.DaemonSets(i.namespace).Get(ctx, i.fullname.Of("plugin"), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: set.Spec.Template.Spec}).Match(node)
}
