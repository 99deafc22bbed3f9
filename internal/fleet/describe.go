package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// Describe names what a request of the fleet's needs, as in "2 x 1g.10gb and a whole GPU".
func Describe(r *placement.Request) string {
	var needs []string
	for i, need := range r.Needs {
		if slices.Index(r.Needs, need) < i {
			continue
		}
		for _, later := range r.Needs[i+1:] {
			if later == r.Needs[i] {
				need.Count += later.Count
			}
		}
		name := need.Selector.(*selector).describe()
		if need.Count > 1 {
			name = fmt.Sprintf("%d x %s", need.Count, strings.TrimPrefix(name, "a "))
		}
		needs = append(needs, name)
	}
	return strings.Join(needs, " and ")
}

func (s *selector) describe() string {
	const mostNames = 3
	forms, names := sets.New[gpu.Form](), sets.New[string]()
	matched := map[*board]placement.DeviceSet{}
	for _, p := range s.fleet.published {
		matched[p.board] |= s.onGPU(p).Devices
	}
	for b, devices := range matched {
		for i := range devices.All() {
			forms.Insert(formOf(b.devices[i]))
			names.Insert(deviceName(b.devices[i]))
		}
	}
	name := "a device of class " + s.request.DeviceClassName
	switch {
	case names.Len() > 0 && names.Len() <= mostNames:
		name = strings.Join(sets.List(names), " or ")
	case forms.Equal(sets.New(gpu.MIG)):
		name = "a partition"
	}
	if s.request.Capacity == nil || len(s.request.Capacity.Requests) == 0 {
		return name
	}
	var asked []string
	for _, capacity := range slices.Sorted(maps.Keys(s.request.Capacity.Requests)) {
		amount := s.request.Capacity.Requests[capacity]
		asked = append(asked, fmt.Sprintf("%s %s", capacity, amount.String()))
	}
	return fmt.Sprintf("%s (%s)", name, strings.Join(asked, ", "))
}

func deviceName(device *resourceapi.Device) string {
	switch form := formOf(device); form {
	case gpu.MIG:
		return text(device, "profile")
	case gpu.Whole:
		return "a whole GPU"
	case gpu.Shared:
		return "a time-sliced share"
	case gpu.MPS:
		return "a share under MPS"
	default:
		return "a " + string(form) + " device"
	}
}
