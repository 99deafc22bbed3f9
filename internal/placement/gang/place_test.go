package gang

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/internal/placement"
)

func TestWhereAGangGoes(t *testing.T) {
	only := func(s Shape, nodes ...int) Shape {
		s.Allows = func(node int) bool { return slices.Contains(nodes, node) }
		return s
	}
	onePerNode := func(q Question) int { return 1 - min(1, len(q.Beside)) }
	for name, test := range map[string]struct {
		cluster  string
		shapes   []Shape
		required string
		near     []int
		limit    func(Question) int
		want     [][]int
	}{
		"one node if it holds all":              {cluster: "11 31", shapes: []Shape{members(3, 1)}, want: [][]int{{2, 2, 2}}},
		"one rack and not the first free nodes": {cluster: "40 40 44", shapes: []Shape{members(2, 4)}, want: [][]int{{4, 5}}},
		"the rack with the least room":          {cluster: "4444 440", shapes: []Shape{members(2, 4)}, want: [][]int{{4, 5}}},
		"of equal racks, in the fuller block":   {cluster: "44 44|44 00", shapes: []Shape{members(2, 4)}, want: [][]int{{4, 5}}},
		"racks of one name in two blocks":       {cluster: "4|4|40 40", shapes: []Shape{members(2, 4)}, want: [][]int{{2, 4}}},
		"the fewest racks, sparing the largest": {cluster: "4000 4444 4440 4400", shapes: []Shape{members(5, 4)}, want: [][]int{{0, 4, 5, 6, 7}}},
		"a whole rack is not broken needlessly": {cluster: "4444 4440 4440", shapes: []Shape{members(6, 4)}, want: [][]int{{4, 5, 6, 8, 9, 10}}},
		"room is left over in the smaller rack": {cluster: "4440 4444", shapes: []Shape{members(6, 4)}, want: [][]int{{0, 1, 4, 5, 6, 7}}},
		"the smaller GPUs, if as close":         {cluster: "LL 444", shapes: []Shape{members(2, 4)}, want: [][]int{{2, 3}}},
		"the larger GPUs, if closer":            {cluster: "LL 40 40", shapes: []Shape{members(2, 4)}, want: [][]int{{0, 1}}},
		"a leader in its workers' rack":         {cluster: "44 441", shapes: []Shape{members(1, 1), members(2, 4)}, want: [][]int{{4}, {2, 3}}},
		"a launcher beside its workers":         {cluster: "c 44 4", shapes: []Shape{members(1, 0), members(2, 4)}, required: "rack", want: [][]int{{1}, {1, 2}}},
		"a launcher outside the required rack":  {cluster: "44|c", shapes: []Shape{only(members(1, 0), 2), members(2, 4)}, required: "rack", want: [][]int{{2}, {0, 1}}},
		"a choosy member is not crowded out":    {cluster: "44", shapes: []Shape{only(members(1, 1), 0), members(1, 4)}, want: [][]int{{0}, {1}}},
		"a replacement near its neighbour":      {cluster: "04 044", shapes: []Shape{members(1, 4)}, near: []int{2}, want: [][]int{{3}}},
		"or else in another rack of its gang":   {cluster: "00 04 044", shapes: []Shape{members(1, 4)}, near: []int{0, 4}, want: [][]int{{5}}},
		"a limit spreads the members":           {cluster: "44 111", shapes: []Shape{members(3, 1)}, limit: onePerNode, want: [][]int{{2, 3, 4}}},
		"and keeps unlike members apart":        {cluster: "4 42", shapes: []Shape{members(1, 1), members(1, 2)}, limit: onePerNode, want: [][]int{{1}, {2}}},
	} {
		t.Run(name, func(t *testing.T) {
			problem := clusterOf(test.cluster)
			problem.Shapes, problem.Required, problem.Near, problem.Limit = test.shapes, test.required, test.near, test.limit
			plan, _ := Place(problem)
			check(t, test.want, nodesOf(plan))
		})
	}
}

