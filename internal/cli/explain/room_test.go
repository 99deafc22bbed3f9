package explain_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/publish/publishtest"
)

func partitionAt(index int, profile string, start int) string {
	return wanting("mig@", fmt.Sprintf("A.index == %d && A.profile == %q && A.placementStart == %d", index, profile, start))
}

// crowded has n1 with small partitions on both GPUs, and n2 with a shared GPU and a tainted one.
func crowded(t *testing.T) *site {
	s := newSite(t, "H100-80GB:2")
	cards := publishtest.Cards(t, "L4:2")
	cards[1].Troubles = []supply.Trouble{{Key: "example.com/fault", Blocks: func(gpu.Device) bool { return true }}}
	s.add(cards)
	s.hold("n1", "a", partitionAt(0, "1g.10gb", 0))
	s.hold("n1", "b", partitionAt(0, "1g.10gb", 3))
	s.hold("n1", "c", partitionAt(1, "2g.20gb", 2))
	s.hold("n1", "d", partitionAt(1, "3g.40gb", 4))
	s.hold("n2", "e", wanting("shared.gpu@", "", "capacity: {requests: {memory: 2Gi, compute: 100}}"))
	s.hold("n2", "f", wanting("shared.gpu@", "", "capacity: {requests: {memory: 14Gi, compute: 600}}"))
	return s
}

func TestWhenDevicesMatchAndNoneIsFree(t *testing.T) {
	s := crowded(t)
	const hopper, toleration = `A.architecture == "Hopper"`, "{key: example.com/fault, operator: Exists}"
	for name, c := range map[string]struct{ devices, reason, steps, fixes string }{
		"a placement": {
			wanting("mig@", `A.profile == "4g.40gb"`), "needs 4g.40gb; 8 slices are free, on 2 GPUs, none in a usable place",
			"all 66, class 50, clause 2, free 0", `A.profile == "3g.40gb"` + "\nmove c from n1",
		},
		"a profile's class": {
			wanting("4g.40gb.mig@", ""), "none in a usable place", "all 66, class 2, free 0", "3g.40gb.mig.nvidia.com\nmove c from n1",
		},
		"a count": {
			wanting("1g.10gb.mig@", "", "count: 8"), "no node has room for more than 7", "all 66, class 14, free 7", "7\nmove a from n1",
		},
		"a share": {
			wanting("shared.gpu@", `A.productName == "NVIDIA L4"`, "capacity: {requests: {memory: 10Gi, compute: 100}}"), "the emptiest shared one has 28% free",
			"all 66, class 4, clause 2, taints 1, capacity 1, free 0", "{compute: 100, memory: 6.25Gi}\n" + toleration + "\nmove f from n2",
		},
		"a whole GPU": {wanting("gpu@", hopper), "needs a whole GPU", "all 66, class 4, clause 2, free 0", "move a b from n1"},
		"a taint":     {wanting("gpu@", `A.index == 1 && A.architecture != "Hopper"`), "every device that matches is tainted", "all 66, class 4, clause 2, clause 1, taints 0, free 0", toleration},
		"a constraint": {
			wanting("2g.20gb.mig@", "", "count: 2") + ", constraints: [{matchAttribute: gpu.nvidia.com/parentUUID}]", "no GPU has room for all of it together",
			"all 66, class 6, free 2", "1\n1g.20gb.mig.nvidia.com\n[]\nmove a from n1",
		},
		"a constraint that is upstream's": {
			wanting("3g.40gb.mig@", "", "count: 2") + ", constraints: [{distinctAttribute: gpu.nvidia.com/parentUUID}]", "no node has room for more than 1",
			"all 66, class 4, free 1", "1\n2g.20gb.mig.nvidia.com\nmove d from n1",
		},
		"alternatives": {
			fmt.Sprintf("requests: [{name: gpu, firstAvailable: [{name: x, %s}, {name: z, %s}]}]", fields("7g.80gb.mig@", ""), fields("gpu@", hopper)), "Or it needs a whole GPU",
			"all 66, class 2, free 0", "3g.40gb.mig.nvidia.com\nmove a b from n1",
		},
		"two requests": {
			"requests: [" + exactly("x", fields("7g.80gb.mig@", "")) + ", " + exactly("z", fields("1g.10gb.mig@", `A.index == 5`)) + "]", "no device matches",
			"all 66, class 2, free 0", "3g.40gb.mig.nvidia.com; A.index == 1",
		},
		"admin access": {wanting("gpu@", hopper, "adminAccess: true"), "Kubernetes' allocator", "all 66, class 4, clause 2, free 0", "monitor.gpu.nvidia.com"},
	} {
		t.Run(name, func(t *testing.T) {
			s.t = t
			document := claim("new", c.devices)
			result := s.explain(document).Results[0]
			expect(t, "verdict", result.Verdict, explain.DoesNotFit)
			expectIn(t, c.reason, result.Reason)
			expect(t, "steps", briefSteps(result.Requests[0].Steps), c.steps)
			expect(t, "fixes", brief(result.Fixes), c.fixes)
			s.checkFixes(document, result.Fixes)
		})
	}
}

