// Package installed finds the parts of Kerf in a cluster, whatever the release and
// its objects are called. The command line uses it.
package installed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedrbacv1 "k8s.io/client-go/kubernetes/typed/rbac/v1"

	"github.com/kerf-gpu/kerf/internal/chart"
)

const (
	// Plugin names the program, and by default its DaemonSet, ServiceAccount and ClusterRoleBinding.
	Plugin = "kerf-plugin"
	// PluginLabels selects the plugin's pods and its ClusterRoleBinding.
	PluginLabels = "app.kubernetes.io/name=kerf,app.kubernetes.io/component=plugin"
)

// ErrAbsent says that the chart is not installed.
var ErrAbsent = errors.New("this cluster has no kerf-plugin; install Kerf's chart, or choose another --context")

// Release is where the chart's objects are, and what they are called.
type Release struct {
	Namespace string
	Fullname  chart.Fullname
}

// Find goes by the binding with which the cluster's administrator has given the plugin
// its rights. The labels of pods would not do: any tenant can copy them.
func Find(ctx context.Context, rbac typedrbacv1.ClusterRoleBindingsGetter) (Release, error) {
	binding, err := pluginBinding(ctx, rbac.ClusterRoleBindings())
	if err != nil {
		return Release{}, err
	}
	for _, subject := range binding.Subjects {
		if fullname, ok := strings.CutSuffix(subject.Name, "-plugin"); ok && subject.Kind == rbacv1.ServiceAccountKind {
			return Release{subject.Namespace, chart.Fullname(fullname)}, nil
		}
	}
	return Release{}, ErrAbsent
}

// pluginBinding tries the default name first, for which the right to get that one object is enough.
func pluginBinding(ctx context.Context, bindings typedrbacv1.ClusterRoleBindingInterface) (*rbacv1.ClusterRoleBinding, error) {
	binding, err := bindings.Get(ctx, Plugin, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		return binding, err
	}
	list, err := bindings.List(ctx, metav1.ListOptions{LabelSelector: PluginLabels})
	switch {
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("%w; to find a chart with fullnameOverride takes the right to list ClusterRoleBindings", ErrAbsent)
	case err != nil:
		return nil, err
	case len(list.Items) == 0:
		return nil, ErrAbsent
	}
	return &list.Items[0], nil
}

// Flag returns the last value that a pod's first container is given as --name=value.
func Flag(pod *corev1.PodSpec, name string) (value string, given bool) {
	for _, arg := range slices.Backward(pod.Containers[0].Args) {
		if value, given = strings.CutPrefix(arg, "--"+name+"="); given {
			return value, true
		}
	}
	return "", false
}
