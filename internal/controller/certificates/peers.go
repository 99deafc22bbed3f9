package certificates

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
)

const (
	fieldManager = "kerf-certificates"
	// injectAnnotation asks for a caBundle. A rollback to a chart with certificates of its own removes it, while this controller still runs.
	injectAnnotation = "kerf.dev/inject-ca"
)

// Peer is an object from which a server's clients learn whom to trust.
type Peer struct {
	name  string
	watch watchFunc
	tell  func(ctx context.Context, authorities []byte, client keyPair) error
}

// ClientSecret gets ca.crt, and a client's tls.crt and tls.key.
func ClientSecret(api kubernetes.Interface, name types.NamespacedName) Peer {
	secrets := api.CoreV1().Secrets(name.Namespace)
	return Peer{name: name.Name, watch: secrets.Watch, tell: func(ctx context.Context, authorities []byte, client keyPair) error {
		data := map[string][]byte{"ca.crt": authorities, corev1.TLSCertKey: client.cert, corev1.TLSPrivateKeyKey: client.key}
		secret, err := secrets.Get(ctx, name.Name, metav1.GetOptions{})
		if err == nil && !maps.EqualFunc(secret.Data, data, bytes.Equal) {
			secret.Data = data
			_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
		}
		if err != nil {
			return fmt.Errorf("fill the Secret %s, which the chart creates: %w", name, err)
		}
		return nil
	}}
}

// Webhooks are the validating and the mutating configuration of that name. They get a caBundle.
func Webhooks(api kubernetes.Interface, name string) []Peer {
	admission := api.AdmissionregistrationV1()
	return []Peer{
		webhookPeer(admission.ValidatingWebhookConfigurations(), name, func(c *admissionv1.ValidatingWebhookConfiguration) (bundles []*[]byte) {
			for i := range c.Webhooks {
				bundles = append(bundles, &c.Webhooks[i].ClientConfig.CABundle)
			}
			return bundles
		}),
		webhookPeer(admission.MutatingWebhookConfigurations(), name, func(c *admissionv1.MutatingWebhookConfiguration) (bundles []*[]byte) {
			for i := range c.Webhooks {
				bundles = append(bundles, &c.Webhooks[i].ClientConfig.CABundle)
			}
			return bundles
		}),
	}
}

type configurations[T metav1.Object] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func webhookPeer[T metav1.Object](api configurations[T], name string, bundlesOf func(T) []*[]byte) Peer {
	options := metav1.UpdateOptions{FieldManager: fieldManager}
	return Peer{name: name, watch: api.Watch, tell: func(ctx context.Context, authorities []byte, _ keyPair) error {
		config, err := api.Get(ctx, name, metav1.GetOptions{})
		if err == nil && config.GetAnnotations()[injectAnnotation] == "true" && setAll(bundlesOf(config), authorities) {
			config, err = api.Update(ctx, config, options)
		}
		if err == nil && disown(config) {
			_, err = api.Update(ctx, config, options)
		}
		// Helm creates the configurations last, and the watch then tells of them.
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("set the caBundle of the webhook configuration %s: %w", name, err)
		}
		return nil
	}}
}

func setAll(bundles []*[]byte, authorities []byte) (changed bool) {
	for _, bundle := range bundles {
		changed = changed || !bytes.Equal(*bundle, authorities)
		*bundle = authorities
	}
	return changed
}

// disown leaves the caBundle to no manager. With one, a rollback to a chart that sets the field would fail as a conflict.
func disown(config metav1.Object) (changed bool) {
	all := config.GetManagedFields()
	others := slices.DeleteFunc(slices.Clone(all), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == fieldManager })
	config.SetManagedFields(others)
	// The API server takes an empty list for no change.
	return len(others) > 0 && len(others) < len(all)
}
