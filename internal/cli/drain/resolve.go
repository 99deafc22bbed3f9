package drain

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/leaving"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// pciAddress matches as the kernel, nvidia-smi and lspci write one.
var pciAddress = regexp.MustCompile(`^(?:(?:0000)?([0-9a-f]{4}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])$`)

// target is a GPU that can be named.
type target struct {
	leaving.GPU
	node string
	// index is empty for one that the plugin cannot describe, or that is gone.
	index string
	// drains are those that keep it out.
	drains leaving.Drains
	// caveat says what else keeps it from claims.
	caveat string
}

func (t target) String() string {
	if t.index == "" {
		return fmt.Sprintf("%s of %s", t.Name, t.node)
	}
	return fmt.Sprintf("GPU %s of %s (%s)", t.index, t.node, t.UUID)
}

func (t target) isCalled(word string) bool {
	if match := pciAddress.FindStringSubmatch(strings.ToLower(word)); match != nil {
		word = nameAt(cmp.Or(match[1], "0000") + ":" + match[2])
	}
	return word != "" && (word == t.index || word == t.Name || strings.EqualFold(word, t.UUID))
}

func nameAt(address string) string { return (&gpu.GPU{PCIBusID: address}).Name() }

func indexOf(g v1alpha1.GPUStatus) string {
	return strconv.FormatInt(ptr.Deref(g.Attributes["index"].IntValue, 0), 10)
}

// Choices are a node's GPUs, for a shell's completion.
func Choices(report *v1alpha1.GPUNode) (choices []string) {
	for _, g := range report.Status.GPUs {
		choices = append(choices, fmt.Sprintf("%s\t%s %s", indexOf(g), ptr.Deref(g.Attributes["productName"].StringValue, ""), g.UUID))
	}
	return choices
}

// resolve finds the GPU that each word names.
func resolve(node *corev1.Node, report *v1alpha1.GPUNode, words []string) (chosen []target, err error) {
	known := targetsOf(node, report)
	for _, word := range words {
		i := slices.IndexFunc(known, func(t target) bool { return t.isCalled(word) })
		if i < 0 {
			var names []string
			for _, t := range known {
				if name := cmp.Or(t.index, t.Name); t.index != "" || !slices.ContainsFunc(known, func(o target) bool { return o.index != "" && o.Name == t.Name }) {
					names = append(names, name)
				}
			}
			return nil, NoMatchError{fmt.Errorf("node %s has no GPU %q; give an index, a UUID or a PCI address. It has: %s", node.Name, word, cmp.Or(strings.Join(slices.Compact(names), ", "), "none"))}
		}
		if !slices.ContainsFunc(chosen, func(t target) bool { return t.GPU == known[i].GPU }) {
			chosen = append(chosen, known[i])
		}
	}
	return chosen, nil
}

// targetsOf lists the GPUs that the plugin describes, then the drained ones that are gone,
// then those that it sees only on the bus.
func targetsOf(node *corev1.Node, report *v1alpha1.GPUNode) (known []target) {
	drains := leaving.DrainsOf(node)
	var present []string
	for _, g := range report.Status.GPUs {
		present = append(present, g.UUID)
		known = append(known, target{GPU: leaving.GPU{UUID: g.UUID, Name: g.Name}, index: indexOf(g), caveat: caveatOf(g, report.Spec.GPUs)})
	}
	for _, drained := range drains {
		if !slices.Contains(present, drained.UUID) {
			known = append(known, target{GPU: drained})
		}
	}
	for _, notice := range report.Status.Notices {
		var address string
		if _, err := fmt.Sscanf(notice.Message, "the GPU at %s is", &address); err == nil {
			known = append(known, target{GPU: leaving.GPU{Name: nameAt(address)}})
		}
	}
	for i := range known {
		known[i].node, known[i].drains = node.Name, drains.On(known[i].GPU, present)
	}
	return known
}

func caveatOf(g v1alpha1.GPUStatus, plans []v1alpha1.GPUPlan) string {
	if i := slices.IndexFunc(plans, func(p v1alpha1.GPUPlan) bool { return p.UUID == g.UUID && p.Withheld }); i >= 0 {
		return ", but the GPUPolicy " + plans[i].Policy + " withholds it"
	}
	if len(g.Problems) > 0 {
		return ", but it has a problem: " + g.Problems[0]
	}
	return ""
}
