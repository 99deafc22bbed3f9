package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/e2e/cluster"
	rig "github.com/kerf-gpu/kerf/e2e/controllerrig"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

// planning is a test of the controller alone. Its nodes are made up.
type planning struct {
	*env
	rig *rig.Rig
}

func TestTheController(t *testing.T) {
	t.Parallel()
	r := rig.Start(t)
	leader := r.StartController(t, "first")
	step := func(name string, test func(planning)) {
		t.Run(name, func(t *testing.T) { test(planning{&env{Cluster: r.Cluster, t: t}, r}) })
	}
	step("follows policies, labels and hardware", planning.followsItsInputs)
	step("lists allocations", planning.listsAllocations)
	step("fails closed", planning.failsClosed)
	step("does not plan from a lagging cache", func(p planning) { p.waitsForItsCaches(leader) })
	step("hands over", func(p planning) { p.handsOver(leader) })
}

func (p planning) addNode(name string, gpus int, labels map[string]string) {
	p.t.Helper()
	p.must(errors.Join(p.rig.AddNode(p.ctx(), name, labels), p.rig.Report(p.ctx(), name, rig.H100s(name, gpus))))
}

// addPolicy applies a policy to the nodes of the pool that has its name.
func (p planning) addPolicy(name, fields string) {
	p.t.Helper()
	p.apply(fmt.Sprintf(`{apiVersion: kerf.dev/v1alpha1, kind: GPUPolicy, metadata: {name: %s}, spec: {nodeSelector: {matchLabels: {pool: %[1]s}}, %s}}`, name, fields))
}

func (p planning) spec(node string) v1alpha1.GPUNodeSpec {
	p.t.Helper()
	var gpuNode v1alpha1.GPUNode
	p.must(p.rig.Client.Get(p.ctx(), client.ObjectKey{Name: node}, &gpuNode))
	return gpuNode.Spec
}

func awaitEqual[T any](p planning, want T, get func() T) {
	p.t.Helper()
	testcheck.Eventually(p.t, func() error {
		if diff := cmp.Diff(want, get()); diff != "" {
			return errors.New(diff)
		}
		return nil
	})
}

// awaitGovernors waits for the policy of each of a node's GPUs.
func (p planning) awaitGovernors(node string, want ...string) {
	p.t.Helper()
	awaitEqual(p, want, func() (got []string) {
		for _, plan := range p.spec(node).GPUs {
			got = append(got, plan.Policy)
		}
		return got
	})
}

// awaitRow waits for a policy's columns Selected, Governed, Valid and Conflict.
func (p planning) awaitRow(policy, want string) {
	p.t.Helper()
	awaitEqual(p, want, func() string {
		columns := strings.Fields(p.kubectl("get", "gpupolicy", policy, "--no-headers"))
		return strings.Join(columns[2:len(columns)-1], " ")
	})
}

func (p planning) followsItsInputs() {
	p.addNode("a", 2, nil)
	p.awaitGovernors("a", "", "")

	p.kubectl("apply", "--filename=deployments/policies")
	p.awaitRow("inference", "0 0 True False")
	p.kubectl("label", "node", "a", "pool=inference")
	gpus := rig.H100s("a", 3)
	awaitEqual(p, []v1alpha1.GPUPlan{
		{UUID: gpus[0].UUID, Policy: "reserved", GPUSettings: v1alpha1.GPUSettings{Withheld: true}},
		{UUID: gpus[1].UUID, Policy: "inference", GPUSettings: v1alpha1.GPUSettings{
			Forms:     []v1alpha1.Form{v1alpha1.FormMIG},
			Profiles:  []v1alpha1.ProfileName{"1g.10gb", "3g.40gb"},
			KeepReady: []v1alpha1.ReadyPartitions{{Profile: "1g.10gb", Count: 2}},
		}},
	}, func() []v1alpha1.GPUPlan { return p.spec("a").GPUs })
	p.awaitRow("inference", "2 1 True True")

	p.must(p.rig.Report(p.ctx(), "a", gpus))
	p.awaitGovernors("a", "reserved", "inference", "inference")
	p.kubectl("delete", "gpupolicy", "reserved")
	p.awaitGovernors("a", "inference", "inference", "inference")
	p.awaitRow("inference", "3 3 True False")

	// No selector can be evaluated for a GPU that is not reported, so its entry would go stale.
	p.must(p.rig.Report(p.ctx(), "a", nil))
	p.awaitGovernors("a")
}

