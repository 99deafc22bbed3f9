package status_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/cli/nodeusage"
	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/cli/status"
	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/publish/publishtest"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

const driver = "gpu.nvidia.com"

func TestMain(m *testing.M) { simtest.Main(m) }

func slicesOf(node string, overlap bool, cards ...supply.Offering) []*resourceapi.ResourceSlice {
	return supply.Slices(supply.Pool(cards, overlap), driver, node)
}

func holding(device string) *resourceapi.ResourceClaim {
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "claim"}}
	claim.Status.ReservedFor = []resourceapi.ResourceClaimConsumerReference{{Resource: "pods", Name: "pod"}}
	claim.Status.Allocation = &resourceapi.AllocationResult{}
	claim.Status.Allocation.Devices.Results = []resourceapi.DeviceRequestAllocationResult{{Driver: driver, Pool: "node", Device: device}}
	return claim
}

func share(card supply.Offering, compute int64, memory string) *resourceapi.ResourceClaim {
	claim := holding(card.GPU.DeviceName(gpu.Device{Form: gpu.Shared}))
	result := &claim.Status.Allocation.Devices.Results[0]
	result.ShareID = new(types.UID(fmt.Sprint(compute, memory)))
	result.ConsumedCapacity = map[resourceapi.QualifiedName]resource.Quantity{
		"shares": resource.MustParse("1"), "compute": *resource.NewQuantity(compute, resource.DecimalSI), "memory": resource.MustParse(memory),
	}
	return claim
}

func partition(card supply.Offering, profile string, start int) gpu.Device {
	all := card.GPU.Partitions()
	return gpu.Device{Form: gpu.MIG, Partition: all[slices.IndexFunc(all, func(p gpu.Partition) bool { return p.Profile == profile && p.Start == start })]}
}

