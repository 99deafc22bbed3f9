package quotas

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/quota"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

const (
	driver = "gpu.example.com"
	limit  = 3
)

type rig struct {
	*Accounts
	t      *testing.T
	claims int
}

// newRig has the quota "all" on the namespaces a and b, and any others.
func newRig(t *testing.T, others ...client.Object) *rig {
	scheme := runtime.NewScheme()
	testcheck.Must(t, errors.Join(clientscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)))
	all := &v1alpha1.GPUQuota{ObjectMeta: metav1.ObjectMeta{Name: "all", Generation: 1}, Spec: v1alpha1.GPUQuotaSpec{Limit: limit, Guaranteed: new(0.5)}}
	builder := fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(all, &resourceapi.ResourceClaim{}).WithObjects(append(others, all)...)
	for _, name := range []string{"a", "b"} {
		builder.WithObjects(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"name": name}}})
	}
	for _, field := range []string{resourceapi.ResourceSliceSelectorDriver, resourceapi.ResourceSliceSelectorNodeName} {
		builder.WithIndex(&resourceapi.ResourceSlice{}, field, func(client.Object) []string { return []string{driver, "node"} })
	}
	api := builder.Build()
	r := &rig{Accounts: New(driver, api, api), t: t}
	r.tariffs.known.Store(deviceKind{model: "node", suffix: "gpu"}, fleet.Tariff{Model: "H100", Fraction: 1})
	return r
}

// ask returns a claim for one GPU, with the allocation that it would be written with.
func (r *rig) ask(namespace string) (*resourceapi.ResourceClaim, error) {
	r.claims++
	name := fmt.Sprint("claim-", r.claims)
	old := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name)}}
	testcheck.Must(r.t, r.client.Create(r.t.Context(), old))
	claim := old.DeepCopy()
	claim.Status.Allocation = &resourceapi.AllocationResult{}
	claim.Status.Allocation.Devices.Results = []resourceapi.DeviceRequestAllocationResult{{Driver: driver, Pool: "node", Device: "gpu"}}
	_, err := r.ValidateUpdate(r.t.Context(), old, claim)
	return claim, err
}

func (r *rig) count() v1alpha1.GPUQuotaStatus {
	_, err := r.Reconcile(r.t.Context(), reconcile.Request{})
	var q v1alpha1.GPUQuota
	testcheck.Must(r.t, errors.Join(err, r.client.Get(r.t.Context(), client.ObjectKey{Name: "all"}, &q)))
	return q.Status
}

// Admissions, their writes, deletions and counts come in any order.
func TestTheLimitHoldsAndAllItsRoomComesBack(t *testing.T) {
	for seed := range uint64(5) {
		r, random := newRig(t), rand.New(rand.NewPCG(seed, 0))
		if _, err := r.ask("a"); err == nil {
			t.Fatal("a claim was admitted before the first count")
		}
		r.count()
		var admitted, written []*resourceapi.ResourceClaim
		for range 80 {
			switch step := random.IntN(6); {
			case step < 2:
				if claim, err := r.ask([]string{"a", "b"}[step]); err == nil {
					admitted = append(admitted, claim)
				} else if quota.Refusing(err.Error()) != "all" {
					t.Fatal(err)
				}
			case step == 2 && len(admitted) > 0:
				testcheck.Must(t, r.client.Status().Update(t.Context(), admitted[0]))
				admitted, written = admitted[1:], append(written, admitted[0])
			case step == 3 && len(written) > 0:
				testcheck.Must(t, r.client.Delete(t.Context(), written[0]))
				written = written[1:]
			case step == 4:
				if status := r.count(); status.Used != float64(len(written)) || status.Borrowed != max(0, status.Used-0.5) || len(status.Admitted) != len(admitted) {
					t.Fatalf("seed %d: with %d written and %d admitted, the status is %+v", seed, len(written), len(admitted), status)
				}
			}
			if len(admitted)+len(written) > limit {
				t.Fatalf("seed %d: %d claims are in", seed, len(admitted)+len(written))
			}
		}
	}
}