func (p planning) listsAllocations() {
	p.addNode("b", 1, nil)
	p.addNode("c", 1, nil)
	foreign := rig.Device("b", "nic")
	foreign.Driver = "nic.example.com"
	claim, err := p.rig.AddClaim(p.ctx(), "wide")
	p.must(err)
	p.must(p.rig.Allocate(p.ctx(), claim, rig.Device("b", "y"), rig.Device("b", "x"), rig.Device("c", "z"), foreign))
	await := func(node string, want ...v1alpha1.Allocation) {
		p.t.Helper()
		awaitEqual(p, want, func() []v1alpha1.Allocation { return p.spec(node).Allocations })
	}
	holding := func(devices ...string) v1alpha1.Allocation {
		return v1alpha1.Allocation{
			ClaimReference: v1alpha1.ClaimReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			Devices:        devices, AllocatedAt: claim.Status.Allocation.AllocationTimestamp,
		}
	}
	wide := holding("x", "y")
	await("b", wide)
	await("c", holding("z"))
	first := claim

	p.kubectl("label", "namespace", "default", "resource.kubernetes.io/admin-access=true")
	monitor := rig.Device("b", "monitor")
	monitor.AdminAccess = new(true)
	for _, result := range []rig.Result{monitor, rig.Device("b", "narrow")} {
		claim, err = p.rig.AddClaim(p.ctx(), result.Device)
		p.must(err)
		p.must(p.rig.Allocate(p.ctx(), claim, result))
	}
	await("b", holding("narrow"), wide)

	p.must(p.rig.Allocate(p.ctx(), first))
	await("c")
	await("b", holding("narrow"))
	p.must(p.rig.Client.Delete(p.ctx(), claim))
	await("b")
}

func (p planning) failsClosed() {
	const broken = `selectors: [{cel: {expression: device.colour}}]`
	p.addNode("d", 1, map[string]string{"pool": "broken"})
	p.addPolicy("broken", "withheld: true, "+broken)
	p.awaitGovernors("d", "broken")
	p.awaitRow("broken", "1 1 False False")
	p.addPolicy("broken", broken)
	p.awaitGovernors("d", "")
	p.awaitRow("broken", "0 0 False False")
}

func (p planning) waitsForItsCaches(controller *rig.Controller) {
	p.addPolicy("labelled", "withheld: true")
	for resource, node := range map[string]string{"gpupolicies": "new-policy", "nodes": "labelled"} {
		p.must(p.rig.AddNode(p.ctx(), node, nil))
		p.addNode(node+"-witness", 1, nil)
		p.awaitGovernors(node+"-witness", "") // So the cache has the node, without its label.

		resume := controller.Stall(resource)
		defer resume()
		p.addPolicy(node, "withheld: true")
		p.kubectl("label", "node", node, "pool="+node)
		p.must(p.rig.Report(p.ctx(), node, rig.H100s(node, 1)))
		// Its caches being behind, the controller tries over and over.
		controller.AwaitIdle(controller.Plans() + 3)
		claim, err := p.rig.AddClaim(p.ctx(), node)
		p.must(errors.Join(err, p.rig.Allocate(p.ctx(), claim, rig.Device(node, "x"))))
		awaitEqual(p, 1, func() int { return len(p.spec(node).Allocations) })
		if plan := p.spec(node).GPUs; len(plan) > 0 {
			p.t.Fatalf("with the watch of %s behind, the plan is %+v", resource, plan)
		}
		resume()
		p.awaitGovernors(node, node)
	}
}

func (p planning) handsOver(leader *rig.Controller) {
	holder := func() string {
		lease, err := p.Client.CoordinationV1().Leases(cluster.Namespace).Get(p.ctx(), "kerf-controller", metav1.GetOptions{})
		p.must(err)
		return *lease.Spec.HolderIdentity
	}
	standby := p.rig.StartController(p.t, "second")
	p.addNode("e", 1, map[string]string{"pool": "late"})
	p.awaitGovernors("e", "")
	if standby.Plans() > 0 || standby.Writes() > 0 {
		p.t.Error("a replica works without the lease")
	}
	leader.Stop()
	if holder() == "first" {
		p.t.Error("the leader kept its lease")
	}
	p.addPolicy("late", "shares: 4")
	p.awaitGovernors("e", "late")

	standby.Kill()
	p.kubectl("delete", "gpupolicy", "late")
	p.rig.StartController(p.t, "second")
	p.awaitGovernors("e", "")
}
