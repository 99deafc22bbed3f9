package consolidation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/placement/consolidate"
)

// previewName starts the names in dry runs, for whoever reads an audit log.
const previewName = "kerf-preview-"

// preview makes a move's replacement and its claims as dry runs, and says why
// it would not start in its planned place. It takes that place out of room.
func (s *cluster) preview(ctx context.Context, move consolidate.Move, record *v1alpha1.RecentMove, room map[string]*placement.Node) (*corev1.Pod, error) {
	replacement, err := s.previewPod(ctx, record)
	if err != nil {
		return nil, err
	}
	if err := s.checkReferences(ctx, replacement); err != nil {
		return nil, err
	}
	return replacement, s.checkPlace(ctx, replacement, move, room)
}

func (s *cluster) checkPlace(ctx context.Context, replacement *corev1.Pod, move consolidate.Move, room map[string]*placement.Node) error {
	requests := fleet.PodRequests(replacement)
	claims, err := s.previewClaims(ctx, replacement, requests)
	if err != nil {
		return err
	}
	switch why := cmp.Or(constraint(replacement), because(s.volumes.tieToNode(replacement), localVolume)); {
	case replacement.Spec.SchedulerName != fleet.SchedulerName:
		return fmt.Errorf("it would go to %s, which does not know the plan", replacement.Spec.SchedulerName)
	case len(replacement.Spec.SchedulingGates) > 0:
		return fmt.Errorf("it would wait at the gate %s", replacement.Spec.SchedulingGates[0].Name)
	case why != "":
		return fmt.Errorf("its place could not be planned, for the reason %s", why)
	case !s.runsOn(replacement)(move.To):
		return fmt.Errorf("it could not run on %s", move.To)
	}
	options, err := s.optionsOf(replacement.Namespace, claims)
	if err != nil {
		return err
	}
	node := cmp.Or(room[move.To], s.nodes[move.To].State)
	for _, request := range options {
		request.Resources = fleet.ResourcesOf(requests)
		if picks, fits := placement.PlaceOn(node, s.pools.Machine(move.To).Among(request, move.Picks), s.snapshot.Mix); fits && coversPlan(picks, move.Picks) {
			room[move.To] = node.With(request, picks)
			return nil
		}
	}
	return errors.New("it would not ask for what the pod has: a template has changed since the pod was made")
}

// checkScheduler makes sure that somebody would place a replacement.
func (m *Mover) checkScheduler(ctx context.Context) error {
	var lease coordinationv1.Lease
	if err := m.api.Get(ctx, client.ObjectKey{Namespace: m.namespace, Name: fleet.SchedulerName}, &lease); client.IgnoreNotFound(err) != nil {
		return err
	}
	lasts := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	if ptr.Deref(lease.Spec.HolderIdentity, "") == "" || lease.Spec.RenewTime == nil || time.Since(lease.Spec.RenewTime.Time) > lasts {
		return fmt.Errorf("no pod is moved while nobody holds the Lease of %s: check its pods in %s", fleet.SchedulerName, m.namespace)
	}
	return nil
}

// coversPlan is false for fewer devices, or for smaller shares.
func coversPlan(picks, planned []placement.Pick) bool {
	var surplus [placement.Capacities]int64
	for i := range min(len(picks), len(planned)) {
		for capacity := range surplus {
			surplus[capacity] += picks[i].Amounts[capacity] - planned[i].Amounts[capacity]
		}
	}
	return len(picks) == len(planned) && slices.Min(surplus[:]) >= 0
}

// previewPod returns the replacement as admission leaves it.
func (m *Mover) previewPod(ctx context.Context, move *v1alpha1.RecentMove) (*corev1.Pod, error) {
	var old corev1.Pod
	if err := m.api.Get(ctx, podKey(move), &old); err != nil {
		return nil, err
	}
	w, err := m.workloadOf(ctx, move)
	if err != nil {
		return nil, err
	}
	owner := metav1.GetControllerOf(&old)
	if w.wants == 0 || owner == nil || old.UID != move.PodUID || !podstate.Ready(&old) {
		return nil, fmt.Errorf("%s would make none, or the pod is no longer ready", move.Owner)
	}
	// Setting this may need a right to the owner's finalizers.
	owner.BlockOwnerDeletion = nil
	pod := &corev1.Pod{Spec: w.template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: old.Namespace, GenerateName: previewName, Labels: labelsOf(w, &old), Annotations: w.template.Annotations, OwnerReferences: []metav1.OwnerReference{*owner},
	}}
	added := func(v corev1.Volume) bool { return slices.Contains(w.volumes, v.Name) }
	pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, added)
	for _, volume := range old.Spec.Volumes {
		if added(volume) {
			pod.Spec.Volumes = append(pod.Spec.Volumes, volume)
		}
	}
	if err := m.api.Create(ctx, pod, client.DryRunAll); err != nil {
		return nil, err
	}
	// Nothing shows that another program would start, and a move must not be an update that the owner has held back.
	if w.revision != "" && w.revision != old.Labels[appsv1.StatefulSetRevisionLabel] ||
		!slices.EqualFunc(pod.Spec.Containers, old.Spec.Containers, sameProgram) {
		return nil, fmt.Errorf("%s has a newer template than the pod", move.Owner)
	}
	return pod, nil
}

// labelsOf adds to a template's labels those that a StatefulSet or an indexed Job gives each pod, which affinities may name.
func labelsOf(w workload, old *corev1.Pod) map[string]string {
	added := labels.Set{}
	for _, key := range []string{appsv1.StatefulSetRevisionLabel, appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, batchv1.JobCompletionIndexAnnotation} {
		if value, has := old.Labels[key]; has {
			added[key] = value
		}
	}
	return labels.Merge(w.template.Labels, added)
}

func sameProgram(a, b corev1.Container) bool {
	return a.Image == b.Image && slices.Equal(a.Command, b.Command)
}

// previewClaims returns what the pod's claims would ask for, after admission.
func (s *cluster) previewClaims(ctx context.Context, pod *corev1.Pod, requests corev1.ResourceList) (asked []resourceapi.DeviceClaim, _ error) {
	var claims []resourceapi.ResourceClaim
	for _, podClaim := range pod.Spec.ResourceClaims {
		if podClaim.ResourceClaimTemplateName == nil {
			return nil, fmt.Errorf("its claim %s would not be its own", podClaim.Name)
		}
		var template resourceapi.ResourceClaimTemplate
		if err := s.api.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: *podClaim.ResourceClaimTemplateName}, &template); err != nil {
			return nil, err
		}
		claims = append(claims, resourceapi.ResourceClaim{ObjectMeta: template.Spec.ObjectMeta, Spec: template.Spec.Spec})
	}
	for _, extended := range fleet.ExtendedClaims(pod, requests, s.extended) {
		for _, devices := range extended {
			devices.Requests[0].Name = "extended"
			claims = append(claims, resourceapi.ResourceClaim{Spec: resourceapi.ResourceClaimSpec{Devices: devices}})
		}
	}
	for _, c := range claims {
		c.Namespace, c.GenerateName = pod.Namespace, previewName
		if err := s.api.Create(ctx, &c, client.DryRunAll); err != nil {
			return nil, err
		}
		asked = append(asked, s.pools.Confine(c.Namespace, c.Spec.Devices, s.classes))
	}
	return asked, nil
}
