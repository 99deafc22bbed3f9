package advice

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

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/cli/explain/celexpr"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/sharing"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// The labels and their values are those of docs/gpu-feature-discovery and
// internal/lm in NVIDIA's k8s-device-plugin.
var (
	discoveryLabel = regexp.MustCompile(`^nvidia\.com/(gpu|cuda|gfd|mig|mps)[.-]`)
	notInLabel     = regexp.MustCompile(`[^\w. -]`)
)

// counterpart is the attribute or capacity that says what a label does.
type counterpart struct {
	field, name string
	// label turns its value into the label's.
	label func(string) string
}

func counterpartOf(label string) (counterpart, bool) {
	dashed := func(value string) string {
		return strings.Join(strings.Fields(notInLabel.ReplaceAllString(value, "")), "-")
	}
	part := func(name string, from, to int) counterpart {
		return counterpart{celexpr.Attributes, name, func(version string) string {
			parts := append(strings.Split(version, "."), "", "")
			// NVIDIA writes 550.163.01 for the version 550.163.1.
			if name == "driverVersion" && len(parts[2]) == 1 {
				parts[2] = "0" + parts[2]
			}
			return strings.Join(parts[from:to], ".")
		}}
	}
	c, known := map[string]counterpart{
		"gpu.product":                  {celexpr.Attributes, "productName", dashed},
		"gpu.family":                   {celexpr.Attributes, "architecture", func(value string) string { return strings.ToLower(dashed(value)) }},
		"gpu.memory":                   {celexpr.Capacity, "memory", mebibytes},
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
		"mig.capable":                  {celexpr.Attributes, "migSupport", func(value string) string { return strconv.FormatBool(value != "Unsupported") }},
	}[strings.TrimPrefix(label, "nvidia.com/")]
	return c, known
}

func mebibytes(amount string) string {
	q, _ := resource.ParseQuantity(amount) // It was printed from a quantity.
	return strconv.FormatInt(q.Value()>>20, 10)
}

