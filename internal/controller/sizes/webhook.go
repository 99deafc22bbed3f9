// Package sizes serves pods that ask for a GPU by size. Its mutating webhook applies
// package sizing and provides the template. The leader removes templates that have
// fallen out of use, and tells a pod whose size no GPU has.
package sizes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
)

// Translator is the webhook's handler.
type Translator struct {
	sizing.Options
	Driver string
	// Shares says that Kubernetes is new enough for them.
	Shares bool
	// Client reads from the cache, and Server from the API server.
	Client client.Client
	Server client.Reader
}

// Handle patches only what it changes, so that a pod keeps fields which this program does not know.
func (t *Translator) Handle(ctx context.Context, request admission.Request) admission.Response {
	var pod, stored corev1.Pod
	err := json.Unmarshal(request.Object.Raw, &pod)
	if request.Operation == admissionv1.Update {
		err = errors.Join(err, json.Unmarshal(request.OldObject.Raw, &stored))
	}
	before, encodeErr := json.Marshal(&pod)
	if err = errors.Join(err, encodeErr); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	var warnings []string
	if request.Operation == admissionv1.Update {
		err = sizing.Reapply(&pod, &stored, t.Options)
	} else {
		warnings, err = t.translate(ctx, &pod, request.Namespace, ptr.Deref(request.DryRun, false))
	}
	if err != nil {
		return admission.Denied(err.Error())
	}
	after, err := json.Marshal(&pod)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.PatchResponseFromRaw(before, after).WithWarnings(warnings...)
}

func (t *Translator) translate(ctx context.Context, pod *corev1.Pod, namespace string, dryRun bool) (warnings []string, _ error) {
	cluster, err := t.cluster(ctx, namespace)
	if err != nil {
		return nil, err
	}
	translation, err := sizing.Translate(pod, cluster)
	if t.holdScaleUp(ctx, pod, namespace); err != nil || translation.Template == nil {
		return translation.Warnings, err
	}
	// Kubernetes counts a claim of an extended resource's class against that resource's quota.
	if translation.Sized {
		err = t.checkResourceQuotas(ctx, namespace)
	}
	if err == nil && !dryRun {
		translation.Template.Namespace = namespace
		err = t.provide(ctx, translation.Template)
	}
	return translation.Warnings, err
}

// namespace asks the API server, as a demand for isolation must hold from the moment that it is made.
func (t *Translator) namespace(ctx context.Context, name string) (*metav1.PartialObjectMetadata, error) {
	namespace := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}}
	return namespace, t.Server.Get(ctx, client.ObjectKey{Name: name}, namespace)
}

func (t *Translator) cluster(ctx context.Context, name string) (sizing.Cluster, error) {
	var nodes v1alpha1.GPUNodeList
	namespace, err := t.namespace(ctx, name)
	if err := errors.Join(err, t.Client.List(ctx, &nodes, client.UnsafeDisableDeepCopy)); err != nil {
		return sizing.Cluster{}, fmt.Errorf("read the namespace and the GPUs: %w; try again", err)
	}
	serves := func(class string) bool {
		return t.Shares && t.Client.Get(ctx, client.ObjectKey{Name: class}, &resourceapi.DeviceClass{}) == nil
	}
	c := sizing.Cluster{
		Options: t.Options, Driver: t.Driver, TimeSlicing: serves(fleet.SharedClass), MPS: serves(fleet.MPSClass),
		Models: map[string]int64{}, Isolation: namespace.Labels[sizing.IsolationKey],
	}
	for _, node := range nodes.Items {
		for _, g := range node.Status.GPUs {
			c.AddModel(g.ProductName(), g.Memory.Value())
		}
	}
	return c, t.addNodePools(ctx, &c)
}
