package scale

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	rig "github.com/kerf-gpu/kerf/e2e/controllerrig"
	"github.com/kerf-gpu/kerf/e2e/schedulerrig"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

const (
	memoryBudgetMiB = 400
	changes         = 50
	nodesPerQuota   = 5
)

var (
	nodes = flag.Int("nodes", 20, "number of nodes")
	idle  = flag.Duration("idle", time.Second, "how long to watch an idle controller for writes")
)

func TestTheControllerKeepsToItsBudgets(t *testing.T) {
	r := rig.Start(t)
	names := populate(t, r, *nodes)
	quotas := *nodes / nodesPerQuota
	(&schedulerrig.Rig{Cluster: r.Cluster}).AddQuotas(t, quotas)
	t.Logf("%d GPUNodes, %d GPUs, %d allocated claims and their pods, %d policies, %d quotas", *nodes, *nodes*gpusPerNode, *nodes*claimsPerNode, len(policies), quotas)

	start := time.Now()
	first := r.StartController(t, "first", often())
	awaitPolicies(t, r)
	awaitQuotas(t, r)
	first.AwaitIdle(*nodes)
	checkPlans(t, r)
	t.Logf("first plans: %.1f s, %d writes", time.Since(start).Seconds(), first.Writes())
	checkConsolidation(t, r, first, start)
	checkQuiet(t, first, first.Writes())
	checkClaimChanges(t, r, first, names)
	rounds := first.Rounds()
	checkPolicyChange(t, r, first)
	// A status that still counted the restless claim would be the next controller's to write. The round in hand may have seen it.
	awaitRounds(t, first, rounds+2)
	awaitQuotas(t, r)
	checkMemory(t, first)
	first.Stop()

	start = time.Now()
	second := r.StartController(t, "second", often())
	testcheck.Eventually(t, func() error { return expect("surveys", min(second.Surveys(), 1), 1) })
	second.AwaitIdle(*nodes)
	t.Logf("restart: %.1f s", time.Since(start).Seconds())
	checkQuiet(t, second, 0)
	checkMemory(t, second)
}

// often has the controller plan a consolidation in each spell of idleness.
func often() string { return fmt.Sprint("--consolidation-interval=", max(time.Second, *idle/2)) }

// awaitRounds is more patient than testcheck.Eventually, as a controller's first round reads every slice.
func awaitRounds(t *testing.T, c *rig.Controller, rounds int) {
	testcheck.Must(t, wait.PollUntilContextTimeout(t.Context(), 250*time.Millisecond, 2*time.Minute+time.Duration(*nodes)*time.Second/2, true,
		func(context.Context) (bool, error) { return c.Rounds() >= rounds, nil }))
}

// checkConsolidation makes sure that the budgets are met with all pods judged.
func checkConsolidation(t *testing.T, r *rig.Rig, c *rig.Controller, start time.Time) {
	awaitRounds(t, c, 1)
	// A round that runs out of time for selectors leaves the rest to the next.
	testcheck.Eventually(t, func() error {
		var report v1alpha1.GPUConsolidation
		testcheck.Must(t, r.Client.Get(t.Context(), client.ObjectKey{Name: v1alpha1.ConsolidationName}, &report))
		return errors.Join(
			expect("nodes in use", int(report.Status.Summary.NodesInUse), *nodes),
			expect("reasons not to move pods", fmt.Sprint(report.Status.Unmovable), "[]"),
			expect("some step was rehearsed", len(report.Status.Steps)+len(report.Status.PassedOver) > 0, true),
		)
	})
	t.Logf("first consolidation plan: %.1f s", time.Since(start).Seconds())
}

