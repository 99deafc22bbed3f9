package supply

import (
	"cmp"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Learn describes a node's GPUs briefly enough to be stored. Its slices give the profiles.
func Learn(gpus []v1alpha1.GPUStatus, pool []resourceapi.ResourceSlice) (seen []v1alpha1.SeenGPUs) {
	var groups []string
	for _, g := range gpus {
		a := g.Attributes
		group := textOf(a, "nvlinkGroup")
		if !slices.Contains(groups, group) {
			groups = append(groups, group)
		}
		kind := v1alpha1.SeenGPUs{
			ProductName: textOf(a, "productName"), Memory: g.Memory, Brand: textOf(a, "brand"), Architecture: textOf(a, "architecture"),
			CUDAComputeCapability: textOf(a, "cudaComputeCapability"), DriverVersion: textOf(a, "driverVersion"), CUDADriverVersion: textOf(a, "cudaDriverVersion"),
			AddressingMode: textOf(a, "addressingMode"), MIGSupport: textOf(a, "migSupport"), MPSSupport: textOf(a, "mpsSupport"),
			TimeSlicing: ptr.Deref(a["timeSlicing"].BoolValue, false),
		}
		kind.Profiles, kind.Counters = learnProfiles(g, pool)
		i := slices.IndexFunc(seen, func(other v1alpha1.SeenGPUs) bool {
			other.NVLinkGroups = nil
			return equality.Semantic.DeepEqual(kind, other)
		})
		if i < 0 {
			i, seen = len(seen), append(seen, kind)
		}
		seen[i].NVLinkGroups = append(seen[i].NVLinkGroups, int32(slices.Index(groups, group)))
	}
	return seen
}

func learnProfiles(g v1alpha1.GPUStatus, pool []resourceapi.ResourceSlice) (profiles []v1alpha1.SeenProfile, totals corev1.ResourceList) {
	var counterSet map[string]resourceapi.Counter
	for _, slice := range pool {
		for _, set := range slice.Spec.SharedCounters {
			if set.Name == g.Name {
				counterSet = set.Counters
			}
		}
	}
	for _, slice := range pool {
		for _, device := range slice.Spec.Devices {
			name := textOf(device.Attributes, "profile")
			if textOf(device.Attributes, "parentUUID") != g.UUID || !slices.Contains(g.Profiles, name) {
				continue
			}
			i := slices.IndexFunc(profiles, func(p v1alpha1.SeenProfile) bool { return p.Name == name })
			if i < 0 {
				i, profiles = len(profiles), append(profiles, learnProfile(device, counterSet))
			}
			profiles[i].PlacementStarts = append(profiles[i].PlacementStarts, numberOf(device.Attributes, "placementStart"))
			slices.Sort(profiles[i].PlacementStarts)
		}
	}
	for name, counter := range counterSet {
		if len(profiles) > 0 && !strings.HasPrefix(name, gpu.SliceCounterPrefix) && !strings.HasPrefix(name, gpu.ProfileCounterPrefix) {
			if totals == nil {
				totals = corev1.ResourceList{}
			}
			totals[corev1.ResourceName(name)] = counter.Value
		}
	}
	slices.SortFunc(profiles, func(a, b v1alpha1.SeenProfile) int { return cmp.Compare(a.Name, b.Name) })
	return profiles, totals
}

func learnProfile(device resourceapi.Device, counterSet map[string]resourceapi.Counter) v1alpha1.SeenProfile {
	p := v1alpha1.SeenProfile{
		Name: textOf(device.Attributes, "profile"), Capacity: corev1.ResourceList{},
		ComputeSlices: numberOf(device.Attributes, "computeSlices"), PlacementSize: numberOf(device.Attributes, "placementSize"),
	}
	for name, capacity := range device.Capacity {
		p.Capacity[corev1.ResourceName(name)] = capacity.Value
	}
	for _, consumption := range device.ConsumesCounters {
		for name := range consumption.Counters {
			if total := counterSet[name].Value; strings.HasPrefix(name, gpu.ProfileCounterPrefix) {
				p.MaxInstances = int32(total.Value())
			}
		}
	}
	return p
}

// Recall undoes Learn, for a node that is yet to come.
func Recall(seen []v1alpha1.SeenGPUs) (offerings []Offering) {
	for _, kind := range seen {
		g := gpu.GPU{
			ProductName: kind.ProductName, Brand: kind.Brand, Architecture: kind.Architecture, ComputeCapability: kind.CUDAComputeCapability,
			AddressingMode: kind.AddressingMode, DriverVersion: kind.DriverVersion, CUDADriverVersion: kind.CUDADriverVersion,
			MemoryBytes: kind.Memory.Value(), TimeSlicing: kind.TimeSlicing, Profiles: recallProfiles(kind),
			MPS: gpu.MPSSupport{MultiUser: kind.MPSSupport == gpu.MPSMultiUser},
		}
		if kind.MPSSupport == gpu.MPSUnsupported {
			g.MPS.Problem = kind.MPSSupport
		}
		switch kind.MIGSupport {
		case migDynamic:
			g.MIG = gpu.MIGSwitchable
		case migFixedOn, migFixedOff:
			g.MIG = gpu.MIGFixedMode
		}
		for _, group := range kind.NVLinkGroups {
			offerings = append(offerings, Offering{GPU: imagined(g, len(offerings), int(group)), MIGEnabled: kind.MIGSupport == migFixedOn})
		}
	}
	return offerings
}

// recallProfiles takes from the catalogue those that a policy or an old cluster had hidden.
func recallProfiles(kind v1alpha1.SeenGPUs) (profiles []gpu.Profile) {
	for _, seen := range kind.Profiles {
		amount := func(name corev1.ResourceName) int64 { return seen.Capacity.Name(name, "").Value() }
		p := gpu.Profile{
			Name: seen.Name, MaxInstances: cmp.Or(int(seen.MaxInstances), len(seen.PlacementStarts)), ComputeSlices: int(seen.ComputeSlices), Size: int(seen.PlacementSize),
			Resources: gpu.Resources{
				MemoryBytes: amount(gpu.MemoryCapacity), Multiprocessors: amount("multiprocessors"), CopyEngines: amount("copyEngines"),
				Decoders: amount("decoders"), Encoders: amount("encoders"), JPEGEngines: amount("jpegEngines"), OFAEngines: amount("ofaEngines"),
			},
		}
		for _, start := range seen.PlacementStarts {
			p.Starts = append(p.Starts, int(start))
		}
		profiles = append(profiles, p)
	}
	model, _ := gpu.LookupModel(kind.ProductName)
	for _, known := range model.GPU().Profiles {
		if !slices.ContainsFunc(profiles, func(p gpu.Profile) bool { return p.Name == known.Name }) {
			profiles = append(profiles, known)
		}
	}
	if len(kind.Profiles) > 0 {
		profiles = append(profiles, allEngines(kind.Counters))
	}
	for i := range profiles {
		profiles[i].ID = uint32(i)
	}
	return profiles
}

// allEngines is a profile without a place. A GPU's counters are those of its largest
// profile, which may not have been on offer. Without counters, only places limit.
func allEngines(totals corev1.ResourceList) gpu.Profile {
	total := func(name corev1.ResourceName) int64 {
		if totals == nil {
			return math.MaxInt32
		}
		return totals.Name(name, "").Value()
	}
	return gpu.Profile{Resources: gpu.Resources{
		Multiprocessors: total("multiprocessors"), CopyEngines: total("copy-engines"), Decoders: total("decoders"),
		Encoders: total("encoders"), JPEGEngines: total("jpeg-engines"), OFAEngines: total("ofa-engines"),
	}}
}

func textOf(attributes Attributes, name resourceapi.QualifiedName) string {
	return ptr.Deref(cmp.Or(attributes[name].StringValue, attributes[name].VersionValue), "")
}

func numberOf(attributes Attributes, name resourceapi.QualifiedName) int32 {
	return int32(ptr.Deref(attributes[name].IntValue, 0))
}
