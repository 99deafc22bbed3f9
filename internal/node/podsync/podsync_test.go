package podsync

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

func claimOf(driver string) *resourceapi.ResourceClaim {
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: driver}}
	claim.Status.Allocation = &resourceapi.AllocationResult{}
	claim.Status.Allocation.Devices.Results = []resourceapi.DeviceRequestAllocationResult{{Driver: driver}}
	return claim
}

func claims(names ...string) (list []corev1.PodResourceClaim) {
	for _, name := range names {
		list = append(list, corev1.PodResourceClaim{Name: name, ResourceClaimName: &name})
	}
	return list
}

func TestWhichPodsAreSynced(t *testing.T) {
	for name, test := range map[string]struct {
		alter func(*corev1.Pod)
		want  bool
	}{
		"one that waits":        {func(*corev1.Pod) {}, true},
		"being deleted":         {func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.Now()) }, false},
		"ended":                 {func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }, false},
		"another driver's":      {func(p *corev1.Pod) { p.Spec.ResourceClaims = claims("other") }, false},
		"after a missing claim": {func(p *corev1.Pod) { p.Spec.ResourceClaims = claims("gone", "other", "kerf") }, true},
		"past Prepare": {func(p *corev1.Pod) {
			p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionTrue}}
		}, false},
		"an extended resource": {func(p *corev1.Pod) {
			p.Spec.ResourceClaims, p.Status.ExtendedResourceClaimStatus = nil, &corev1.PodExtendedResourceClaimStatus{ResourceClaimName: "kerf"}
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "job"}, Spec: corev1.PodSpec{ResourceClaims: claims("kerf")}}
			test.alter(pod)
			client := fake.NewSimpleClientset(pod, claimOf("kerf"), claimOf("other"))
			if err := NewRequester(client, "kerf", "node").pass(t.Context()); err != nil {
				t.Fatal(err)
			}
			pod, err := client.CoreV1().Pods("team").Get(t.Context(), "job", metav1.GetOptions{})
			if err != nil || metav1.HasAnnotation(pod.ObjectMeta, Annotation) != test.want {
				t.Errorf("the annotations are %v: %v", pod.Annotations, err)
			}
		})
	}
}

func TestARecoveryWidensOnePassToPodsThatRanBefore(t *testing.T) {
	client := fake.NewSimpleClientset()
	r := NewRequester(client, "kerf", "node")
	var got []string
	for _, event := range []func(){r.Released, r.Recovered, r.Released} {
		event()
		if err := r.pass(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	for _, action := range client.Actions() {
		got = append(got, action.(clienttesting.ListAction).GetListRestrictions().Fields.String())
	}
	pending := "spec.nodeName=node,status.phase=Pending"
	if diff := cmp.Diff([]string{pending, "spec.nodeName=node", pending}, got); diff != "" {
		t.Error(diff)
	}
}
