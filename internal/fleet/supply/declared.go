package supply

import (
	"fmt"
	"strings"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// anyNewDriver passes every selector that asks for a least version.
const anyNewDriver = "9999"

// Declared returns the GPUs of a node that has never been seen.
func Declared(declared v1alpha1.PoolGPUs) (offerings []Offering, _ error) {
	model, known := gpu.LookupModel(declared.Model)
	g := model.GPU()
	switch {
	case declared.Memory != nil && (declared.Memory.CmpInt64(1<<30) < 0 || declared.Memory.CmpInt64(1<<50) > 0):
		return nil, fmt.Errorf("gpus.memory is %s; write that of one GPU with its unit, such as 24Gi", declared.Memory)
	case !known && declared.Memory == nil:
		return nil, fmt.Errorf("gpus.model %q is no known board; write its productName and add gpus.memory, or write one of %s", declared.Model, modelNames())
	case !known:
		// Every board that is still sold has what MPS needs.
		g.ProductName, g.ComputeCapability, g.MemoryBytes = declared.Model, "7.0", declared.Memory.Value()
	case declared.Memory != nil:
		g.MemoryBytes = declared.Memory.Value()
	}
	if declared.MIG && len(g.Profiles) == 0 {
		return nil, fmt.Errorf("gpus.mig is set, but no partition of %q is known; remove it, or start one node for Kerf to learn from", declared.Model)
	}
	g.DriverVersion, g.CUDADriverVersion, g.MPS.MultiUser = anyNewDriver, anyNewDriver, g.HasMPSLimits()
	for index := range int(declared.Count) {
		group := index
		if model.NVLink {
			group = 0
		}
		offerings = append(offerings, Offering{GPU: imagined(g, index, group), MIGEnabled: declared.MIG})
	}
	return offerings, nil
}

// imagined gives a GPU an identity that no real one has.
func imagined(g gpu.GPU, index, group int) *gpu.GPU {
	g.Index, g.UUID, g.NVLinkGroup = index, fmt.Sprint("GPU-unborn-", index), fmt.Sprint("GPU-unborn-", group)
	g.PCIBusID, g.PCIeRoot, g.NUMANode = fmt.Sprintf("ffff:%02x:00.0", index), "pciffff:00", new(int64)
	return &g
}

func modelNames() string {
	var names []string
	for _, model := range gpu.Models() {
		names = append(names, model.Name)
	}
	return strings.Join(names, ", ")
}
