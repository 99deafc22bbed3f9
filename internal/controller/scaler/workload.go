package scaler

import (
	"context"
	"errors"
	"fmt"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/pager"

	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

// maxOwners bounds the chain from a pod to its target, which a tenant could make a loop.
const maxOwners = 4

var (
	scaledObjects = schema.GroupVersionResource{Group: "keda.sh", Version: "v1alpha1", Resource: "scaledobjects"}
	// intermediaries are the kinds of apps/v1 through which a target may own pods.
	intermediaries = map[string]string{"ReplicaSet": "replicasets", "StatefulSet": "statefulsets", "Deployment": "deployments"}
)

// workload is what a ScaledObject scales.
type workload struct {
	replicas int
	hpa      hpa
	// pods leaves out those that are terminating or have finished.
	pods []pod
}

// finder asks the API server each time, so that nothing is kept of tenants' objects.
type finder struct {
	objects dynamic.Interface
	pods    typedcorev1.PodsGetter
}

func (f finder) scaledObject(ctx context.Context, name types.NamespacedName) (*unstructured.Unstructured, error) {
	object, err := f.objects.Resource(scaledObjects).Namespace(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%w; Kerf serves ScaledObjects, and no ScaledJobs", err)
	}
	return object, err
}

func (f finder) scale(ctx context.Context, object *unstructured.Unstructured) (*autoscalingv1.Scale, error) {
	field := func(path ...string) string {
		value, _, _ := unstructured.NestedString(object.Object, path...) // The CRD's schema makes it a string, if it is there.
		return value
	}
	resolved := func(part string) string { return field("status", "scaleTargetGVKR", part) }
	resource := schema.GroupVersionResource{Group: resolved("group"), Version: resolved("version"), Resource: resolved("resource")}
	if resource.Resource == "" {
		return nil, errors.New("KEDA has not yet resolved its scaleTargetRef")
	}
	found, err := f.objects.Resource(resource).Namespace(object.GetNamespace()).Get(ctx, field("spec", "scaleTargetRef", "name"), metav1.GetOptions{}, "scale")
	if err != nil {
		return nil, fmt.Errorf("read the scale of its target: %w", err)
	}
	scale := &autoscalingv1.Scale{}
	return scale, runtime.DefaultUnstructuredConverter.FromUnstructured(found.Object, scale)
}

func (f finder) find(ctx context.Context, name types.NamespacedName) (workload, error) {
	scaled, err := f.scaledObject(ctx, name)
	if err != nil {
		return workload{}, err
	}
	scale, err := f.scale(ctx, scaled)
	if err != nil || scale.Spec.Replicas == 0 {
		return workload{}, err
	}
	if scale.Status.Selector == "" {
		return workload{}, fmt.Errorf("the scale of %s has no selector; its CRD must set labelSelectorPath", scale.Name)
	}
	w := workload{replicas: int(scale.Spec.Replicas), hpa: hpaOf(scaled, scale)}
	owners := lineage{objects: f.objects, namespace: name.Namespace, known: map[types.UID]bool{scale.UID: true}}
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return f.pods.Pods(name.Namespace).List(ctx, options)
	})
	pages.PageBufferSize = 0
	err = pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: scale.Status.Selector}, func(object runtime.Object) error {
		p := object.(*corev1.Pod)
		if p.DeletionTimestamp != nil || podstate.Ended(p) {
			return nil
		}
		own, err := owners.reachesTarget(ctx, p, maxOwners)
		if own {
			w.pods = append(w.pods, newPod(p))
		}
		return err
	})
	return w, err
}

// lineage tells a target's pods from others that its selector happens to match.
type lineage struct {
	objects   dynamic.Interface
	namespace string
	// known says whether an owner is the target, or belongs to it.
	known map[types.UID]bool
}

func (l lineage) reachesTarget(ctx context.Context, object metav1.Object, steps int) (bool, error) {
	ref := metav1.GetControllerOfNoCopy(object)
	if ref == nil || steps == 0 {
		return false, nil
	}
	own, known := l.known[ref.UID]
	resource := schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: intermediaries[ref.Kind]}
	if known || resource.Resource == "" || ref.APIVersion != resource.GroupVersion().String() {
		return own, nil
	}
	owner, err := l.objects.Resource(resource).Namespace(l.namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		err = nil
	case err == nil && owner.GetUID() == ref.UID:
		own, err = l.reachesTarget(ctx, owner, steps-1)
	}
	l.known[ref.UID] = own
	return own, err
}
