package explain

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/sharing"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// The labels and their values are those of docs/gpu-feature-discovery and
// internal/lm in NVIDIA's k8s-device-plugin.
var (
	discoveryLabel = regexp.MustCompile(`^nvidia\.com/(gpu|cuda|gfd|mig|mps)[.-]`)
	notInLabel     = regexp.MustCompile(`[^\w. -]`)
)

// counterpart is the attribute or capacity that says what a label does.
type counterpart struct {
	table, name string
	// label turns its value into the label's.
	label func(string) string
}

func counterpartOf(label string) (counterpart, bool) {
	dashed := func(value string) string {
		return strings.Join(strings.Fields(notInLabel.ReplaceAllString(value, "")), "-")
	}
	part := func(name string, from, to int) counterpart {
		return counterpart{attributes, name, func(version string) string {
			parts := append(strings.Split(version, "."), "", "")
			// NVIDIA writes 550.163.01 for the version 550.163.1.
			if name == "driverVersion" && len(parts[2]) == 1 {
				parts[2] = "0" + parts[2]
			}
			return strings.Join(parts[from:to], ".")
		}}
	}
	c, known := map[string]counterpart{
		"gpu.product":                  {attributes, "productName", dashed},
		"gpu.family":                   {attributes, "architecture", func(value string) string { return strings.ToLower(dashed(value)) }},
		"gpu.memory":                   {capacity, "memory", mebibytes},
		"gpu.compute.major":            part("cudaComputeCapability", 0, 1),
		"gpu.compute.minor":            part("cudaComputeCapability", 1, 2),
		"cuda.driver.major":            part("driverVersion", 0, 1),
		"cuda.driver.minor":            part("driverVersion", 1, 2),
		"cuda.driver.rev":              part("driverVersion", 2, 3),
		"cuda.driver-version.major":    part("driverVersion", 0, 1),
		"cuda.driver-version.minor":    part("driverVersion", 1, 2),
		"cuda.driver-version.revision": part("driverVersion", 2, 3),
		"cuda.driver-version.full":     part("driverVersion", 0, 3),
		"cuda.runtime.major":           part("cudaDriverVersion", 0, 1),
		"cuda.runtime.minor":           part("cudaDriverVersion", 1, 2),
		"cuda.runtime-version.major":   part("cudaDriverVersion", 0, 1),
		"cuda.runtime-version.minor":   part("cudaDriverVersion", 1, 2),
		"cuda.runtime-version.full":    part("cudaDriverVersion", 0, 2),
		"mig.capable":                  {attributes, "migSupport", func(value string) string { return strconv.FormatBool(value != "Unsupported") }},
	}[strings.TrimPrefix(label, "nvidia.com/")]
	return c, known
}

func mebibytes(amount string) string {
	q, _ := resource.ParseQuantity(amount) // It was printed from a quantity.
	return strconv.FormatInt(q.Value()>>20, 10)
}

// unsetLabels takes from a pod its demands for labels of GPU Feature Discovery that no node has.
// With several terms of node affinity, which are alternatives, no one selector is exact.
func (w *World) unsetLabels(spec *corev1.PodSpec) (taken []corev1.NodeSelectorRequirement, removals []Change, exact bool) {
	unset := func(label string) bool {
		return discoveryLabel.MatchString(label) && !slices.ContainsFunc(w.nodes, func(n *node) bool { return metav1.HasLabel(n.ObjectMeta, label) })
	}
	for _, label := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		if unset(label) {
			taken = append(taken, corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpIn, Values: []string{spec.NodeSelector[label]}})
			removals = append(removals, Change{Field: fmt.Sprintf("nodeSelector[%q]", label)})
			delete(spec.NodeSelector, label)
		}
	}
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil || spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return taken, removals, true
	}
	terms, exact := spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms, true
	for i := range terms {
		terms[i].MatchExpressions = slices.DeleteFunc(terms[i].MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
			if !unset(r.Key) || r.Operator == corev1.NodeSelectorOpDoesNotExist {
				return false
			}
			taken, exact = append(taken, r), len(terms) == 1
			removals = append(removals, Change{Field: "the node affinity's requirement on " + r.Key})
			return true
		})
	}
	if len(terms) == 1 && len(terms[0].MatchExpressions)+len(terms[0].MatchFields) == 0 {
		spec.Affinity.NodeAffinity = nil
	}
	return taken, removals, exact
}

