package scaler

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
)

// A tick is the HPA's period of 15 s, and its window for scaling down is 300 s.
const (
	maxReplicas = 1000
	downWindow  = 20
	never       = math.MaxInt
)

// loop is a Deployment under the HPA, with a steady load that its ready pods divide.
type loop struct {
	trigger
	// demand is how many replicas the load would keep wholly busy.
	demand float64
	// undivided says that each replica is wholly busy, however many there are.
	undivided bool
	// startTicks is how long a new pod is pending or loads its model.
	startTicks, tick int

	replicas int
	// old and current hold the tick at which each pod of the two ReplicaSets is ready.
	old, current       []int
	surge, unavailable func(replicas int) int
	recommended        []int
}

func (l *loop) ready() int {
	// Both lists are in order.
	old, _ := slices.BinarySearch(l.old, l.tick+1)
	current, _ := slices.BinarySearch(l.current, l.tick+1)
	return old + current
}

// sample is that of one ready pod. Its memory is full whatever the load, as vLLM's gpu_memory_utilization has it.
func (l *loop) sample() sample {
	part := l.demand / float64(max(1, l.ready()))
	if l.undivided {
		part = 1
	}
	if metrics[l.metric].series != "" {
		// A replica's cache holds the requests of 32 clients, and the rest wait.
		value, err := l.valueOf(gauges{cacheSeries: {min(1, part)}, runningSeries: {32 * min(1, part)}, waitingSeries: {32 * max(0, part-1)}})
		return sample{value, err}
	}
	device := report.Device{UtilizationPercent: new(100 * min(1, part)), MemoryUsedBytes: new(int64(90)), MemoryAllocatedBytes: 100}
	return sampleNode(l.trigger, []types.UID{"pod"}, report.Node{Pods: []report.Pod{{UID: "pod", Devices: []report.Device{device}}}})[0]
}

// step follows reconcileAutoscaler and GetExternalPerPodMetricReplicas of Kubernetes 1.37, and
// KEDA 2.21's GetScaledObjectMetrics, which passes on thousandths, and fails if it has no value.
func (l *loop) step() {
	l.tick++
	l.roll()
	existing, ready := len(l.old)+len(l.current), l.ready()
	w := workload{replicas: l.replicas, hpa: hpa{existing, defaultTolerance, defaultTolerance}}
	w.pods = append(make([]pod, ready), slices.Repeat([]pod{{starting: true, waitingSince: now}}, existing-ready)...)
	value, given, err := newReading(w, metrics[l.metric], slices.Repeat([]sample{l.sample()}, ready), now.Add(time.Second)).answer(l.target)
	if err != nil || !given {
		return
	}
	usage, target, asked := math.Round(1000*value), math.Round(1000*l.target), existing
	if ratio := usage / (target * float64(existing)); ratio < 1.0-0.1 || ratio > 1.0+0.1 {
		asked = int(math.Ceil(usage / target))
	}
	l.recommended = append(l.recommended, asked)
	stable := slices.Max(l.recommended[max(0, len(l.recommended)-downWindow):])
	l.replicas = max(1, min(stable, maxReplicas, max(2*l.replicas, 4)))
}

// roll keeps a rolling update's two bounds, and like a ReplicaSet removes the newest pods first.
func (l *loop) roll() {
	l.current = l.current[:min(len(l.current), l.replicas)]
	for len(l.old) > 0 && (l.old[len(l.old)-1] > l.tick || l.ready() > l.replicas-l.unavailable(l.replicas)) {
		l.old = l.old[:len(l.old)-1]
	}
	readyAt := never
	if l.startTicks != never {
		readyAt = l.tick + l.startTicks
	}
	for len(l.current) < l.replicas && len(l.old)+len(l.current) < l.replicas+l.surge(l.replicas) {
		l.current = append(l.current, readyAt)
	}
}

// run returns the least and the most replicas that it saw.
func (l *loop) run(ticks int) (least, most int) {
	least, most = l.replicas, l.replicas
	for range ticks {
		l.step()
		least, most = min(least, l.replicas), max(most, l.replicas)
	}
	return least, most
}

func TestEveryProfileSettles(t *testing.T) {
	for _, name := range slices.Sorted(maps.Keys(profiles)) {
		t.Run(name, func(t *testing.T) {
			parsed, err := parseTrigger(map[string]string{"profile": name})
			must(t, err)
			for seed := range uint64(60) {
				random := rand.New(rand.NewPCG(seed, 0))
				l := &loop{trigger: parsed, demand: 0.2 + 60*math.Pow(random.Float64(), 2), undivided: name == "training", startTicks: random.IntN(8), replicas: 1 + random.IntN(40)}
				one, none := func(int) int { return 1 }, func(int) int { return 0 }
				l.surge = []func(int) int{one, func(n int) int { return (n + 9) / 10 }, func(n int) int { return (n + 3) / 4 }}[random.IntN(3)]
				l.unavailable = []func(int) int{none, one, func(n int) int { return n / 4 }}[random.IntN(3)]
				if err := l.settles(random.IntN(2) == 0); err != nil {
					t.Fatalf("seed %d, with work for %.2f replicas: %v", seed, l.demand, err)
				}
			}
		})
	}
}

func (l *loop) settles(rolloutSticks bool) error {
	// No profile aims below 70% busy, and the HPA tolerates a tenth.
	enough, plenty := int(l.demand*0.85), int(math.Ceil(l.demand/0.7/0.9))
	if l.undivided {
		enough, plenty = l.replicas, l.replicas
	}
	l.run(200)
	least, steady := l.run(3 * downWindow)
	if least != steady || steady < enough || steady > plenty {
		return fmt.Errorf("a steady load has %d to %d replicas, want one number from %d to %d", least, steady, enough, plenty)
	}
	if l.old, l.current = l.current, nil; rolloutSticks {
		l.startTicks = never
	}
	allowed := steady
	if l.metric == vllmQueueDepth && l.unavailable(steady) > 0 {
		// Requests do queue while replicas are away.
		allowed = 2 * steady
	}
	if least, most := l.run(100); least < enough || most > allowed {
		return fmt.Errorf("a rollout took %d replicas to between %d and %d", steady, least, most)
	}
	return nil
}
