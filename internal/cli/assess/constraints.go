package assess

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// constraints say which nodes other than its own a pod may go to.
type constraints struct {
	filter *filter
	// confined are the labels that its node must share with its own.
	confined []string
	// It shares no node with a pod that bears a mark that it avoids, nor the reverse.
	bears, avoids []mark
}

// mark names a host port, or a term of anti-affinity between the pods of a node.
type mark string

func (c *constraints) confine(label string) {
	if !slices.Contains(c.confined, label) {
		c.confined = append(c.confined, label)
	}
}

// mayRunOn leaves out what depends on the node's other pods.
func (p *pod) mayRunOn(n *node) bool {
	if n == p.home {
		return true
	}
	if n.closed || p.home.kept != "" || !p.filter.admits(n) {
		return false
	}
	return !slices.ContainsFunc(p.confined, func(label string) bool {
		return label == corev1.LabelHostname || n.Labels[label] != p.home.Labels[label]
	})
}

// filter is a node selector, a required node affinity and tolerations. Pods with the same share one.
type filter struct {
	affinity    nodeaffinity.RequiredNodeAffinity
	tolerations []corev1.Toleration
	// verdicts are by the node's index.
	verdicts []verdict
}

type verdict uint8

const (
	unjudged verdict = iota
	admitted
	refused
)

func (f *filter) admits(n *node) bool {
	if n.index >= len(f.verdicts) {
		f.verdicts = append(f.verdicts, make([]verdict, n.index+1-len(f.verdicts))...)
	}
	if f.verdicts[n.index] == unjudged {
		f.verdicts[n.index] = refused
		matches, _ := f.affinity.Match(n.Node) // A broken term matches nothing, as for the scheduler.
		forbids := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
		if _, tainted := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), n.Spec.Taints, f.tolerations, forbids, true); matches && !tainted {
			f.verdicts[n.index] = admitted
		}
	}
	return f.verdicts[n.index] == admitted
}

// rules gather the constraints of all pods.
type rules struct {
	filters map[string]*filter
	terms   map[mark]*term
}

func newRules() rules { return rules{map[string]*filter{}, map[mark]*term{}} }

func (r rules) add(p *pod, object *corev1.Pod) {
	spec := &object.Spec
	r.addTerms(p, object)
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, port := range container.Ports {
			if port.HostPort > 0 {
				// Two addresses of a node count as one.
				m := mark(fmt.Sprint(cmp.Or(port.Protocol, corev1.ProtocolTCP), port.HostPort))
				p.bears, p.avoids = append(p.bears, m), append(p.avoids, m)
			}
		}
	}
	if p.home.board == nil || belongsToNode(object) {
		return
	}
	var affinity *corev1.NodeAffinity
	if spec.Affinity != nil {
		affinity = spec.Affinity.NodeAffinity
	}
	key := (&corev1.PodSpec{NodeSelector: spec.NodeSelector, Tolerations: spec.Tolerations, Affinity: &corev1.Affinity{NodeAffinity: affinity}}).String()
	if r.filters[key] == nil {
		r.filters[key] = &filter{affinity: nodeaffinity.GetRequiredNodeAffinity(object), tolerations: spec.Tolerations}
	}
	p.filter = r.filters[key]
	// Its images may be for one platform only.
	p.confine(corev1.LabelArchStable)
	p.confine(corev1.LabelOSStable)
	if slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil }) {
		p.confine(corev1.LabelTopologyZone)
	}
	for _, spread := range spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable == corev1.DoNotSchedule {
			p.confine(spread.TopologyKey)
		}
	}
}