func expect[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

// awaitPolicies waits until the policies' statuses account for every GPU.
func awaitPolicies(t *testing.T, r *rig.Rig) {
	testcheck.Eventually(t, func() error {
		var list v1alpha1.GPUPolicyList
		testcheck.Must(t, r.Client.List(t.Context(), &list))
		governed := 0
		for _, p := range list.Items {
			if len(p.Status.Conditions) == 0 || p.Status.Conditions[0].ObservedGeneration != p.Generation {
				return fmt.Errorf("the status of %s is behind", p.Name)
			}
			governed += int(p.Status.GovernedGPUs)
		}
		return expect("governed GPUs", governed, *nodes*gpusPerNode)
	})
}

// awaitQuotas waits until all are counted, and every claim is charged as a 1g.10gb.
func awaitQuotas(t *testing.T, r *rig.Rig) {
	testcheck.Eventually(t, func() error {
		var list v1alpha1.GPUQuotaList
		testcheck.Must(t, r.Client.List(t.Context(), &list))
		used := 0.0
		for _, q := range list.Items {
			if used += q.Status.Used; q.Status.ObservedGeneration != q.Generation {
				return fmt.Errorf("the status of %s is behind", q.Name)
			}
		}
		return expect("claims that are charged", int(math.Round(used/((1.0/7+1.0/8)/2))), *nodes*claimsPerNode)
	})
}

func checkPlans(t *testing.T, r *rig.Rig) {
	var list v1alpha1.GPUNodeList
	testcheck.Must(t, r.Client.List(t.Context(), &list))
	for _, node := range list.Items {
		testcheck.Must(t, expect("plans of "+node.Name, len(node.Spec.GPUs), gpusPerNode))
		testcheck.Must(t, expect("allocations of "+node.Name, len(node.Spec.Allocations), claimsPerNode))
	}
}

func checkQuiet(t *testing.T, c *rig.Controller, writes int64) {
	rounds := c.Rounds()
	time.Sleep(*idle)
	awaitRounds(t, c, rounds+1)
	testcheck.Must(t, expect("writes while nothing changed", c.Writes()-writes, 0))
	t.Logf("idle for %v: no write", *idle)
}

func checkMemory(t *testing.T, c *rig.Controller) {
	peak := c.PeakMiB()
	t.Logf("peak resident memory: %d MiB", peak)
	if peak >= memoryBudgetMiB {
		t.Errorf("that is over the budget of %d MiB", memoryBudgetMiB)
	}
}

// checkClaimChanges allocates and releases a claim, while the node's plugin reports its holders.
func checkClaimChanges(t *testing.T, r *rig.Rig, c *rig.Controller, names []string) {
	ctx, node := t.Context(), nodeName(0)
	claim, err := r.AddClaim(ctx, "restless")
	testcheck.Must(t, err)
	events, err := r.Client.Watch(ctx, &v1alpha1.GPUNodeList{}, client.MatchingFields{metav1.ObjectNameField: node})
	testcheck.Must(t, err)
	defer events.Stop()

	writes, plans, surveys := c.Writes(), c.Plans(), c.Surveys()
	var latencies []time.Duration
	for i := range changes {
		results := []rig.Result{rig.Device(node, "spare")}[i%2:]
		start := time.Now()
		testcheck.Must(t, r.Allocate(ctx, claim, results...))
		for seen := false; !seen; {
			select {
			case event := <-events.ResultChan():
				gpuNode, ok := event.Object.(*v1alpha1.GPUNode)
				seen = ok && len(gpuNode.Spec.Allocations) == claimsPerNode+len(results)
			case <-time.After(time.Minute):
				t.Fatal("the claim's change did not reach its GPUNode")
			}
		}
		latencies = append(latencies, time.Since(start))
		testcheck.Must(t, r.Report(ctx, node, carved(node, names, claimsPerNode+len(results))))
	}
	c.AwaitIdle(plans + changes)
	writes, plans, surveys = c.Writes()-writes, c.Plans()-plans, c.Surveys()-surveys
	slices.Sort(latencies)
	t.Logf("%d changes of a claim: %d writes, %d plans, %d surveys; seen in the GPUNode after %v (median), %v (worst)", changes,
		writes, plans, surveys, latencies[changes/2].Round(time.Millisecond), latencies[changes-1].Round(time.Millisecond))
	// The controller looks again when its own write comes back, and may repeat a
	// write that its cache has yet to show.
	if writes > 2*changes || plans > 4*changes || surveys > 1 {
		t.Error("a claim's change costs more than a constant amount of work")
	}
}

// checkPolicyChange edits a policy that governs GPUs of every node.
func checkPolicyChange(t *testing.T, r *rig.Rig, c *rig.Controller) {
	start, writes, plans := time.Now(), c.Writes(), c.Plans()
	_, err := r.Cluster.Kubectl(t.Context(), "patch", "gpupolicy", "shares", "--type=merge", `--patch={"spec": {"shares": 16}}`)
	testcheck.Must(t, err)
	awaitPolicies(t, r)
	c.AwaitIdle(plans + *nodes)
	t.Logf("a policy's change on every node: %.1f s, %d writes", time.Since(start).Seconds(), c.Writes()-writes)
}
