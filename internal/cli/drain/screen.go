package drain

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/internal/fleet/leaving"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// holder is a claim, with its pods that have not ended.
type holder struct {
	claim *resourceapi.ResourceClaim
	pods  []*corev1.Pod
}

// screen finds the pods to evict, and fails with all that forbids it.
func (d *drain) screen(ctx context.Context, claims []*resourceapi.ResourceClaim) (holders []holder, err error) {
	obstacles := map[string]sets.Set[string]{}
	add := func(obstacle, name string) { obstacles[obstacle] = sets.New(name).Union(obstacles[obstacle]) }
	for _, claim := range claims {
		pods, err := d.podsOf(ctx, claim)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(pods, inDaemonSet); i >= 0 && d.IgnoreDaemonSets {
			d.ignored.Insert(claim.UID)
			d.sayOnce("claim %s stays, as pod %s is a DaemonSet's", nameOf(claim), pods[i].Name)
			continue
		}
		h := holder{claim, pods}
		holders = append(holders, h)
		for _, pod := range pods {
			for _, obstacle := range d.obstaclesOf(pod) {
				add(obstacle, nameOf(pod))
			}
		}
		if budget, err := d.tightBudget(ctx, h); err != nil {
			return nil, err
		} else if budget != "" {
			add("claims that keep their GPU until all their pods have gone at once, which a disruption budget forbids (loosen it, or scale the workload down)", nameOf(claim)+" under "+budget)
		}
	}
	if len(obstacles) == 0 {
		return holders, nil
	}
	var clauses []string
	for _, obstacle := range slices.Sorted(maps.Keys(obstacles)) {
		clauses = append(clauses, obstacle+": "+plural.FirstFew(sets.List(obstacles[obstacle]), mostNamed))
	}
	return nil, fmt.Errorf("cannot drain %s", strings.Join(clauses, "; nor "))
}

func (d *drain) podsOf(ctx context.Context, claim *resourceapi.ResourceClaim) (pods []*corev1.Pod, err error) {
	for _, consumer := range claim.Status.ReservedFor {
		if !podstate.IsPod(consumer) {
			return nil, fmt.Errorf("claim %s is reserved for %s/%s, which is no pod; delete that", nameOf(claim), consumer.Resource, consumer.Name)
		}
		pod, err := d.Client.CoreV1().Pods(claim.Namespace).Get(ctx, consumer.Name, metav1.GetOptions{})
		if ignoreNotFound(err) != nil {
			return nil, err
		}
		if err == nil && pod.UID == consumer.UID && !podstate.Ended(pod) {
			pods = append(pods, pod)
		}
	}
	return pods, nil
}

func inDaemonSet(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return pod.DeletionTimestamp == nil && owner != nil && owner.APIVersion == "apps/v1" && owner.Kind == "DaemonSet"
}

// obstaclesOf has the rules of kubectl drain.
func (d *drain) obstaclesOf(pod *corev1.Pod) (obstacles []string) {
	if pod.DeletionTimestamp != nil {
		return nil
	}
	if inDaemonSet(pod) {
		return []string{"pods of DaemonSets (delete them, and they come back on other GPUs, or leave them with --ignore-daemonsets)"}
	}
	if !d.Force && metav1.GetControllerOf(pod) == nil {
		obstacles = append(obstacles, "pods that no controller would recreate (evict them with --force)")
	}
	if !d.DeleteEmptyDirData && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil }) {
		obstacles = append(obstacles, "pods with an emptyDir (give up its data with --delete-emptydir-data)")
	}
	return obstacles
}

// tightBudget names a budget that would let only some of a shared claim's pods go. Their
// replacements could not start while the others stay, so the drain would never end.
func (d *drain) tightBudget(ctx context.Context, h holder) (string, error) {
	if len(h.pods) < 2 || !leaving.Shared(h.claim) {
		return "", nil
	}
	budgets, err := d.Client.PolicyV1().PodDisruptionBudgets(h.claim.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", err
	}
	for _, budget := range budgets.Items {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil {
			continue
		}
		var guarded int32
		for _, pod := range h.pods {
			if podstate.Ready(pod) && selector.Matches(labels.Set(pod.Labels)) {
				guarded++
			}
		}
		if guarded > 1 && guarded > budget.Status.ExpectedPods-budget.Status.DesiredHealthy {
			return budget.Name, nil
		}
	}
	return "", nil
}
