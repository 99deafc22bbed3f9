// Package replay does the work of kerf replay: it runs a list of pods on a list of
// nodes, through Kerf's placement or a policy to compare it with, and measures the packing.
package replay

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kerf-gpu/kerf/internal/cli/table"
	"github.com/kerf-gpu/kerf/internal/placement"
)

const (
	maxNodes = 20_000
	// maxPods bounds the pods of a list, and those that arrive in one seed.
	maxPods   = 1_000_000
	maxModels = 100
	// MaxNodeGPUs is the most GPUs that a node may have.
	MaxNodeGPUs = 32
	// MaxAmount keeps sums of CPU and memory far from overflow.
	MaxAmount = 1e9
)

// Trace is a cluster, and the pods to run on it.
type Trace struct {
	// Warnings tell of input that is valid but probably a mistake.
	Warnings []string

	nodes []node
	pods  []pod
	// models and shapes are the different ones, in order of appearance.
	models []string
	shapes []shape
}

type node struct {
	name string
	placement.Resources
	gpus, model int
}

type pod struct {
	name  string
	shape int
}

// shape is all that a pod asks for.
type shape struct {
	placement.Resources
	devices int
	want
}

// want describes each device of a pod.
type want struct {
	// size is in thousandths of a GPU.
	size    int
	profile string
	// models has "|" between the allowed ones, and is empty if any will do.
	models string
}

// demand is in thousandths of a GPU.
func (s shape) demand() int { return s.devices * s.size }

func (w want) allows(model string) bool {
	return w.models == "" || slices.Contains(strings.Split(w.models, "|"), model)
}

// Read reads the two files of a trace.
func Read(nodesPath, podsPath string) (*Trace, error) {
	t := &Trace{}
	if err := t.readNodes(nodesPath); err != nil {
		return nil, err
	}
	if err := t.readPods(podsPath); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Trace) readNodes(path string) error {
	format := table.Format{Required: []string{"sn", "cpu_milli", "memory_mib", "gpu", "model"}, MaxRows: maxNodes}
	lines := map[string]int{}
	err := table.Read(path, format, func(row *table.Row) error {
		n := node{name: row.Text("sn"), Resources: readResources(row), gpus: int(row.Int("gpu", 0, MaxNodeGPUs))}
		if line, taken := lines[n.name]; taken && n.name != "" {
			row.Reject("sn", "line %d has that name too; give each node its own", line)
		}
		lines[n.name] = row.Line
		model := table.Key(row.Text("model"))
		if !slices.Contains(t.models, model) {
			t.models = append(t.models, model)
		}
		if n.model = slices.Index(t.models, model); n.model >= maxModels {
			row.Reject("model", "the limit is %d different models; give like GPUs one name", maxModels)
		}
		t.nodes = append(t.nodes, n)
		return nil
	})
	if err == nil && t.capacity() == 0 {
		return fmt.Errorf("%s: no node has a GPU; give their number in the column gpu", path)
	}
	return err
}

func (t *Trace) readPods(path string) error {
	format := table.Format{
		Required: []string{"name", "cpu_milli", "memory_mib", "num_gpu"},
		Optional: []string{"gpu_milli", "gpu_spec", "profile", "count"},
		MaxRows:  maxPods,
	}
	index, warned := map[shape]int{}, map[string]bool{}
	err := table.Read(path, format, func(row *table.Row) error {
		s := t.readShape(row)
		if _, known := index[s]; !known {
			index[s] = len(t.shapes)
			t.shapes = append(t.shapes, s)
			if !slices.ContainsFunc(t.models, s.allows) && !warned[s.models] && len(warned) < 10 {
				warned[s.models] = true
				t.Warnings = append(t.Warnings, fmt.Sprintf("%s, line %d: gpu_spec is %.60q, and no node has such a model, so those pods are dropped; check its spelling",
					path, row.Line, row.Text("gpu_spec")))
			}
		}
		count := int(row.IntOr("count", 0, maxPods, 1))
		if len(t.pods)+count > maxPods {
			return fmt.Errorf("%s, line %d: the counts add up to more than %d pods, which is the limit; scale them down", path, row.Line, maxPods)
		}
		t.pods = append(t.pods, slices.Repeat([]pod{{name: row.Text("name"), shape: index[s]}}, count)...)
		return nil
	})
	if err == nil && t.demand(t.pods) == 0 {
		return fmt.Errorf("%s: no pod asks for a GPU; give their number in the column num_gpu", path)
	}
	return err
}

func (t *Trace) readShape(row *table.Row) shape {
	s := shape{Resources: readResources(row), devices: int(row.Int("num_gpu", 0, MaxNodeGPUs))}
	switch {
	case s.devices == 0:
		if row.Has("profile") || row.IntOr("gpu_milli", 0, placement.Whole, 0) > 0 {
			row.Reject("num_gpu", "the pod has a profile or gpu_milli, so write 1 or more, or clear those")
		}
		return s
	case row.Has("profile"):
		s.profile, s.size = t.readProfile(row)
	case row.Has("gpu_milli"):
		s.size = int(row.Int("gpu_milli", 1, placement.Whole))
	default:
		row.Reject("gpu_milli", "write 1000 for whole GPUs or the thousandths of a share, or give a profile")
	}
	if row.Has("gpu_spec") {
		var models []string
		for model := range strings.FieldsFuncSeq(row.Text("gpu_spec"), func(r rune) bool { return strings.ContainsRune("|,;", r) }) {
			models = append(models, table.Key(model))
		}
		slices.Sort(models)
		s.models = strings.Join(slices.Compact(models), "|")
	}
	return s
}

func (t *Trace) readProfile(row *table.Row) (name string, size int) {
	if !slices.Contains(t.models, migModel) {
		row.Reject("profile", "only nodes of the model H100 have MIG profiles here; add such nodes, or use gpu_milli instead")
	}
	var names []string
	for _, profile := range h100.Profiles {
		if table.Key(profile.Name) == table.Key(row.Text("profile")) {
			return profile.Name, partitionSize(profile.Size)
		}
		names = append(names, profile.Name)
	}
	row.Reject("profile", "write one of %s", strings.Join(names, ", "))
	return "", 0
}

func readResources(row *table.Row) placement.Resources {
	return placement.Resources{MilliCPU: row.Int("cpu_milli", 0, MaxAmount), Memory: row.Int("memory_mib", 0, MaxAmount) << 20}
}

// capacity is in thousandths of a GPU.
func (t *Trace) capacity() int {
	gpus := 0
	for _, n := range t.nodes {
		gpus += n.gpus
	}
	return gpus * placement.Whole
}

func (t *Trace) demand(pods []pod) int {
	demand := 0
	for _, p := range pods {
		demand += t.shapes[p.shape].demand()
	}
	return demand
}
