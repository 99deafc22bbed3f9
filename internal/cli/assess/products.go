package assess

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/cli/history"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

const (
	gkeLabel = "cloud.google.com/gke-accelerator"
	// unknownProduct is the name of a board that no label names.
	unknownProduct = "unknown board"
)

// acceleratorLabels name a node's board where gpu-feature-discovery does not run.
var acceleratorLabels = []string{gkeLabel, "k8s.amazonaws.com/accelerator", "karpenter.k8s.aws/instance-gpu-name", "eks.amazonaws.com/instance-gpu-name"}

// gkeBoards are the names of Google's that do not say what the catalogue's say.
var gkeBoards = map[string]string{
	"nvidia-tesla-a100": "A100-40GB", "nvidia-h100-mega-80gb": "H100-80GB", "nvidia-h200-141gb": "H200",
	"nvidia-rtx-pro-6000": "RTX-PRO-6000-Blackwell", "nvidia-tesla-v100": "V100", "nvidia-tesla-p100": "P100",
}

// productOf returns NVML's name for the board where that is known, and else the label's.
func productOf(o offer, fallback string) string {
	labels := o.node.Labels
	ofInstance, _ := instanceOf(o.node)
	name := cmp.Or(o.product, gkeBoards[labels[gkeLabel]], ofInstance)
	for _, label := range acceleratorLabels {
		name = cmp.Or(name, labels[label])
	}
	name = cmp.Or(name, fallback)
	if model, known := gpu.LookupModel(name); known {
		return model.GPU().ProductName
	}
	// A label has dashes for spaces.
	return strings.ReplaceAll(name, "-", " ")
}

// Unlabelled names the boards of nodes whose labels do not.
type Unlabelled struct {
	measured map[string]string
	board    string
}

// NewUnlabelled prefers the word of the metrics, which may be nil, to the user's board, which may be empty.
func NewUnlabelled(h *history.History, board string) Unlabelled {
	u := Unlabelled{map[string]string{}, board}
	if h != nil {
		for _, g := range h.GPUs {
			u.measured[g.Node] = g.Board.Product
		}
	}
	return u
}

// CheckBoard refuses a user's board that would tell nothing.
func CheckBoard(name string) error {
	if name == "" || history.NewBoard(name, 0).Model.Name != "" {
		return nil
	}
	var names []string
	for _, model := range gpu.Models() {
		names = append(names, model.Name)
	}
	return fmt.Errorf("%q is no known board; write one of %s", name, strings.Join(names, ", "))
}

// modelOf is the zero Model if the catalogue has no board of that chip and memory.
func modelOf(product string, o offer) gpu.Model {
	if memory := o.number(memoryLabel); memory > 0 && o.profile == "" {
		return history.NewBoard(product, int64(memory)*gpu.MiB).Model
	}
	named := history.NewBoard(product, 0).Model
	// Under "single" the label has a partition's memory, and the profile tells the board's.
	for _, m := range gpu.Models() {
		cut := slices.ContainsFunc(m.GPU().Profiles, func(p gpu.Profile) bool { return p.Name == o.profile })
		if named.Name == "" && cut && history.NewBoard(product, m.GPU().MemoryBytes).Model.Name == m.Name {
			return m
		}
	}
	return named
}

// boardOf returns one board for all the nodes among which pods may move.
func (c *Cluster) boardOf(node *corev1.Node, o offer) *board {
	product := productOf(o, cmp.Or(c.unlabelled.measured[node.Name], c.unlabelled.board))
	key := strings.Join(gpu.ModelWords(product), " ")
	model := modelOf(product, o)
	switch {
	case product == "":
		// Only machines that are alike are taken to have the same board.
		product, key = unknownProduct, fmt.Sprint(node.Labels[corev1.LabelInstanceTypeStable], " ", node.Status.Capacity.Cpu(), " ", node.Status.Capacity.Name(gpuResource, ""))
	case model.Name == "" && o.product == "":
		// A cloud's "a100" is either of two.
		key += " " + node.Labels[corev1.LabelInstanceTypeStable]
	}
	if key += " " + model.Name; c.boards[key] == nil {
		c.boards[key] = newBoard(product, model)
	}
	return c.boards[key]
}
