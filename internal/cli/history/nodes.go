package history

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/internal/cli/prom"
)

const podsPerQuery = 100

// exporter is one dcgm-exporter, and so one node. Its host may be the node's name, its pod's, or missing.
type exporter struct{ host, instance string }

// sighting is what dcgm-exporter's series say of where a GPU is.
type sighting struct {
	uuid string
	// index is the GPU's number on its node.
	index       int
	partitioned bool
	// exporters are those that showed it last, and pods the names that their own pods may have.
	exporters []exporter
	pods      []string
}

// home is where a pod that exists runs.
type home struct {
	node    string
	created time.Time
}

// nodeOfUse is empty unless the use is that of a pod that exists, and not of an earlier one with its name.
func (l *Live) nodeOfUse(pod Object, u Use, end time.Time) string {
	at := l.homes[pod]
	if generatedName.MatchString(pod.Name) || u.Last.After(at.created.Add(staleness)) || u.Last.After(at.created) && (u.First.After(at.created) || !u.Last.Before(end)) {
		return at.node
	}
	return ""
}

// exporterHomes returns, by name, the nodes of the pods that may be exporters.
func (h *History) exporterHomes(ctx context.Context, client *prom.Client, sightings []sighting, live *Live) (map[string]string, error) {
	names, homes := sets.New[string](), map[string]string{}
	for _, s := range sightings {
		if !slices.ContainsFunc(s.exporters, func(e exporter) bool { return live.Has(Object{Kind: "Node", Name: e.host}) }) {
			names.Insert(s.pods...)
		}
	}
	for pod, at := range live.homes {
		if names.Has(pod.Name) {
			homes[pod.Name] = at.node
		}
	}
	for some := range slices.Chunk(sets.List(names.Difference(sets.KeySet(homes)).Delete("")), podsPerQuery) {
		if err := client.EachDay(ctx, h.Start, h.End, func(span string) string {
			return fmt.Sprintf("group by (pod,%s) (last_over_time(%s%s))", withExported("node"), client.Selector("kube_pod_info", prom.OneOf("pod", some)), span)
		}, func(labels model.Metric) {
			homes[string(labels["pod"])] = cmp.Or(prom.Label(labels, "node"), homes[string(labels["pod"])])
		}); err != nil {
			return nil, err
		}
	}
	return homes, nil
}

// place gives all of an exporter's GPUs and uses the node of any of its pods, or of its own.
// It returns the number of GPUs of each node on which all were seen.
func (h *History) place(uses map[Object][]Use, sightings []sighting, homes map[string]string, live *Live) map[string]int64 {
	gpus := map[string]*GPU{}
	for i := range h.GPUs {
		gpus[h.GPUs[i].UUID] = &h.GPUs[i]
	}
	votes := map[exporter]sets.Set[string]{}
	vote := func(e exporter, node string) {
		if node != "" && e != (exporter{}) {
			votes[e] = votes[e].Union(sets.New(node))
		}
	}
	// held are the nodes of the GPUs that a pod still has, or that Kerf reports.
	held := map[string]string{}
	for _, pod := range slices.SortedFunc(maps.Keys(uses), Object.Compare) {
		for _, u := range uses[pod] {
			if node := live.nodeOfUse(pod, u, gpus[u.UUID].Last); node != "" && u.source == FromDCGM {
				if vote(u.exporter, node); !u.Last.Before(gpus[u.UUID].Last) {
					held[u.UUID] = node
				}
			}
		}
	}
	for _, s := range sightings {
		held[s.uuid] = cmp.Or(gpus[s.uuid].kerfsNode, held[s.uuid])
		for _, e := range s.exporters {
			vote(e, held[s.uuid])
			for _, pod := range s.pods {
				vote(e, homes[pod])
			}
		}
	}
	// One address in front of several exporters has pods on several nodes, and tells nothing.
	nodeOf := func(e exporter) string {
		if len(votes[e]) == 1 {
			return sets.List(votes[e])[0]
		}
		return ""
	}
	indexes, uncounted := map[string][]int{}, sets.New[string]()
	for _, s := range sightings {
		g, tied := gpus[s.uuid], ""
		for _, e := range s.exporters {
			tied = cmp.Or(tied, nodeOf(e))
		}
		named := slices.ContainsFunc(s.exporters, func(e exporter) bool { return e.host == held[s.uuid] })
		g.Node, g.partitioned = cmp.Or(held[s.uuid], tied, g.Node), s.partitioned
		if indexes[g.Node] = append(indexes[g.Node], s.index); held[s.uuid] != "" && tied == "" && !named {
			uncounted.Insert(g.Node)
		}
	}
	for pod, some := range uses {
		for i, u := range some {
			if u.source == FromDCGM && !live.Has(Object{Kind: "Node", Name: u.Node}) {
				some[i].Node = cmp.Or(live.nodeOfUse(pod, u, gpus[u.UUID].Last), nodeOf(u.exporter), gpus[u.UUID].Node)
			}
		}
	}
	counts := map[string]int64{}
	for node, seen := range indexes {
		if !uncounted.Has(node) && slices.Max(seen) < len(seen) {
			counts[node] = int64(len(seen))
		}
	}
	slices.SortFunc(h.GPUs, func(a, b GPU) int { return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.UUID, b.UUID)) })
	return counts
}
