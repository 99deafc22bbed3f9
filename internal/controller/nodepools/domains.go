package nodepools

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/placement/gang"
	"github.com/kerf-gpu/kerf/internal/placement/grow"
)

// domainsOf returns the areas in each of which new nodes might meet a gang's required level, or why there is none.
// A request can name a zone and a pool, so for a narrower level the zone is the nearest that can be asked for.
func (s *planning) domainsOf(g *waitingGang) (domains []grow.Area, refusal string) {
	level, zonal := g.required, s.isWithinZone(g.required)
	if level == gang.Host && len(g.placed) > 0 {
		return nil, "it requires one node, and has members on one already"
	}
	key := level
	if zonal {
		key = corev1.LabelTopologyZone
	} else if level == gang.Host {
		key = ""
	}
	byValue, carried, zoned := map[string]grow.Area{}, false, false
	for i, p := range s.usable {
		if !p.carries(level) {
			continue
		}
		carried = true
		// Only a node can show that a pool has no zones at all.
		if zonal && !p.carries(corev1.LabelTopologyZone) && p.Status.Seen == nil {
			continue
		}
		zoned = true
		for zone, n := range p.inZone {
			value := n.Labels[key]
			if zonal && s.problem.Pools[i].ZoneNamed(value) == 0 || len(g.placed) > 0 && value != g.placed[0][key] && (zonal || value != "") {
				continue
			}
			if byValue[value] == nil {
				byValue[value] = make(grow.Area, len(s.usable))
			}
			byValue[value][i] |= 1 << zone
		}
	}
	switch {
	case !carried && level != corev1.LabelTopologyZone:
		return nil, fmt.Sprintf("it requires one %s, and no pool's nodes are known to have that label; if they do, add it to the GPUNodePool's labels", level)
	case !zoned:
		return nil, fmt.Sprintf("it requires one %s, and no pool's zones are known; list them in the GPUNodePool's zones", level)
	case len(byValue) == 0:
		return nil, fmt.Sprintf("it requires one %s, and no pool is known to have nodes where its placed members are", level)
	}
	for _, value := range slices.Sorted(maps.Keys(byValue)) {
		domains = append(domains, byValue[value])
	}
	return domains, ""
}

// isWithinZone goes by the administrator's order. Where that leaves out the zone, all its levels but the region count.
func (s *round) isWithinZone(level string) bool {
	return level == corev1.LabelTopologyZone || level != gang.Host && level != corev1.LabelTopologyRegion &&
		slices.Index(s.TopologyLevels, level) > slices.Index(s.TopologyLevels, corev1.LabelTopologyZone)
}

// carries says that the pool's nodes are known to have a level's label, with whatever values.
func (p *pool) carries(level string) bool {
	return level == "" || level == gang.Host ||
		slices.ContainsFunc(p.inZone, func(n *corev1.Node) bool { return n.Labels[level] != "" }) ||
		slices.ContainsFunc(p.nodes, func(n *node) bool { return n.Labels[level] != "" })
}