func build(t *testing.T, all []*resourceapi.ResourceSlice, objects snapshot.Objects, sources status.Sources) *status.Overview {
	t.Helper()
	var err error
	if sources.Snapshot, err = snapshot.New(driver, all, objects); err == nil {
		sources.Fleet, err = sources.Snapshot.Fleet(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return status.Build(sources)
}

func TestOneGPU(t *testing.T) {
	cards := publishtest.Cards(t, "H100-80GB:1,A30:1+mig,L4:1")
	h100, a30, l4 := cards[0], cards[1], cards[2]
	on := func(card supply.Offering, devices ...gpu.Device) (claims []*resourceapi.ResourceClaim) {
		for _, d := range devices {
			claims = append(claims, holding(card.GPU.DeviceName(d)))
		}
		return claims
	}
	var seven []gpu.Device
	for start := range 7 {
		seven = append(seven, partition(h100, "1g.10gb", start))
	}
	only4g, faulty, limited, split := h100, h100, h100, h100
	only4g.Policy = gpu.Policy{Forms: []gpu.Form{gpu.MIG}, Profiles: []string{"4g.40gb"}}
	faulty.Troubles = []supply.Trouble{{Key: gpu.XIDTaint, Value: "48", Blocks: func(d gpu.Device) bool { return d.Touches(seven[0].Partition) }}}
	limited.MIGEnabled = true
	third := partition(h100, "3g.40gb", 4)
	third.Split = true
	split.MIGEnabled, split.Foreign = true, []gpu.Instance{{Partition: third.Partition, Computes: []gpu.ComputeInstance{{Slices: 1}, {ID: 1, Slices: 2}}}}
	watcher := on(h100, gpu.Device{Form: gpu.Whole})
	watcher[0].Status.Allocation.Devices.Results[0].AdminAccess = new(true)
	rule := func(effect resourceapi.DeviceTaintEffect) []resourceapi.DeviceTaintRuleSpec {
		return []resourceapi.DeviceTaintRuleSpec{{DeviceSelector: &resourceapi.DeviceTaintSelector{}, Taint: resourceapi.DeviceTaint{Key: "repair", Effect: effect}}}
	}

	for name, c := range map[string]struct {
		card    supply.Offering
		limited bool
		claims  []*resourceapi.ResourceClaim
		rules   []resourceapi.DeviceTaintRuleSpec
		want    string
	}{
		"empty":            {card: h100, want: "················  0.0000 0.0000 healthy []"},
		"admin access":     {card: h100, claims: watcher, want: "················  0.0000 0.0000 healthy []"},
		"whole":            {card: l4, claims: on(l4, gpu.Device{Form: gpu.Whole}), want: "████████████████ gpu 1.0000 0.0000 healthy []"},
		"two partitions":   {card: h100, claims: on(h100, partition(h100, "3g.40gb", 4), seven[1]), want: "··1g····3g██████ mig 0.5982 0.0000 healthy []"},
		"seven small":      {card: h100, claims: on(h100, seven...), want: "1g1g1g1g1g1g1g×× mig 0.9375 0.0625 healthy []"},
		"four slices":      {card: a30, claims: on(a30, partition(a30, "1g.6gb", 1)), want: "····1g██········ mig 0.2500 0.0000 healthy []"},
		"a share":          {card: l4, claims: []*resourceapi.ResourceClaim{share(l4, 20, "1Mi")}, want: "▒··············· shared 0.0100 0.0000 healthy []"},
		"out of compute":   {card: l4, claims: []*resourceapi.ResourceClaim{share(l4, 400, "1Mi"), share(l4, 600, "0")}, want: "▒▒▒▒▒▒▒▒×××××××× shared 0.5000 0.5000 healthy []"},
		"policy":           {card: only4g, want: "········××××××××  0.0000 0.4643 healthy []"},
		"fault":            {card: faulty, want: "//··············  0.0000 0.0000 faulty [gpu.nvidia.com/xid=48]"},
		"taint rule":       {card: l4, rules: rule(resourceapi.DeviceTaintEffectNoSchedule), want: "////////////////  0.0000 0.0000 healthy [repair]"},
		"rule that is off": {card: l4, rules: rule(resourceapi.DeviceTaintEffectNone), want: "················  0.0000 0.0000 healthy []"},
		"limited forms":    {card: limited, limited: true, claims: on(h100, seven[0]), want: "1g············×× mig 0.1339 0.0625 healthy []"},
		"split partition":  {card: split, claims: on(h100, third), want: "········1c██████ mig 0.1548 0.0000 healthy []"},
	} {
		g := build(t, slicesOf("node", !c.limited, c.card), snapshot.Objects{Claims: c.claims, Rules: c.rules}, status.Sources{}).Nodes[0].GPUs[0]
		if got := fmt.Sprintf("%s %s %.4f %.4f %s %v", g.Bar(nil), g.Form, g.Allocated, g.Stranded, g.Health, g.Taints); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
		if sum := g.Allocated + g.Free + g.Stranded + g.Unavailable; math.Abs(sum-1) > 1e-5 || (g.Unavailable > 0) != strings.Contains(c.want, "//") {
			t.Errorf("%s: the parts of %+v add up to %v", name, g, sum)
		}
	}
}

// The plugin works its metrics out from the hardware's geometry, and the overview from slices.
func TestFiguresAgreeWithTheHardware(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 8))
	for _, card := range publishtest.Cards(t, "A100-40GB:1+mig,A30:1+mig,H100-80GB:1,H200:1,B200:1,RTX-PRO-6000-Blackwell:1+mig") {
		hardware, all := card.GPU, card.GPU.Partitions()
		fraction := func(p gpu.Partition) float64 {
			return hardware.Grant(gpu.Device{Form: gpu.MIG, Partition: p}, gpu.Layout{}).Fraction()
		}
		var most func(held, candidates []gpu.Partition) float64
		most = func(held, candidates []gpu.Partition) (best float64) {
			for i, p := range candidates {
				if hardware.Fits(p, held) {
					best = max(best, fraction(p)+most(append(slices.Clip(held), p), candidates[i+1:]))
				}
			}
			return best
		}
		for range 10 {
			var held []gpu.Partition
			var claims []*resourceapi.ResourceClaim
			allocated := 0.0
			for range 2 + random.IntN(6) {
				if p := all[random.IntN(len(all))]; hardware.Fits(p, held) {
					held, allocated = append(held, p), allocated+fraction(p)
					claims = append(claims, holding(hardware.DeviceName(gpu.Device{Form: gpu.MIG, Partition: p})))
				}
			}
			stranded := 1 - allocated - most(held, all)
			g := build(t, slicesOf("node", true, card), snapshot.Objects{Claims: claims}, status.Sources{}).Nodes[0].GPUs[0]
			if math.Abs(g.Allocated-allocated) > 1e-5 || math.Abs(g.Stranded-stranded) > 1e-5 || utf8.RuneCountInString(g.Bar(nil)) != status.BarWidth {
				t.Errorf("%s with %v: %s, %v allocated and %v stranded; want %v and %v", hardware.ProductName, held, g.Bar(nil), g.Allocated, g.Stranded, allocated, stranded)
			}
		}
	}
}

