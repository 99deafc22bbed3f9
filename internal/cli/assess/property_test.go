package assess

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// world is a random cluster that breaks no rule today.
type world struct {
	nodes []*corev1.Node
	pods  []*corev1.Pod
}

var nodeKinds = []struct{ labels, resources string }{
	{a100 + " nvidia.com/gpu.count=8", "nvidia.com/gpu=8"},
	{a100 + " nvidia.com/gpu.count=2", "nvidia.com/gpu=2 cpu=16 pods=6"},
	{a100 + " nvidia.com/gpu.count=2", "nvidia.com/mig-1g.10gb=4 nvidia.com/mig-2g.20gb=2 nvidia.com/mig-3g.40gb=2"},
	{a100 + "-MIG-1g.10gb nvidia.com/gpu.count=14", "nvidia.com/gpu=14"},
	{"nvidia.com/gpu.product=Tesla-T4-SHARED nvidia.com/gpu.count=2 nvidia.com/gpu.replicas=3", "nvidia.com/gpu=6 memory=64Gi"},
	{"nvidia.com/gpu.product=Tesla-T4 nvidia.com/gpu.count=4", "nvidia.com/gpu=4"},
	{"", "cpu=8"},
}

func newWorld(random *rand.Rand, nodes int) (w world) {
	for i := range nodes {
		kind := nodeKinds[random.IntN(len(nodeKinds))]
		n := testNode(fmt.Sprint("n", i), fmt.Sprint(kind.labels, " team=t", random.IntN(3)), kind.resources)
		if random.IntN(6) == 0 {
			n.Spec.Taints = []corev1.Taint{{Key: "reserved", Effect: corev1.TaintEffectNoSchedule}}
		}
		var here []*corev1.Pod
		for j := range random.IntN(12) {
			if p := randomPod(random, fmt.Sprint("p", i, "-", j), n); fault(n, append(slices.Clip(here), p), true) == "" {
				here = append(here, p)
			}
		}
		w.nodes, w.pods = append(w.nodes, n), append(w.pods, here...)
	}
	return w
}

func randomPod(random *rand.Rand, name string, n *corev1.Node) *corev1.Pod {
	resource := []string{"nvidia.com/gpu", "nvidia.com/gpu", "nvidia.com/mig-1g.10gb", "nvidia.com/mig-2g.20gb", "nvidia.com/mig-3g.40gb"}[random.IntN(5)]
	p := testPod(name, n.Name, fmt.Sprintf("cpu=%d memory=%dGi %s=%d", 1+random.IntN(12), 1+random.IntN(40), resource, []int{0, 1, 1, 1, 1, 2, 4}[random.IntN(7)]))
	p.Labels = map[string]string{"app": fmt.Sprint("a", random.IntN(4))}
	if len(n.Spec.Taints) > 0 {
		p.Spec.Tolerations = []corev1.Toleration{{Key: "reserved", Operator: corev1.TolerationOpExists}}
	}
	switch random.IntN(12) {
	case 0, 1:
		p.Spec.NodeSelector = map[string]string{"team": n.Labels["team"]}
	case 2:
		p.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}}
	case 3:
		p.Spec.Affinity = apartFrom(fmt.Sprint("a", random.IntN(4)))
	}
	return p
}

// fault judges a node's pods without the package's help. Today, GPUs are resources like any other.
func fault(n *corev1.Node, pods []*corev1.Pod, today bool) string {
	used := map[corev1.ResourceName]int64{corev1.ResourcePods: int64(len(pods))}
	for _, p := range pods {
		for name, amount := range p.Spec.Containers[0].Resources.Requests {
			used[name] += amount.Value()
		}
		if !labels.SelectorFromSet(p.Spec.NodeSelector).Matches(labels.Set(n.Labels)) || len(n.Spec.Taints) > len(p.Spec.Tolerations) {
			return p.Name + " may not run there"
		}
		for _, other := range pods {
			shuns := p.Spec.Affinity != nil && p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector.MatchLabels["app"] == other.Labels["app"]
			if other != p && (shuns || len(p.Spec.Containers[0].Ports)*len(other.Spec.Containers[0].Ports) > 0) {
				return p.Name + " may not run beside " + other.Name
			}
		}
	}
	for name, amount := range used {
		if all := n.Status.Allocatable[name]; amount > all.Value() && (today || !isGPU(name)) {
			return "too much " + string(name)
		}
	}
	return ""
}

// gpuFault checks the picks against the board's own geometry.
func gpuFault(h *host, needsOf func(*pod) []need) string {
	type held struct {
		whole                    int
		partitions               []gpu.Partition
		replica, memory, compute int64
	}
	gpus := make([]held, h.healthy)
	for _, g := range h.guests {
		needs, got := needsOf(g.pod), 0
		for _, n := range needs {
			got -= n.count
		}
		if got += len(g.picks); got != 0 && !g.unplaced || len(needs) > 0 && h.board != g.home.board {
			return g.name + " did not get what it asked for"
		}
		for _, pick := range g.picks {
			on, s := &gpus[pick.GPU], needs[pick.Need].size
			on.replica, on.memory, on.compute = on.replica+s.replica, on.memory+s.memory, on.compute+s.compute
			if s == (size{}) {
				on.whole++
			} else if s.profile != "" {
				p := h.board.partitions[pick.Device-firstPartition]
				if p.Profile != s.profile || !h.board.gpu.Fits(p, on.partitions) {
					return fmt.Sprint(g.name, " got ", p, " beside ", on.partitions)
				}
				on.partitions = append(on.partitions, p)
			}
		}
	}
	for _, on := range gpus {
		if int64(on.whole+min(1, len(on.partitions)))+min(1, on.replica)+min(1, on.memory) > 1 || max(on.replica, on.memory, on.compute) > parts {
			return fmt.Sprintf("a GPU holds %+v", on)
		}
	}
	return ""
}

