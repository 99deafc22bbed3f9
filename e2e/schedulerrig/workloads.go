package schedulerrig

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/e2e/controllerrig"
	"github.com/kerf-gpu/kerf/e2e/image"
)

// What each pod asks for beside its devices.
const (
	PodCPUMilli  = 1000
	PodMemoryMiB = 4096
)

// Profiles are those of an H100.
var Profiles = []string{"1g.10gb", "1g.20gb", "2g.20gb", "3g.40gb", "4g.40gb", "7g.80gb"}

// Mix draws profiles, mostly small ones.
func Mix(random *rand.Rand, count int) []string {
	// Twentieths: 40, 20, 15, 10, 10 and 5%.
	urn := []int{0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5}
	profiles := make([]string, count)
	for i := range profiles {
		profiles[i] = Profiles[urn[random.IntN(len(urn))]]
	}
	return profiles
}

// Workload is a pod, and the claim of the same name if it has one.
type Workload struct {
	Pod   *corev1.Pod
	Claim *resourceapi.ResourceClaim
}

// Plain is a workload without devices.
func Plain(name string) Workload {
	return Workload{Pod: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name, Labels: map[string]string{}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "main", Image: image.WorkloadName, Resources: corev1.ResourceRequirements{Requests: requests(PodCPUMilli, PodMemoryMiB)},
		}}},
	}}
}

// Claiming is a workload with devices of a class. In each selector, a is the driver's attributes.
func Claiming(name, class string, count int64, selectors ...string) Workload {
	request := &resourceapi.ExactDeviceRequest{DeviceClassName: class, Count: count}
	for _, selector := range selectors {
		request.Selectors = append(request.Selectors, controllerrig.Selector(fmt.Sprintf("cel.bind(a, device.attributes[%q], %s)", Driver, selector)))
	}
	w := Plain(name)
	w.Pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: &name}}
	w.Claim = &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name}}
	w.Claim.Spec.Devices.Requests = []resourceapi.DeviceRequest{{Name: "gpu", Exactly: request}}
	return w
}

// Partitions is a workload with partitions of one profile.
func Partitions(name, profile string, count int64) Workload {
	w := Claiming(name, "mig.nvidia.com", count)
	w.Claim.Spec.Devices.Requests[0].Exactly.Selectors = []resourceapi.DeviceSelector{
		controllerrig.Selector(fmt.Sprintf("device.attributes[%q].profile == %q", Driver, profile)),
	}
	return w
}

// Burst has a pod with one partition for each of the profiles.
func Burst(prefix string, profiles []string) (workloads []Workload) {
	for i, profile := range profiles {
		workloads = append(workloads, Partitions(fmt.Sprintf("%s-%04d", prefix, i), profile, 1))
	}
	return workloads
}

// AddClaims creates the workloads' claims.
func (r *Rig) AddClaims(t testing.TB, workloads ...Workload) {
	t.Helper()
	Each(t, workloads, func(ctx context.Context, w Workload) (err error) {
		if w.Claim != nil {
			_, err = r.Client.ResourceV1().ResourceClaims(Namespace).Create(ctx, w.Claim, metav1.CreateOptions{})
		}
		return err
	})
}

// AddPods creates the workloads' pods in order.
func (r *Rig) AddPods(t testing.TB, workloads ...Workload) {
	t.Helper()
	for _, w := range workloads {
		_, err := r.Client.CoreV1().Pods(Namespace).Create(t.Context(), w.Pod, metav1.CreateOptions{})
		must(t, err)
	}
}

// Allocate gives a workload a device, as a scheduler would have. If bound, its
// pod is created on the node; otherwise the allocation is a leftover.
func (r *Rig) Allocate(ctx context.Context, w Workload, node, device string, bound bool) error {
	claims, claim := r.Client.ResourceV1().ResourceClaims(Namespace), w.Claim.DeepCopy()
	claim.Finalizers = []string{resourceapi.Finalizer}
	claim, err := claims.Create(ctx, claim, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	if bound {
		pod := w.Pod.DeepCopy()
		pod.Spec.NodeName = node
		if pod, err = r.Client.CoreV1().Pods(Namespace).Create(ctx, pod, metav1.CreateOptions{}); err != nil {
			return err
		}
		claim.Status.ReservedFor = []resourceapi.ResourceClaimConsumerReference{{Resource: "pods", Name: pod.Name, UID: pod.UID}}
	}
	claim.Status.Allocation = &resourceapi.AllocationResult{
		Devices:             resourceapi.DeviceAllocationResult{Results: []controllerrig.Result{controllerrig.Device(node, device)}},
		AllocationTimestamp: new(metav1.Now()),
		NodeSelector: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
		}}}},
	}
	_, err = claims.UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	return err
}

// Remove deletes pods and claims by name, waiting for no kubelet or controller.
func (r *Rig) Remove(t testing.TB, names ...string) {
	t.Helper()
	claims := r.Client.ResourceV1().ResourceClaims(Namespace)
	Each(t, names, func(ctx context.Context, name string) error {
		pod := r.Client.CoreV1().Pods(Namespace).Delete(ctx, name, *metav1.NewDeleteOptions(0))
		claim := claims.Delete(ctx, name, metav1.DeleteOptions{})
		_, finalizer := claims.Patch(ctx, name, types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})
		return errors.Join(client.IgnoreNotFound(pod), client.IgnoreNotFound(claim), client.IgnoreNotFound(finalizer))
	})
}

// Names returns the workloads' names.
func Names(workloads []Workload) (names []string) {
	for _, w := range workloads {
		names = append(names, w.Pod.Name)
	}
	return names
}
