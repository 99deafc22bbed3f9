package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-gpu/kerf/internal/cli/manifest"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// mostPodsShown keeps the answer about a workload short.
const mostPodsShown = 3

// Workload explains a workload of the cluster. It is the first result. After it come
// some of its pods that do not work, and its template if it lacks pods or wants none.
func (cl *Cluster) Workload(ctx context.Context, workload *Workload) (*Report, error) {
	head := &Demand{Result: newResult(workload.kind, workload.namespace, workload.name)}
	head.Verdict, head.Pods, head.Notes = Allocated, &PodCount{Wanted: workload.wanted}, append(head.Notes, workload.notes...)
	for _, problem := range workload.problems {
		head.fail(problem)
	}
	c := &claimFinder{Cluster: cl, claims: cl.Claims}
	shown, err := cl.judgePods(ctx, c, workload, head)
	if err != nil {
		return nil, err
	}
	missing := workload.wanted - head.Pods.Created
	if missing > 0 && len(workload.problems) == 0 {
		event, err := cl.lastWarning(ctx, head.Result, func(e *corev1.Event) bool {
			return slices.Contains(workload.owners, e.InvolvedObject.UID) && e.Reason == "FailedCreate"
		})
		switch {
		case err != nil:
			return nil, err
		case event != nil:
			head.fail(sentenceOf(controllerSaid, event.Message))
		case len(shown) == 0 && workload.kind == "StatefulSet" && head.Pods.Created > 0:
			head.fail(fmt.Sprintf("Its controller has yet to create %s. By default it waits for each pod to be Ready.", plural.Count(missing, "pod")))
		case len(shown) == 0:
			head.fail(fmt.Sprintf("Its controller has yet to create %s. If that lasts, check that kube-controller-manager is running.", plural.Count(missing, "pod")))
		}
	}
	if missing > 0 && workload.ordered && slices.ContainsFunc(shown, func(d *Demand) bool { return d.gang != nil && d.gang.lacksMembers() }) {
		head.fail("It makes a pod only once the one before is Ready, so its gang is never complete. Create it again with podManagementPolicy: Parallel.")
	}
	if missing > 0 || head.Pods.Created == 0 && !workload.finished {
		next, err := cl.judgeTemplate(ctx, c, workload, missing)
		if err != nil {
			return nil, err
		}
		shown = append(shown, next)
	}
	return reportOf(append([]*Demand{head}, shown...)...), nil
}

// judgePods counts a workload's pods, and returns some that do not work.
func (cl *Cluster) judgePods(ctx context.Context, c *claimFinder, workload *Workload, head *Demand) (shown []*Demand, _ error) {
	pods := slices.SortedStableFunc(slices.Values(workload.pods), func(a, b *corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	// One pending pod stands for those of the same owner.
	pending, troubled, failed := map[types.UID]bool{}, 0, false
	var running *gangCase
	for _, pod := range pods {
		live := !podstate.Ended(pod) && pod.DeletionTimestamp == nil
		if live {
			head.Pods.Created++
		}
		switch owner := metav1.GetControllerOfNoCopy(pod).UID; {
		case pod.DeletionTimestamp != nil && time.Since(pod.DeletionTimestamp.Time) < 0:
			continue
		case pod.DeletionTimestamp != nil:
		case pod.Status.Phase == corev1.PodFailed && !failed && (len(workload.problems) > 0 || pod == pods[0] && workload.wanted > 0):
			failed = true
		case !live:
			continue
		case pod.Spec.NodeName == "" && pending[owner]:
			troubled++
			continue
		case pod.Spec.NodeName == "":
			pending[owner] = true
		}
		d, err := cl.judgePod(ctx, c, pod)
		if err != nil {
			return nil, err
		}
		if live && pod.Spec.NodeName != "" && len(d.Problems) == 0 && (d.Verdict == Allocated || !d.asksForDevices()) {
			if pod.Status.Phase == corev1.PodPending {
				head.Pods.Starting++
			} else {
				head.Pods.Working++
			}
			head.Holds = append(head.Holds, slices.DeleteFunc(d.Holds, func(h Holding) bool {
				return slices.ContainsFunc(head.Holds, func(listed Holding) bool { return listed.Claim == h.Claim })
			})...)
			for _, what := range d.Unchecked {
				head.addUnchecked(what)
			}
			running = cmp.Or(running, d.gang)
		} else if troubled++; len(shown) < mostPodsShown {
			shown = append(shown, d)
		}
	}
	if running != nil && !slices.ContainsFunc(shown, func(d *Demand) bool { return d.gang != nil }) {
		running.describe(head.Result)
	}
	if troubled > 0 {
		head.Verdict = Failing
	}
	if troubled > len(shown) {
		head.Notes = append(head.Notes, fmt.Sprintf("Of %d pods that do not work, the newest of each sort is explained, up to %d.", troubled, mostPodsShown))
	}
	return shown, nil
}

// judgeTemplate judges the pods that a workload would make next.
func (cl *Cluster) judgeTemplate(ctx context.Context, c *claimFinder, workload *Workload, missing int) (*Demand, error) {
	// The API server gives a limit's value to a missing request only in a pod.
	spec := workload.template.Spec.DeepCopy()
	manifest.DefaultPod(spec)
	if workload.kind == "StatefulSet" {
		addClaimedVolumes(spec)
	}
	trial := cl.newDryRun(&manifest.Objects{})
	d, err := trial.demandOf(ctx, c, manifest.Workload{
		Kind: "PodTemplate", Namespace: workload.namespace, Name: workload.name, Replicas: max(missing, 1),
		Labels: workload.template.Labels, Annotations: workload.template.Annotations, Spec: *spec,
	})
	if err == nil {
		err = trial.tryClaims(ctx, d)
	}
	if err == nil {
		err = c.joinTemplate(ctx, d, missing <= 0)
	}
	if err != nil {
		return nil, err
	}
	report, err := cl.explain(ctx, nil, d)
	if err == nil && report.Together != nil && len(report.Together.Short) > 0 {
		short := report.Together.Short[0]
		d.Verdict, d.Node = report.Together.Verdict, ""
		d.Reason = fmt.Sprintf("after %d of the %d pods that the %s lacks, %s", short.Placed, short.Wanted, strings.ToLower(workload.kind), short.Reason)
	}
	return d, err
}
