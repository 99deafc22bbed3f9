package packing

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/placement/gang"
)

var gangSeeds = flag.Uint64("gang-seeds", 6, "number of random histories of gangs")

// randomJob fits the empty cluster. One of a single member is a lone pod.
func randomJob(random *rand.Rand, name string) []testPod {
	size, priority := 1+random.IntN(6), random.Int32N(3)/2
	level := []string{"", gangs.PreferredAnnotation, gangs.RequiredAnnotation}[random.IntN(3)]
	if level == gangs.RequiredAnnotation {
		size = min(size, 3)
	}
	return gangOf(name, size, func(p *testPod) {
		if p.priority, p.wants = priority, []string{"whole", "whole", "2g", "1g"}[random.IntN(4)]; size == 1 {
			p.annotations = nil
		} else if level != "" {
			p.annotations[level] = rack
		}
	})
}

// running lists the pods that have a node, and fails for a job that has started in part or has left its rack.
func (c *cluster) running(jobs map[string][]testPod) (byJob [][]string) {
	c.t.Helper()
	for _, name := range slices.Sorted(maps.Keys(jobs)) {
		nodes, members := strings.Fields(c.nodesOf(name+"-")), jobs[name]
		switch {
		case len(nodes) == 0:
			delete(jobs, name) // It has been preempted.
		case len(nodes) != len(members) || slices.Contains(nodes, "-") && strings.Trim(strings.Join(nodes, ""), "-") != "":
			c.t.Fatalf("job %s of %d has %q", name, len(members), nodes)
		case members[0].annotations[gangs.RequiredAnnotation] != "" && slices.ContainsFunc(nodes, func(node string) bool { return node[0] != nodes[0][0] }):
			c.t.Fatalf("job %s is on %q, and requires one rack", name, nodes)
		case nodes[0] != "-":
			var names []string
			for _, member := range members {
				names = append(names, member.name)
			}
			byJob = append(byJob, names)
		}
	}
	return byJob
}

func TestJobsRunWholeOrNotAtAllAndEachGetsItsTurn(t *testing.T) {
	for seed := range *gangSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				random, jobs := rand.New(rand.NewPCG(seed, 1)), map[string][]testPod{}
				c := newRunningCluster(t, racks("a0 a1 a2 b0 b1 b2"), testPod{name: "unused", gone: true, wants: "1g"}).run()
				for round := range 4 {
					var pods []testPod
					for i := range 3 {
						name := fmt.Sprint("job", round, "x", i)
						jobs[name] = randomJob(random, name)
						pods = append(pods, jobs[name]...)
					}
					random.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
					if c.add(pods...); random.IntN(3) == 0 {
						c.pass(gang.HoldAfter)
					}
					if running := c.running(jobs); len(running) > 0 {
						c.remove(running[random.IntN(len(running))]...)
					}
				}
				for running := c.running(jobs); len(jobs) > 0; running = c.running(jobs) {
					if len(running) == 0 {
						t.Fatalf("none of %v starts in an empty cluster", slices.Sorted(maps.Keys(jobs)))
					}
					c.remove(slices.Concat(running...)...)
				}
			})
		})
	}
}
