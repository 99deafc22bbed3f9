package measure

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
)

const (
	sameNamespaceRemedy = "give --same-namespace, which runs the replica beside the Deployment, without the labels that bring it traffic"
	defaultAccount      = "default"
)

// needs are what a scratch namespace takes from the Deployment's.
type needs struct {
	labels      map[string]string
	configMaps  []*corev1.ConfigMap
	secrets     []*corev1.Secret
	pullSecrets []corev1.LocalObjectReference
}

func cannotFollow(what string) error {
	return fmt.Errorf("%s cannot follow the replica into a scratch namespace; %s", what, sameNamespaceRemedy)
}

// gather reads only what the pod names.
func (r *run) gather(ctx context.Context, pod *corev1.PodSpec) (n needs, err error) {
	if r.SameNamespace {
		return n, nil
	}
	if err := checkPortable(pod); err != nil {
		return n, err
	}
	configMaps, secrets := podstate.ReferencesOf(pod)
	core, source := r.client.CoreV1(), r.Deployment.Namespace
	// The namespace of a file's Deployment need not exist yet.
	if namespace, err := core.Namespaces().Get(ctx, source, metav1.GetOptions{}); err == nil {
		n.labels = namespace.Labels
	} else if !apierrors.IsNotFound(err) {
		return n, orSameNamespace(err)
	}
	maps.DeleteFunc(n.labels, func(key, _ string) bool {
		return key != sizing.IsolationKey && !strings.HasPrefix(key, "pod-security.kubernetes.io/")
	})
	if n.pullSecrets, err = r.pullSecretsOfAccount(ctx); err != nil {
		return n, err
	}
	if len(pod.ImagePullSecrets) > 0 {
		n.pullSecrets = nil
	}
	for _, secret := range slices.Concat(pod.ImagePullSecrets, n.pullSecrets) {
		secrets.Add(secret.Name, new(true))
	}
	// Every namespace is given its own.
	delete(configMaps, "kube-root-ca.crt")
	if n.configMaps, err = fetch(ctx, "ConfigMap", source, configMaps, core.ConfigMaps(source).Get); err != nil {
		return n, err
	}
	if n.secrets, err = fetch(ctx, "Secret", source, secrets, core.Secrets(source).Get); err != nil {
		return n, err
	}
	for _, secret := range n.secrets {
		if secret.Type == corev1.SecretTypeServiceAccountToken {
			return n, cannotFollow("the token in the Secret " + secret.Name)
		}
	}
	return n, nil
}

// pullSecretsOfAccount refuses an account that has an identity in a cloud, which annotations give it.
func (r *run) pullSecretsOfAccount(ctx context.Context) ([]corev1.LocalObjectReference, error) {
	name := cmp.Or(r.Deployment.Spec.Template.Spec.ServiceAccountName, defaultAccount)
	account, err := r.client.CoreV1().ServiceAccounts(r.Deployment.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, orSameNamespace(err)
	}
	for _, key := range slices.Sorted(maps.Keys(account.Annotations)) {
		if prefix, _, _ := strings.Cut(key, "/"); slices.Contains([]string{"eks.amazonaws.com", "iam.gke.io", "azure.workload.identity"}, prefix) {
			return nil, cannotFollow("the cloud identity of the ServiceAccount " + name)
		}
	}
	if name != defaultAccount {
		r.Observer.Note(fmt.Sprintf("Warning: the replica runs without the rights of the ServiceAccount %s. If it needs them, give --same-namespace.", name))
	}
	return account.ImagePullSecrets, nil
}

func orSameNamespace(err error) error {
	if apierrors.IsForbidden(err) {
		// Not wrapped, or the advice would be to ask for the permission.
		return fmt.Errorf("%s; ask for that permission, or %s", err.Error(), sameNamespaceRemedy)
	}
	return err
}

func fetch[T any](ctx context.Context, kind, namespace string, names podstate.References, get func(context.Context, string, metav1.GetOptions) (T, error)) (found []T, err error) {
	for _, name := range slices.Sorted(maps.Keys(names)) {
		switch object, err := get(ctx, name, metav1.GetOptions{}); {
		case err == nil:
			found = append(found, object)
		case !apierrors.IsNotFound(err):
			return nil, orSameNamespace(err)
		case names[name]:
			return nil, fmt.Errorf("the pod needs the %s %s, which the namespace %s lacks; create it there, or choose another with -n", kind, name, namespace)
		}
	}
	return found, nil
}

// checkPortable refuses a pod with something that cannot be copied.
func checkPortable(pod *corev1.PodSpec) error {
	// The last claim is the GPU.
	if len(pod.ResourceClaims) > 1 {
		return cannotFollow("the claim " + pod.ResourceClaims[0].Name)
	}
	for _, v := range pod.Volumes {
		switch {
		case v.ConfigMap != nil, v.Secret != nil, v.Projected != nil:
		case v.PersistentVolumeClaim != nil:
			return cannotFollow("the PersistentVolumeClaim " + v.PersistentVolumeClaim.ClaimName)
		case !isPortable(v.VolumeSource):
			return cannotFollow("the volume " + v.Name)
		}
	}
	return nil
}

// isPortable says that a volume is the same in any namespace.
func isPortable(v corev1.VolumeSource) bool {
	if v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil {
		spec := v.Ephemeral.VolumeClaimTemplate.Spec
		return spec.DataSource == nil && spec.DataSourceRef == nil
	}
	return v == corev1.VolumeSource{} || v.EmptyDir != nil || v.HostPath != nil || v.DownwardAPI != nil || v.NFS != nil || v.Image != nil
}