func TestAShortfallNamesTheNearestDomain(t *testing.T) {
	for want, pose := range map[string]func(*Problem){
		"rack=1 takes 3 of shape 0":      func(p *Problem) { p.Required = "rack" },
		"rack=0 takes 2 of shape 0":      func(p *Problem) { p.Required, p.Near = "rack", []int{0} },
		"the cluster takes 5 of shape 1": func(p *Problem) { p.Shapes = []Shape{members(1, 1), members(6, 4)} },
		"the cluster takes 1 of shape 0": func(p *Problem) { p.Limit = func(q Question) int { return 1 - min(1, q.Node) } },
		"the cluster takes 3 of shape 0": func(p *Problem) {
			p.Kept = []Holding{{Node: 0, Picks: picksOf(0, 1)}, {Node: 1, Resources: p.Nodes[1].Free}}
		},
		"together":  func(p *Problem) { p.Shapes = []Shape{members(5, 4), members(1, 1)} },
		"no domain": func(p *Problem) { p.Required = "unused" },
	} {
		problem := clusterOf("440 444")
		problem.Shapes = []Shape{members(4, 4)}
		pose(&problem)
		switch _, short := Place(problem); {
		case short == nil:
			check(t, want, "a plan")
		case short.Domain == nil:
			check(t, want, "no domain")
		case short.Together:
			check(t, want, "together")
		default:
			check(t, want, fmt.Sprintf("%s takes %d of shape %d", short.Domain, short.Room, short.Shape))
		}
	}
}

func randomPicture(random *rand.Rand, most int) string {
	var picture strings.Builder
	for range 1 + random.IntN(most) {
		picture.WriteString([]string{"0", "1", "2", "3", "4", "4"}[random.IntN(6)] + []string{"", "", "", " ", " ", "|"}[random.IntN(6)])
	}
	return picture.String()
}

func roomIn(problem Problem, d *Domain, gpus int) (room int) {
	for _, node := range d.Nodes {
		room += problem.Nodes[node].FreeGPU() / placement.Whole / gpus
	}
	return room
}

func TestAGangGetsTheNarrowestDomainAndTheTightestOfThose(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		picture, count, gpus := randomPicture(random, 24), 1+random.IntN(8), 1+random.IntN(nodeGPUs)
		problem := clusterOf(picture)
		problem.Shapes, problem.Required = []Shape{members(count, gpus)}, []string{"", "block", "rack", Host}[random.IntN(4)]
		var want *Domain
		for _, d := range problem.Topology.domains {
			allowed := slices.ContainsFunc(problem.Topology.Domains(problem.Required), func(scope *Domain) bool { return scope.contains(d) })
			if room := roomIn(problem, d, gpus); allowed && room >= count && (want == nil || d.Depth > want.Depth || d.Depth == want.Depth && room < roomIn(problem, want, gpus)) {
				want = d
			}
		}
		plan, short := Place(problem)
		if (short == nil) != (want != nil) || want != nil && (plan.Domain.Depth != want.Depth || want.Level != Host && roomIn(problem, plan.Domain, gpus) != roomIn(problem, want, gpus)) {
			t.Fatalf("%d of %d GPUs within %q on %q: got %v, want one like %v", count, gpus, problem.Required, picture, plan.Domain, want)
		}
		for _, seat := range slices.Concat(plan.Seats...) {
			for _, pick := range seat.Picks {
				if len(seat.Picks) != gpus || !problem.Nodes[seat.Node].GPUs[pick.GPU].Admits(pick) {
					t.Fatalf("on %q, a member got %v", picture, seat)
				}
			}
			problem.Nodes[seat.Node] = problem.Nodes[seat.Node].With(&placement.Request{}, seat.Picks)
		}
	}
}

func TestLonePodsLeaveWholeDomainsWhole(t *testing.T) {
	problem := clusterOf("44 44|44 40")
	openness := problem.Topology.Openness(problem.Nodes)
	if openness[6] >= openness[4] || openness[4] >= openness[0] || openness[0] != openness[3] {
		t.Errorf("the nodes cost %v", openness)
	}
}

func TestLonePodsGatherInTheFirstDomainInUse(t *testing.T) {
	problem := clusterOf("44 43|10 44")
	openness := problem.Topology.Openness(problem.Nodes)
	check(t, 2, slices.Index(openness, slices.Min(openness)))
}
