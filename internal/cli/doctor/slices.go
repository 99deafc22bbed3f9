package doctor

import (
	"fmt"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/fleet/poolstate"
	"github.com/kerf-gpu/kerf/internal/plural"
)

func checkSlices(c *cluster, check *Check) string {
	if !check.couldRead(c.slices.err) {
		return ""
	}
	byNode := map[string][]slice{}
	for _, s := range c.slices.value {
		byNode[s.node] = append(byNode[s.node], s)
	}
	exists, hosts := map[string]bool{}, map[string]host{}
	for _, node := range c.nodes.value {
		exists[node.Name] = true
	}
	for _, h := range c.hosts {
		hosts[h.name] = h
		if byNode[h.name] == nil && pluginRuns(h.pod) && h.report != nil && !h.hasKnownCause() && c.otherDriver() == "" {
			check.add(Finding{
				Severity: Problem, Reason: "SlicesMissing", Seen: "a plugin runs, but its node has no slices",
				Remedy: "if it has not just started, read its log", Command: c.onPlugin(h, "logs -c plugin"),
			}, Node{Name: h.name})
		}
	}
	knowsNodes, knowsPods := check.couldRead(c.nodes.err), c.notInstalled() != nil || check.couldRead(c.pods.err)
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		own, h := byNode[node], hosts[node]
		remove := fmt.Sprintf("kubectl delete resourceslices --field-selector %s=%s,%s=%s", resourceapi.ResourceSliceSelectorDriver, c.driver, resourceapi.ResourceSliceSelectorNodeName, node)
		switch foreign := !slices.ContainsFunc(own, func(s slice) bool { return !s.foreign }); {
		case node == "":
			check.add(Finding{Severity: Warning, Reason: "SlicesOfNoNode", Seen: "slices under the driver's name belong to no one node, so no plugin wrote them", Remedy: "delete them, unless they are meant", Command: remove})
		case knowsNodes && !exists[node]:
			check.add(Finding{Severity: Problem, Reason: "SlicesOfGoneNode", Seen: "slices offer the GPUs of a node that is gone", Remedy: "delete them", Command: remove}, Node{Name: node})
		case knowsPods && foreign && h.pod == nil:
			check.add(Finding{Severity: Note, Reason: "SlicesOfOtherDriver", Seen: "another program publishes under the driver's name, on a node without Kerf", Remedy: "none while you migrate; otherwise remove that program"}, Node{Name: node})
		case knowsPods && (!pluginRuns(h.pod) || h.node != nil && !podstate.NodeReady(h.node)):
			check.add(Finding{
				Severity: Problem, Reason: "SlicesWithoutPlugin", Seen: "slices offer GPUs that no running plugin can prepare",
				Remedy: "get the plugin running, or delete them: it publishes again when it starts", Command: remove,
			}, Node{Name: node})
		default:
			c.judgePools(check, h, node, own)
		}
	}
	return fmt.Sprintf("%s of %s, complete and current", plural.Count(len(c.slices.value), "slice"), plural.Count(len(byNode), "node"))
}

func (c *cluster) judgePools(check *Check, h host, node string, own []slice) {
	pools, old := map[string]poolstate.Count{}, 0
	for _, s := range own {
		count := pools[s.pool.Name]
		count.Add(s.pool)
		pools[s.pool.Name] = count
	}
	const remedy = "this passes within a minute while a plugin publishes; if it lasts, restart the plugin, which disturbs no pod"
	restart := c.onPlugin(h, "delete pod")
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		count := pools[name]
		old += int(count.Outdated)
		if !count.Complete() {
			check.add(Finding{Severity: Problem, Reason: "PoolIncomplete", Seen: "a pool is incomplete, so the scheduler allocates nothing from it", Remedy: remedy, Command: restart},
				Node{node, fmt.Sprintf("%d of %d slices", count.Current, count.Newest.ResourceSliceCount)})
		}
	}
	if old > 0 {
		check.add(Finding{Severity: Warning, Reason: "OldGeneration", Seen: "slices of a pool's earlier generation remain", Remedy: remedy, Command: restart}, Node{node, plural.Count(old, "slice")})
	}
}