// unsetLabels takes from a pod its demands for labels of GPU Feature Discovery that no node has.
// With several terms of node affinity, which are alternatives, no one selector is exact.
func (ad *advisor) unsetLabels(spec *corev1.PodSpec) (taken []corev1.NodeSelectorRequirement, removals []explain.Change, exact bool) {
	unset := func(label string) bool {
		return discoveryLabel.MatchString(label) && !slices.ContainsFunc(ad.AllNodes, func(n *explain.Node) bool { return metav1.HasLabel(n.ObjectMeta, label) })
	}
	for _, label := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		if unset(label) {
			taken = append(taken, corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpIn, Values: []string{spec.NodeSelector[label]}})
			removals = append(removals, explain.Change{Field: fmt.Sprintf("nodeSelector[%q]", label)})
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
			removals = append(removals, explain.Change{Field: "the node affinity's requirement on " + r.Key})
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
func (fs *fixSearch) replaceDiscoveryLabels() (choosesGPU bool) {
	if fs.Pod == nil || !fs.NodesKnown {
		return false
	}
	spec := fs.Pod.Spec.DeepCopy()
	taken, edits, exact := fs.unsetLabels(spec)
	var clauses []string
	for _, requirement := range taken {
		text := fmt.Sprintf("No node has the label %s. NVIDIA's GPU Feature Discovery or GPU Operator sets it, and Kerf does not.", requirement.Key)
		if c, known := counterpartOf(requirement.Key); known {
			clause, labels := fs.clauseFor(requirement, c)
			if choosesGPU = true; clause == "" {
				exact, text = false, text+fmt.Sprintf(" No GPU would match either: on these it would be %s.", plural.FirstFew(labels, mostValues))
			} else {
				clauses, text = append(clauses, clause), text+" A claim selects the same by "+clause+"."
			}
		}
		fs.addMistakes(text)
	}
	if len(taken) == 0 || !exact {
		return choosesGPU
	}
	summary, cs := "Drop the labels that no node has", fs.repaired
	if choosesGPU {
		var more []explain.Change
		cs, more = fs.withAddedSelector(strings.Join(clauses, " && "))
		summary, edits = "Select the GPU in a claim, and not by the node's labels", append(edits, more...)
	}
	if fit := fs.CheckFit(fs.ctx, cs, fs.EligibleWith(fs.Demand, spec), fs.usage); fit.Verdict == explain.Fits && (!choosesGPU || len(cs) > 0) {
		fs.Fixes = append(fs.Fixes, explain.Fix{Summary: summary, Node: fit.Node.Name, Changes: append(changes(fs.Pending, fs.repaired), edits...), Move: []explain.Holding{}})
	}
	return choosesGPU
}

// clauseFor selects the GPUs whose label would meet a requirement. It also lists all their labels.
func (ad *advisor) clauseFor(requirement corev1.NodeSelectorRequirement, c counterpart) (clause string, labels []string) {
	k, pool := celexpr.Key{Field: c.field, Domain: ad.Driver, Name: c.name}, ad.AllDevices()
	if c.field == celexpr.Capacity {
		pool, _, _ = ad.Filter(pool, fmt.Sprintf("%s == %q", ad.AttributeKey("type"), gpu.Whole))
	}
	selector := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{requirement}}}}
	var tests []string
	for _, value := range ad.ValuesOf(pool, k) {
		labels = append(labels, c.label(value))
		labelled := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{requirement.Key: c.label(value)}}}
		if matches, _ := scheduling.MatchNodeSelectorTerms(labelled, selector); !matches { // A bad term matches nothing.
			continue
		}
		if t := ad.KeyTypes[k]; t == celexpr.StringType {
			tests = append(tests, fmt.Sprintf("%s == %s", k, t.Literal(value)))
		} else {
			tests = append(tests, fmt.Sprintf("%s.compareTo(%s) == 0", k, t.Literal(value)))
		}
	}
	if clause = strings.Join(tests, " || "); len(tests) > 1 {
		clause = "(" + clause + ")"
	}
	return clause, slices.Compact(labels)
}

// withAddedSelector adds a selector to each request for GPUs. An extended resource can have none, and becomes a template.
func (fs *fixSearch) withAddedSelector(expression string) (cs explain.Claims, edits []explain.Change) {
	cs = slices.Clone(fs.repaired)
	for at, req := range fs.repaired.All() {
		if fs.IsForOtherDriver(req) {
			continue
		}
		if c := cs[at.Claim]; c.Extended {
			name := "gpu"
			if len(cs) > 1 {
				name = fmt.Sprint("gpu-", at.Claim+1)
			}
			template := fs.Pod.Name + "-" + name
			edits = append(edits,
				explain.Change{Field: fmt.Sprintf("resources.limits[%q]", c.Name)},
				explain.Change{Field: "resources.claims", Value: fmt.Sprintf("[{name: %s}]", name)},
				explain.Change{Field: "resourceClaims", Value: fmt.Sprintf("[{name: %s, resourceClaimTemplateName: %s}]", name, template)},
				explain.Change{Field: "and create", Value: fmt.Sprintf("{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: %s}, spec: {spec: {devices: "+
					"{requests: [{name: gpu, exactly: {deviceClassName: %s, count: %d, selectors: [{cel: {expression: '%s'}}]}}]}}}}", template, req.DeviceClassName, req.Count, expression)})
			cs[at.Claim].Extended = false
		} else {
			written := slices.DeleteFunc(explain.ExpressionsOf(req.Selectors), func(e string) bool { return sharing.Added(fs.Driver, e) })
			edits = append(edits, explain.Change{Claim: c.Name, Request: cs.NameAt(at), Field: fmt.Sprintf("selectors[%d].cel.expression", len(written)), Value: expression})
		}
		req.Selectors = append(slices.Clip(req.Selectors), fleet.Selectors(expression)...)
		cs = cs.With(at, req)
	}
	return cs, edits
}
