package deploy

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/cli/replica"
	"github.com/kerf-gpu/kerf/internal/cli/size"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// NodeLabel says which of a plan's nodes a Node is, as in NAME-1.
const NodeLabel = "kerf.dev/layout"

// policyPriority beats the default, so that a policy for a whole pool does not hide the layout.
const policyPriority = 100

// cut is the partitions of some GPUs, whichever services run in them. Whole GPUs have none.
type cut struct {
	partitions []v1alpha1.ReadyPartitions
	gpus       int
}

// span is the GPUs from first to last on each of some nodes.
type span struct {
	first, last int
	nodes       []string
}

// isCut is false for a plan of whole GPUs, which cannot get in each other's way.
func isCut(plan *size.Plan) bool {
	return slices.ContainsFunc(plan.Layouts, func(l size.Layout) bool { return l.Whole == "" })
}

// AddPolicies gives the plan's GPUs their layouts, filling one node after another. Whole GPUs get one
// too, or their pods could take a GPU that is about to be cut.
func (o *Output) AddPolicies(plan *size.Plan, options Options) {
	if !isCut(plan) {
		o.note("The plan has only whole GPUs, which need no policy.")
		return
	}
	placed, partitioned, policies := 0, 0, 0
	for _, c := range cutsOf(plan) {
		for _, s := range spansOf(placed, c.gpus, options) {
			policies++
			o.Objects = append(o.Objects, policyOf(fmt.Sprint(options.Name, "-", policies), c, s, plan.Product, options))
		}
		if placed += c.gpus; len(c.partitions) > 0 {
			partitioned = placed
		}
	}
	model, _ := gpu.LookupModel(plan.Board)
	for first := 0; first < placed; first += options.GPUsPerNode {
		taken := min(options.GPUsPerNode, placed-first)
		needs := indexes(0, taken-1)
		if cut := min(taken, partitioned-first); model.GPU().MIG == gpu.MIGFixedMode && cut > 0 {
			needs += ", with MIG on for " + indexes(0, cut-1)
		}
		o.note("kubectl label node NODE %s=%s  # takes its %s %s", NodeLabel, nodeName(first, options), plan.Board, needs)
	}
}

func indexes(first, last int) string {
	if first == last {
		return fmt.Sprint("number ", first)
	}
	return fmt.Sprintf("numbers %d to %d", first, last)
}

func nodeName(gpu int, options Options) string {
	return fmt.Sprint(options.Name, "-", gpu/options.GPUsPerNode+1)
}

// cutsOf puts whole GPUs last.
func cutsOf(plan *size.Plan) (cuts []cut) {
	for _, layout := range plan.Layouts {
		var partitions []v1alpha1.ReadyPartitions
		for _, p := range layout.Partitions {
			i, found := slices.BinarySearchFunc(partitions, p.Profile, func(r v1alpha1.ReadyPartitions, name string) int { return strings.Compare(name, string(r.Profile)) })
			if !found {
				partitions = slices.Insert(partitions, i, v1alpha1.ReadyPartitions{Profile: v1alpha1.ProfileName(p.Profile)})
			}
			partitions[i].Count++
		}
		if i := slices.IndexFunc(cuts, func(c cut) bool { return slices.Equal(c.partitions, partitions) }); i >= 0 {
			cuts[i].gpus += layout.Count
		} else {
			cuts = append(cuts, cut{partitions, layout.Count})
		}
	}
	slices.SortStableFunc(cuts, func(a, b cut) int { return min(1, len(b.partitions)) - min(1, len(a.partitions)) })
	return cuts
}

// spansOf has at most three: the end of a node, whole nodes, and the start of one.
func spansOf(from, count int, options Options) (spans []span) {
	for count > 0 {
		first := from % options.GPUsPerNode
		taken := min(count, options.GPUsPerNode-first)
		if n := len(spans); n == 0 || spans[n-1].first != first || spans[n-1].last != first+taken-1 {
			spans = append(spans, span{first: first, last: first + taken - 1})
		}
		last := &spans[len(spans)-1]
		last.nodes = append(last.nodes, nodeName(from, options))
		from, count = from+taken, count-taken
	}
	return spans
}

func policyOf(name string, c cut, s span, product string, options Options) *v1alpha1.GPUPolicy {
	var numbers []string
	for index := s.first; index <= s.last; index++ {
		numbers = append(numbers, fmt.Sprint(index))
	}
	form := v1alpha1.FormMIG
	if len(c.partitions) == 0 {
		form = v1alpha1.FormWhole
	}
	return &v1alpha1.GPUPolicy{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "GPUPolicy"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{PlanLabel: options.Name}},
		Spec: v1alpha1.GPUPolicySpec{
			NodeSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: NodeLabel, Operator: metav1.LabelSelectorOpIn, Values: s.nodes}}},
			Selectors:    append(replica.BoardSelectors(options.Driver, product), replica.Selector(options.Driver, "index in ["+strings.Join(numbers, ", ")+"]")),
			Priority:     policyPriority,
			GPUSettings:  v1alpha1.GPUSettings{Forms: []v1alpha1.Form{form}, KeepReady: c.partitions, FixedLayout: true},
		},
	}
}