// replaceDiscoveryLabels offers a selector in place of labels that nothing sets.
// It says whether one of those tells which GPU the pod is meant for.
func (v *advisor) replaceDiscoveryLabels() (choosy bool) {
	if v.pod == nil || !v.labelled {
		return false
	}
	spec := v.pod.Spec.DeepCopy()
	taken, edits, exact := v.unsetLabels(spec)
	var clauses []string
	for _, requirement := range taken {
		slip := fmt.Sprintf("No node has the label %s. NVIDIA's GPU Feature Discovery or GPU Operator sets it, and Kerf does not.", requirement.Key)
		if c, known := counterpartOf(requirement.Key); known {
			clause, labels := v.clauseFor(requirement, c)
			if choosy = true; clause == "" {
				exact, slip = false, slip+fmt.Sprintf(" No GPU would match either: on these it would be %s.", listed(labels, mostValues))
			} else {
				clauses, slip = append(clauses, clause), slip+" A claim selects the same by "+clause+"."
			}
		}
		if !slices.Contains(v.Slips, slip) {
			v.Slips = append(v.Slips, slip)
		}
	}
	if len(taken) == 0 || !exact {
		return choosy
	}
	rules := v.rulesOf(spec)
	for _, c := range v.held {
		rules = append(rules, pinnedBy(c))
	}
	nodes := slices.DeleteFunc(admitted(rules, v.World.nodes), func(n *node) bool { return v.shortOf(n, v.resourcesOf(v.pod), nil) != "" })
	summary, cs := "Drop the labels that no node has", v.repaired
	if choosy {
		var more []Change
		cs, more = v.selecting(strings.Join(clauses, " && "))
		summary, edits = "Select the GPU in a claim, and not by the node's labels", append(edits, more...)
	}
	if o := v.judge(v.ctx, cs, nodes, v.room); o.verdict == Fits && (!choosy || len(cs) > 0) {
		v.Fixes = append(v.Fixes, Fix{Summary: summary, Node: o.node.Name, Changes: append(changes(v.claims, v.repaired), edits...), Move: []Holding{}})
	}
	return choosy
}

// clauseFor selects the GPUs whose label would meet a requirement. It also lists all their labels.
func (w *World) clauseFor(requirement corev1.NodeSelectorRequirement, c counterpart) (clause string, labels []string) {
	k, pool := key{c.table, w.Driver, c.name}, w.everythingOn(w.nodes)
	if c.table == capacity {
		pool, _, _ = w.filter(pool, fmt.Sprintf("%s == %q", key{attributes, w.Driver, "type"}, gpu.Whole))
	}
	selector := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{requirement}}}}
	var tests []string
	for _, value := range w.valuesOf(pool, k) {
		labels = append(labels, c.label(value))
		labelled := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{requirement.Key: c.label(value)}}}
		if matches, _ := scheduling.MatchNodeSelectorTerms(labelled, selector); !matches { // A bad term matches nothing.
			continue
		}
		if t := w.vocabulary[k]; t == stringType {
			tests = append(tests, fmt.Sprintf("%s == %s", k, t.literal(value)))
		} else {
			tests = append(tests, fmt.Sprintf("%s.compareTo(%s) == 0", k, t.literal(value)))
		}
	}
	if clause = strings.Join(tests, " || "); len(tests) > 1 {
		clause = "(" + clause + ")"
	}
	return clause, slices.Compact(labels)
}

// selecting adds a selector to each request for GPUs. An extended resource can have none, and becomes a template.
func (v *advisor) selecting(expression string) (cs claims, edits []Change) {
	cs = slices.Clone(v.repaired)
	for s, a := range v.repaired.asks() {
		if v.isForeign(a) {
			continue
		}
		if c := cs[s.claim]; c.extended {
			name := "gpu"
			if len(cs) > 1 {
				name = fmt.Sprint("gpu-", s.claim+1)
			}
			template := v.pod.Name + "-" + name
			edits = append(edits,
				Change{Field: fmt.Sprintf("resources.limits[%q]", c.name)},
				Change{Field: "resources.claims", Value: fmt.Sprintf("[{name: %s}]", name)},
				Change{Field: "resourceClaims", Value: fmt.Sprintf("[{name: %s, resourceClaimTemplateName: %s}]", name, template)},
				Change{Field: "and create", Value: fmt.Sprintf("{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: %s}, spec: {spec: {devices: "+
					"{requests: [{name: gpu, exactly: {deviceClassName: %s, count: %d, selectors: [{cel: {expression: '%s'}}]}}]}}}}", template, a.DeviceClassName, a.Count, expression)})
			cs[s.claim].extended = false
		} else {
			written := slices.DeleteFunc(expressionsOf(a.Selectors), func(e string) bool { return sharing.Added(v.Driver, e) })
			edits = append(edits, Change{Claim: c.name, Request: cs.nameAt(s), Field: fmt.Sprintf("selectors[%d].cel.expression", len(written)), Value: expression})
		}
		a.Selectors = append(slices.Clip(a.Selectors), fleet.Selectors(expression)...)
		cs = cs.with(s, a)
	}
	return cs, edits
}