func TestAGuessFromHalfWrittenSlicesIsNotKept(t *testing.T) {
	r := newRig(t)
	r.count()
	held, err := r.ask("a")
	testcheck.Must(t, errors.Join(err, r.client.Status().Update(t.Context(), held)))
	// A controller that has just started knows no tariff.
	r.tariffs.known.Clear()
	write := func(name string, devices ...resourceapi.Device) {
		pool := resourceapi.ResourcePool{Name: "node", Generation: 2, ResourceSliceCount: 2}
		testcheck.Must(t, r.client.Create(t.Context(), &resourceapi.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: resourceapi.ResourceSliceSpec{Pool: pool, Devices: devices}}))
	}

	write("first")
	if result, err := r.Reconcile(t.Context(), reconcile.Request{}); err != nil || result.RequeueAfter == 0 {
		t.Errorf("the count ended with %+v and %v, and will not be repeated", result, err)
	}
	if _, err := r.ask("a"); !errors.Is(err, errRewriting) {
		t.Errorf("a claim of unknown size got %v", err)
	}

	write("second", resourceapi.Device{Name: "gpu", Attributes: map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{
		"type": {StringValue: new("gpu")}, "productName": {StringValue: new("H100")},
	}})
	if models := r.count().Models; len(models) != 1 || models[0].Model != "H100" {
		t.Errorf("counted %+v, want an H100", models)
	}
}

func TestAPodThatWaitsHoldsNothing(t *testing.T) {
	narrow := &v1alpha1.GPUQuota{ObjectMeta: metav1.ObjectMeta{Name: "narrow"}, Spec: v1alpha1.GPUQuotaSpec{Limit: 1}}
	narrow.Spec.NamespaceSelector.MatchLabels = map[string]string{"name": "a"}
	r := newRig(t, narrow)
	r.count()
	first, err := r.ask("a")
	testcheck.Must(t, errors.Join(err, r.client.Status().Update(t.Context(), first)))
	second, refusal := r.ask("a")
	if status := r.count(); refusal == nil || status.Used != 1 || len(status.Admitted) > 0 {
		t.Fatalf("the second claim got %v, and left the wider quota with %+v", refusal, status)
	}
	testcheck.Must(t, r.client.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "pod"},
		Spec:       corev1.PodSpec{ResourceClaims: []corev1.PodResourceClaim{{ResourceClaimName: &first.Name}, {ResourceClaimName: &second.Name}}},
		Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Message: refusal.Error()}}},
	}))
	r.count()
	testcheck.Must(t, r.client.Get(t.Context(), client.ObjectKeyFromObject(narrow), narrow))
	if status := r.count(); status.Used != 0 || status.Waiting != 0 || narrow.Status.Waiting != 1 {
		t.Errorf("the statuses are %+v and %+v, want nothing used and a pod waiting for the narrow quota", status, narrow.Status)
	}
}

func TestAPodThatARefusedOneMayHaveCrowdedOutIsWokenAFewTimes(t *testing.T) {
	unscheduled := func(name, reason, message string) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: name, UID: types.UID(name)},
			Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: reason, Message: message}}},
		}
	}
	for reason, want := range map[string]int{corev1.PodReasonSchedulerError: mostWakes, corev1.PodReasonUnschedulable: 0} {
		synctest.Test(t, func(t *testing.T) {
			class := &resourceapi.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: fleet.IsolatedClass}}
			r := newRig(t, class, unscheduled("refused", reason, "GPUQuota all has no room"), unscheduled("other", corev1.PodReasonUnschedulable, "1 cannot allocate all claims"))
			wakes := sets.New("")
			for range 20 {
				r.count()
				testcheck.Must(t, r.client.Get(t.Context(), client.ObjectKeyFromObject(class), class))
				wakes.Insert(class.Annotations[wakeAnnotation])
				time.Sleep(wakeInterval / 2)
			}
			if got := wakes.Len() - 1; got != want {
				t.Errorf("after a refusal with the reason %s: %d wakes, want %d", reason, got, want)
			}
		})
	}
}
