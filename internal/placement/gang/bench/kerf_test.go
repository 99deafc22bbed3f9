package bench

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/kerf-gpu/kerf/internal/cli/replay"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/placement/gang"
)

// replanAfter keeps the replay short. The scheduler plans a hold again whenever it tries the gang.
const replanAfter = 15 * time.Minute

// kerf calls packages placement and gang as kerf-scheduler does.
type kerf struct {
	*simulation
	topology *gang.Topology
	history  placement.History
	// requests are by their number of GPUs.
	requests [nodeGPUs + 1]*placement.Request
	nodes    []*placement.Node
	seats    map[*job][]gang.Holding
	// declined has the gangs that wait for the level that they prefer.
	declined map[*job]bool
	hold     hold
	headways map[*job]*gang.Headway
	// hasty leaves out the wait for the preferred level.
	hasty bool
}

// hold is the seats that are kept for the oldest gang that waits.
type hold struct {
	holder  *job
	planned time.Duration
	nodes   [cluster]bool
}

func newKerf(s *simulation) policy { return kerfFor(s) }

func newHastyKerf(s *simulation) policy {
	k := kerfFor(s)
	k.hasty = true
	return k
}

func kerfFor(s *simulation) *kerf {
	hardware := replay.H100Node(nodeGPUs)
	k := &kerf{
		simulation: s, nodes: slices.Repeat(hardware.Nodes, cluster),
		seats: map[*job][]gang.Holding{}, declined: map[*job]bool{}, headways: map[*job]*gang.Headway{},
	}
	for gpus := range k.requests {
		k.requests[gpus] = &placement.Request{Needs: []placement.Need{{Selector: hardware.Selector(placement.Whole, ""), Count: gpus}}}
	}
	names := make([]string, cluster)
	for node := range names {
		names[node] = strconv.Itoa(node)
	}
	sizes := map[string]int{labelOf(block): block, labelOf(rack): rack}
	k.topology = gang.NewTopology([]string{labelOf(block), labelOf(rack)}, names, func(node int, level string) string { return strconv.Itoa(node / sizes[level]) })
	return k
}

func labelOf(level int) string {
	switch level {
	case rack:
		return "rack"
	case block:
		return "block"
	}
	return ""
}

func (k *kerf) release(j *job) {
	for _, seat := range k.seats[j] {
		k.nodes[seat.Node] = k.nodes[seat.Node].Without(k.requests[j.gpus], seat.Picks)
	}
	delete(k.seats, j)
}

func (k *kerf) place(j *job) (nodes []int) {
	choose := k.placePod
	if j.isGang() {
		choose = k.placeGang
	}
	seats := choose(j)
	if seats == nil {
		k.keepFor(j)
		return nil
	}
	for _, seat := range seats {
		k.nodes[seat.Node], nodes = k.nodes[seat.Node].With(k.requests[j.gpus], seat.Picks), append(nodes, seat.Node)
		k.history.Observe(k.requests[j.gpus], k.nodes)
	}
	if k.seats[j] = seats; k.hold.holder == j {
		k.hold = hold{}
	}
	return nodes
}

func (k *kerf) keptFrom(j *job, node int) bool {
	return k.hold.nodes[node] && k.hold.holder.arrival < j.arrival
}

func (k *kerf) placePod(j *job) []gang.Holding {
	request, openness := k.requests[j.gpus], k.topology.Openness(k.nodes)
	best, lowest := -1, placement.NoRoom
	for node, cost := range placement.Costs(k.nodes, request, k.history.Mix()) {
		if cost == placement.NoRoom || k.keptFrom(j, node) {
			continue
		}
		if cost.Waste += openness[node]; cost.Compare(lowest) < 0 {
			best, lowest = node, cost
		}
	}
	if best < 0 {
		return nil
	}
	picks, _ := placement.PlaceOn(k.nodes[best], request, k.history.Mix())
	return []gang.Holding{{Node: best, Picks: picks}}
}

func (k *kerf) placeGang(j *job) []gang.Holding {
	level := j.widest()
	if k.declined[j] && k.now-j.arrival < gang.PreferFor {
		level = j.narrowest()
	}
	// Counting spares the many calls whose answer would be the same as the last.
	if !k.hasRoom(j, level) {
		return nil
	}
	problem := k.problemOf(j)
	// Members need whole nodes, so this is the same as Kept, and quicker.
	problem.Shapes[0].Allows = func(node int) bool { return k.isOpenTo(j, node) }
	plan, short := gang.Place(problem)
	if short != nil {
		return nil
	}
	if !k.hasty && !within(j.narrowest(), plan.Domain.Nodes) && gang.Declines(k.problemOf(j), plan, labelOf(j.narrowest()), k.victims()) {
		k.declined[j] = true
		return nil
	}
	return plan.Seats[0]
}

func (k *kerf) isOpenTo(j *job, node int) bool {
	return k.free[node] == nodeGPUs && !k.keptFrom(j, node)
}

func (k *kerf) hasRoom(j *job, level int) bool {
	for first := 0; first < cluster; first += level {
		if k.room(domain{first, level}) < j.pods {
			continue
		}
		open := 0
		for node := first; node < first+level; node++ {
			if k.isOpenTo(j, node) {
				open++
			}
		}
		if open >= j.pods {
			return true
		}
	}
	return false
}

func (k *kerf) keepFor(j *job) {
	h, now := &k.hold, time.Unix(0, int64(k.now))
	if !j.isGang() || k.now-j.arrival < gang.HoldAfter || h.holder != nil && h.holder.arrival < j.arrival || h.holder == j && k.now-h.planned < replanAfter {
		return
	}
	if k.headways[j] == nil {
		k.headways[j] = &gang.Headway{}
	}
	if now.Before(k.headways[j].RestEnd) {
		return
	}
	plan, found := gang.Hold(k.problemOf(j), k.victims())
	if !found {
		panic("no seats to keep for a gang that fits the empty cluster")
	}
	if k.headways[j].GoesOn(plan.Cost.Pods, now) {
		*h = hold{holder: j, planned: k.now}
		for _, seat := range plan.Seats[0] {
			h.nodes[seat.Node] = true
		}
	} else if h.holder == j {
		*h = hold{}
	}
}

func (k *kerf) problemOf(j *job) gang.Problem {
	return gang.Problem{
		Topology: k.topology, Nodes: k.nodes, Mix: k.history.Mix(), Required: labelOf(j.widest()), Waited: k.now - j.arrival,
		Shapes: []gang.Shape{{Count: j.pods, Requests: []*placement.Request{k.requests[j.gpus]}}},
	}
}

// victims are in the order of their start, as that of running would tell their lifetimes.
func (k *kerf) victims() (running gang.Victims) {
	byStart := slices.Clone(k.running)
	slices.SortFunc(byStart, func(a, b *job) int { return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.arrival, b.arrival)) })
	for _, j := range byStart {
		running.All = append(running.All, gang.Victim{Holdings: k.seats[j], Pods: j.pods, Age: k.now - j.start})
	}
	return running
}