func TestWhatTheSlicesDoNotShow(t *testing.T) {
	cards := publishtest.Cards(t, "L4:2")
	ready := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}}
	lost := v1alpha1.GPUStatus{UUID: "GPU-lost", Attributes: cards[1].Whole().Attributes, Problems: []string{"XID 79"}}
	held := v1alpha1.GPUStatus{Name: "gpu-1", UUID: "GPU-held", Attributes: lost.Attributes, Holders: []v1alpha1.Holder{{Device: "gpu-1"}}}
	o := build(t, slices.Concat(slicesOf("a", false, cards[0]), slicesOf("gone", true, cards[0]), slicesOf("half", true, cards[0])[1:]), snapshot.Objects{},
		status.Sources{Nodes: map[string]*corev1.Node{"a": ready}, Reported: map[string]v1alpha1.GPUNodeStatus{"a": {GPUs: []v1alpha1.GPUStatus{lost}}, "b": {GPUs: []v1alpha1.GPUStatus{held}}}})
	var got []string
	for _, node := range o.Nodes {
		for _, g := range node.GPUs {
			got = append(got, fmt.Sprintln(node.Name, g.Index, g.Offered, g.Health, g.Unavailable, g.Problems))
		}
	}
	want := []string{"a 0 true healthy 0 []\n", "a 1 false faulty 1 [XID 79]\n", "b 1 false unknown 0 []\n", "gone 0 true unknown 1 []\n",
		"the slices of 1 of 3 nodes cannot be read and are left out, such as half (its pool is being written); if that lasts, run kerf doctor"}
	if diff := cmp.Diff(want, append(got, o.Warnings...)); diff != "" {
		t.Error(diff)
	}
}

func TestANodeThatStillRunsNVIDIAsDriver(t *testing.T) {
	card := publishtest.Cards(t, "A100-40GB:1+mig")[0]
	held := partition(card, "3g.20gb", 4)
	card.Policy = gpu.Policy{Profiles: []string{"3g.20gb"}}
	all := slicesOf("node", false, card)
	for _, device := range all[0].Spec.Devices {
		for _, name := range []resourceapi.QualifiedName{"index", "computeSlices", "placementStart", "placementSize"} {
			delete(device.Attributes, name)
		}
	}
	g := build(t, all, snapshot.Objects{Claims: []*resourceapi.ResourceClaim{holding(card.GPU.DeviceName(held))}}, status.Sources{}).Nodes[0].GPUs[0]
	if got, want := fmt.Sprintf("%s %.3f", g.Bar(nil), g.Allocated), "███████········· 0.429"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// Scripts depend on these names.
func TestJSON(t *testing.T) {
	card := publishtest.Cards(t, "A30:1+mig")[0]
	device := card.GPU.DeviceName(partition(card, "2g.12gb", 2))
	o := build(t, slicesOf("node", true, card), snapshot.Objects{Claims: []*resourceapi.ResourceClaim{holding(device)}},
		status.Sources{Usage: nodeusage.Usage{Nodes: map[string]report.Node{"node": {GPUs: []report.GPUUsage{{UUID: card.GPU.UUID, UtilizationRatio: new(0.2)}}}}}})
	got, err := json.Marshal(o)
	const totals = `"gpus":1,"allocatedGPUs":0.5,"freeGPUs":0.5,"strandedGPUs":0,"unavailableGPUs":0,"busyGPUs":0.2,"unmeasuredGPUs":0,"emptyGPUs":0,"unhealthyGPUs":0`
	want := strings.NewReplacer("UUID", card.GPU.UUID, "DEVICE", device).Replace(`{"totals":{` + totals + `},"products":[{"name":"NVIDIA A30",` + totals + `}],` +
		`"nodes":[{"name":"node","cordoned":false,"totals":{` + totals + `},"gpus":[{"index":0,"uuid":"UUID","product":"NVIDIA A30","offered":true,"memorySlices":4,` +
		`"form":"mig","holders":[{"namespace":"team","claim":"claim","pods":["pod"],"device":"DEVICE","allocatedRatio":0.5,"profile":"2g.12gb","placementStart":2,"placementSize":2}],` +
		`"allocatedRatio":0.5,"freeRatio":0.5,"strandedRatio":0,"unavailableRatio":0,"utilizationRatio":0.2,"strandedSlices":[],"health":"healthy","taints":[],"problems":[]}]}],"warnings":[]}`)
	if diff := cmp.Diff(want, string(got)); err != nil || diff != "" {
		t.Error(err, diff)
	}
}
