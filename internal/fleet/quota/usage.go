package quota

import (
	"maps"
	"math"
	"slices"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Usage is GPUs by product name.
type Usage map[string]float64

// UsageOf adds up charges.
func UsageOf(charges ...fleet.Charge) Usage {
	u := Usage{}
	u.Add(charges...)
	return u
}

// Taken is what a quota's status has counted, and what it has admitted since. It
// leaves out the entries of the claims that are being asked for.
func Taken(status v1alpha1.GPUQuotaStatus, isAsked func(v1alpha1.AdmittedClaim) bool) Usage {
	u := Usage{}
	u.AddListed(status.Models)
	for _, admitted := range status.Admitted {
		if !isAsked(admitted) {
			u.AddListed(admitted.Models)
		}
	}
	return u
}

// Add counts more.
func (u Usage) Add(charges ...fleet.Charge) {
	for _, charge := range charges {
		u[charge.Model] += charge.GPUs
	}
}

// Join counts another usage too.
func (u Usage) Join(other Usage) {
	for model, gpus := range other {
		u[model] += gpus
	}
}

// AddListed counts what List has written.
func (u Usage) AddListed(listed []v1alpha1.ModelUsage) {
	for _, entry := range listed {
		u[entry.Model] += entry.GPUs
	}
}

// Total is of all models.
func (u Usage) Total() float64 { return u.ofModel("") }

func (u Usage) ofModel(name string) (gpus float64) {
	for product, amount := range u {
		if name == "" || gpu.IsModel(product, name) {
			gpus += amount
		}
	}
	return gpus
}

// List rounds to millionths, so that the order of a sum changes no status.
func (u Usage) List() (listed []v1alpha1.ModelUsage) {
	for _, model := range slices.Sorted(maps.Keys(u)) {
		listed = append(listed, v1alpha1.ModelUsage{Model: model, GPUs: math.Round(u[model]*1e6) / 1e6})
	}
	return listed
}

// Rounded is an amount as people are shown it.
func Rounded(gpus float64) float64 { return math.Round(gpus*1000) / 1000 }