// check returns how many GPU nodes and GPUs a layout uses.
func (w world) check(t *testing.T, l *layout, needsOf func(*pod) []need, startOf func(*pod) *node) (nodes, gpus int) {
	t.Helper()
	place := map[string]string{}
	for _, g := range l.guests {
		if g.host == nil || g.unplaced && g.host.node != startOf(g.pod) {
			t.Fatalf("%s has no place", g.name)
		}
		place[g.name] = g.host.Name
	}
	for i, h := range l.hosts {
		pods := slices.DeleteFunc(slices.Clone(w.pods), func(p *corev1.Pod) bool {
			return place[p.Name] != h.Name && (place[p.Name] != "" || p.Spec.NodeName != h.Name)
		})
		if why := fault(w.nodes[i], pods, false) + gpuFault(h, needsOf); why != "" {
			t.Fatalf("on %s: %s", h.Name, why)
		}
		// A node whose room is unknown has only pods that ran on it together.
		if h.unplaced > 0 && slices.ContainsFunc(h.guests, func(g *guest) bool { return startOf(g.pod) != h.node }) {
			t.Fatalf("%s took a pod without knowing its room", h.Name)
		}
		if h.board != nil && len(pods) > 0 {
			nodes, gpus = nodes+1, gpus+h.gpus
		}
	}
	return nodes, gpus
}

func TestEveryPlanIsPossibleAndNoWorse(t *testing.T) {
	freed := [2]int{}
	for seed := range uint64(150) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			w := newWorld(random, 1+random.IntN(24))
			c := clusterOf(w.nodes, w.pods)
			prices := make([]float64, len(c.nodes))
			for i := range prices {
				prices[i] = float64(seed % 2 * random.Uint64N(3))
			}
			smaller := randomSizes(random, c)
			startOf, nodes, gpus := func(p *pod) *node { return p.home }, len(c.gpuNodes()), len(c.nodes)*8
			for step, needsOf := range []func(*pod) []need{func(p *pod) []need { return p.needs }, smaller} {
				l := pack(c, needsOf, startOf, prices)
				nodesNow, gpusNow := w.check(t, l, needsOf, startOf)
				if nodesNow > nodes || gpusNow > gpus || nodesNow != len(namesOf(c.gpuNodes(), l.uses)) {
					t.Fatalf("step %d went from %d nodes and %d GPUs to %d and %d", step, nodes, gpus, nodesNow, gpusNow)
				}
				freed[step] += nodes - nodesNow
				startOf, nodes, gpus = func(p *pod) *node { return l.guests[p.index].host.node }, nodesNow, gpusNow
			}
		})
	}
	if min(freed[0], freed[1]) == 0 {
		t.Errorf("the two steps freed %v nodes, so one was not tried", freed)
	}
}

// randomSizes shrinks most pods that have one whole GPU.
func randomSizes(random *rand.Rand, c *Cluster) func(*pod) []need {
	a := &assessment{resized: map[*pod]need{}}
	for _, p := range c.pods {
		if !slices.Equal(p.needs, []need{{count: 1}}) || random.IntN(4) == 0 {
			continue
		}
		a.resized[p] = need{size{memory: parts * (1 + random.Int64N(7)) / 8, compute: parts * (1 + random.Int64N(9)) / 10}, 1}
		if len(p.home.board.partitions) > 0 {
			a.resized[p] = need{size{profile: []string{"1g.10gb", "1g.20gb", "2g.20gb", "3g.40gb", "4g.40gb"}[random.IntN(5)]}, 1}
		}
	}
	return a.rightSized
}

// BenchmarkPack packs and right-sizes about 5,000 GPUs.
func BenchmarkPack(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 0))
	even := func(nodes int, labels, resources string, most int) (w world) {
		w.nodes = testNodes(nodes, labels, resources)
		for _, n := range w.nodes {
			for i := range random.IntN(most + 1) {
				w.pods = append(w.pods, testPod(fmt.Sprint(n.Name, "-", i), n.Name, fmt.Sprintf("%s cpu=%d memory=%dGi", oneGPU, 1+random.IntN(8), 1+random.IntN(60))))
			}
		}
		return w
	}
	for name, w := range map[string]world{
		"mixed":   newWorld(random, 1750),
		"625x8":   even(625, a100, "nvidia.com/gpu=8", 8),
		"5000x1":  even(5000, a100, oneGPU, 1),
		"5000cut": even(5000, a100+"-MIG-1g.10gb", "nvidia.com/gpu=7", 7),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				c := clusterOf(w.nodes, w.pods)
				prices := make([]float64, len(c.nodes))
				packed := pack(c, func(p *pod) []need { return p.needs }, func(p *pod) *node { return p.home }, prices)
				sized := pack(c, randomSizes(random, c), func(p *pod) *node { return packed.guests[p.index].host.node }, prices)
				b.ReportMetric(allocated(c.pods), "allocated-GPUs")
				b.ReportMetric(float64(len(namesOf(c.gpuNodes(), packed.uses))), "packed-nodes")
				b.ReportMetric(float64(len(namesOf(c.gpuNodes(), sized.uses))), "right-sized-nodes")
			}
		})
	}
}