// Upstream takes exponential time to refuse these.
func TestAHopelessSearchIsSparedOrCalledUnknown(t *testing.T) {
	s := newSite(t, "H100-80GB:4")
	spared := s.explain(claim("c", fmt.Sprintf("requests: [{name: gpu, firstAvailable: [{name: x, %s}]}]", fields("1g.10gb.mig@", "", "count: 29"))))
	expect(t, "verdict", spared.Verdict, explain.DoesNotFit)
	expect(t, "fixes", brief(spared.Results[0].Fixes), "28")

	const apart = ", constraints: [{distinctAttribute: gpu.nvidia.com/parentUUID}]"
	five := s.explain(claim("c", wanting("1g.10gb.mig@", "", "count: 5")+apart)).Results[0]
	expect(t, "reason", five.Reason, "no node has room for all of it on different GPUs")
	expect(t, "fixes", brief(five.Fixes), "4\n[]")

	ctx, cancel := context.WithCancel(t.Context())
	cluster := s.cluster()
	cancel()
	report, _ := cluster.Files(ctx, read(t, claim("c", wanting("mig@", "", "count: 4")+apart)))
	expect(t, "verdict without time", report.Verdict, explain.Unknown)
}

func TestAnotherDriversDevicesAreUpstreamsToJudge(t *testing.T) {
	s := newSite(t, "L4:1", "L4:1")
	s.load("apiVersion: resource.k8s.io/v1\nkind: ResourceSlice\nmetadata: {name: nic}\n" +
		"spec: {driver: nic.example.com, nodeName: n2, pool: {name: n2, resourceSliceCount: 1}, devices: [{name: nic}]}")
	const class = "apiVersion: resource.k8s.io/v1\nkind: DeviceClass\nmetadata: {name: nic}\nspec: {selectors: [{cel: {expression: device.driver == 'nic.example.com'}}]}"
	pair := func(count string) *explain.Result {
		return s.explain(class, claim("c", "requests: ["+exactly("gpu", fields("gpu@", ""))+", "+exactly("nic", fields("nic", "", count))+"]")).Results[0]
	}
	expect(t, "node", pair("count: 1").Node, "n2")
	two := pair("count: 2")
	expect(t, "verdict", two.Verdict, explain.DoesNotFit)
	expect(t, "steps", len(two.Requests[1].Steps), 0)
	expect(t, "fixes", brief(two.Fixes), "1")
}

func TestDevices(t *testing.T) {
	cluster := crowded(t).cluster()
	list := func(q explain.Query) (*explain.Listing, string) {
		for i, selector := range q.Selectors {
			q.Selectors[i] = long.Replace(selector)
		}
		l, err := cluster.Devices(q)
		must(t, err)
		text := ""
		for _, d := range l.Devices {
			text += fmt.Sprint(d.State, moved(explain.Fix{Move: d.Holders}), d.Taints, d.Left, "\n")
		}
		return l, text
	}
	_, text := list(explain.Query{Class: "3g.40gb.mig.nvidia.com", MostListed: 4, Selectors: []string{"A.placementStart == 4"}})
	expect(t, "partitions", text, "free[] [] {}\nheld[d] [] {}\n")
	_, text = list(explain.Query{Class: "4g.40gb.mig.nvidia.com", MostListed: 4})
	expect(t, "blocked partitions", text, "blocked[a b] [] {}\nblocked[c] [] {}\n")
	_, text = list(explain.Query{Class: "shared.gpu.nvidia.com", Node: "n2", MostListed: 4})
	expect(t, "shares", text, "free[e f] [] {compute: 300, memory: 6650Mi, shares: 46}\ntainted[] [example.com/fault] {}\n")

	many, text := list(explain.Query{Class: "1g.10gb.mig.nvidia.com", MostListed: 13})
	expect(t, "devices past the limit", text, "")
	expect(t, "groups", fmt.Sprint(many.Groups), "[{{NVIDIA H100 80GB HBM3 mig 1g.10gb 10468982784} 7 2 5 0}]")
	free, _ := list(explain.Query{Class: "gpu.nvidia.com", OnlyFree: true})
	expect(t, "failed with none free", free.Failed(), true)

	misspelt, _ := list(explain.Query{Selectors: []string{`A.profil == "2g.20gb"`}})
	expect(t, "failed", misspelt.Failed(), true)
	expect(t, "suggestion", short.Replace(fmt.Sprint(*misspelt.Suggestion)), `{ [has(A.profile) && A.profile == "2g.20gb"] 6}`)

	classless, _ := list(explain.Query{Selectors: []string{`A.profile == "2g.20gb"`}})
	expect(t, "a profile without a class", fmt.Sprint(classless.Failed(), classless.Matching, classless.Mistakes), "false 6 []")
	unguarded, _ := list(explain.Query{Selectors: []string{`A.index == 0 || A.profile == "2g.20gb"`}})
	expect(t, "failed on a form that it also matches", unguarded.Failed(), true)

	_, err := cluster.Devices(explain.Query{Node: "N1"})
	expectIn(t, "did you mean n1?", fmt.Sprint(err))
}
