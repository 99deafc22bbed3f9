// Package installed finds the parts of Kerf in a cluster, under the names that
// the chart gives them whatever the release is called. The command line uses it.
package installed

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedrbacv1 "k8s.io/client-go/kubernetes/typed/rbac/v1"
)

const (
	// Plugin names the plugin's DaemonSet, ServiceAccount and ClusterRoleBinding.
	Plugin = "kerf-plugin"
	// PluginLabels selects the plugin's pods.
	PluginLabels = "app.kubernetes.io/name=kerf,app.kubernetes.io/component=plugin"
)

// ErrAbsent says that the chart is not installed.
var ErrAbsent = errors.New("this cluster has no kerf-plugin; install Kerf's chart, or choose another --context")

// Namespace returns the one in which the cluster's administrator has given the
// plugin its rights. Labels would not do: any tenant can copy them.
func Namespace(ctx context.Context, rbac typedrbacv1.ClusterRoleBindingsGetter) (string, error) {
	binding, err := rbac.ClusterRoleBindings().Get(ctx, Plugin, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", ErrAbsent
	}
	if err != nil {
		return "", err
	}
	for _, subject := range binding.Subjects {
		if subject.Kind == rbacv1.ServiceAccountKind && subject.Name == Plugin {
			return subject.Namespace, nil
		}
	}
	return "", ErrAbsent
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
