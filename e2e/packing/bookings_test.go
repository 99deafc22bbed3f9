package packing

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	rig "github.com/kerf-gpu/kerf/e2e/schedulerrig"
)

// The record is the test's own, so that a booked place can be made to go.
func testBookings(e *env) {
	e.addNodes("H100-80GB:1", rig.Nodes(2)...)
	booked, taken := e.device(0, "3g.40gb", 4), e.device(0, "3g.40gb", 0)
	now := time.Now().UTC()
	move := func(owner, node, device string) string {
		return fmt.Sprintf(`{pod: default/old, podUID: old, ownerUID: %s, from: %s, plannedTo: %s, at: %q, outcome: InProgress,
		  booking: {devices: [{name: %s}], vacated: [%[5]s], priority: 0}}`, owner, first, node, now.Format(time.RFC3339), device)
	}
	_, err := e.Feed(e.t.Context(), fmt.Sprintf(`---
{apiVersion: kerf.dev/v1alpha1, kind: GPUConsolidation, metadata: {name: cluster}, status: {mode: act, recentMoves: [%s, %s, %s],
  inProgress: {goal: EmptyNode, node: %s, moves: [], gainGPUHours: 1, costGPUHours: 0, startedAt: %q, boundBy: %q}}}`,
		move("lucky", second, booked), move("unlucky", second, taken), move("late", first, booked),
		first, now.Format(time.RFC3339), now.Add(time.Hour).Format(time.RFC3339)), "create")
	must(e.t, err)
	e.hold(second, 0, "1g.10gb", 0)
	inTheWay := e.hold(first, 0, "1g.10gb", 0)
	e.scheduler = e.Installed.Run(e.t, rig.Kerf)
	replacement := func(owner string) rig.Workload {
		w := rig.Claiming(owner, "mig.nvidia.com", 1)
		w.Pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: owner, UID: types.UID(owner), Controller: new(true)}}
		return w
	}
	given := func(w rig.Workload) string {
		e.await(w, rig.Bound)
		claim, err := e.Client.ResourceV1().ResourceClaims(rig.Namespace).Get(e.t.Context(), w.Claim.Name, metav1.GetOptions{})
		must(e.t, err)
		result := claim.Status.Allocation.Devices.Results[0]
		return result.Pool + "/" + result.Device
	}

	stranger, lucky, unlucky := rig.Partitions("stranger", "3g.40gb", 1), replacement("lucky"), replacement("unlucky")
	e.refuse(stranger, "is booked for a pod that is being moved")
	lucky.Pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
		Weight: 100, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{first}}}},
	}}}}
	e.refuse(unlucky, "waits up to a minute for devices as capable")
	e.Remove(e.t, stranger.Pod.Name, inTheWay.Pod.Name)
	expect(e.t, "a replacement whose place has gone", given(unlucky), first+"/"+taken)

	e.Remove(e.t, unlucky.Pod.Name)
	e.submit(lucky)
	expect(e.t, "a replacement that prefers another node", given(lucky), second+"/"+booked)

	whole := rig.Partitions("whole", "7g.80gb", 1)
	e.refuse(whole, "is booked for a pod that is being moved")
	_, err = e.Kubectl(e.t.Context(), "delete", "gpuconsolidation", "cluster")
	must(e.t, err)
	expect(e.t, "a pod that a booking had kept out", e.await(whole, rig.Bound).Spec.NodeName, first)
}
