package sizing

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/deviceattribute"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// claim also returns the name of each container's request.
func (w *wishes) claim(pod *corev1.Pod, c Cluster) (claim resourceapi.DeviceClaim, requestOf map[string]string, _ error) {
	requestOf = map[string]string{}
	// reusable are the requests of containers that start only once the init containers have ended.
	var reusable []string
	for i, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		s, sized := w.sizes[container.Name]
		if !sized {
			continue
		}
		sidecar := i >= len(pod.Spec.Containers) && container.RestartPolicy != nil
		if covering := slices.IndexFunc(reusable, func(name string) bool { return w.sizes[name].covers(s) }); i >= len(pod.Spec.Containers) && !sidecar && covering >= 0 {
			requestOf[container.Name] = reusable[covering]
			continue
		}
		request, err := w.request(container.Name, s, c)
		if err != nil {
			return claim, nil, fmt.Errorf("container %s: %w", container.Name, err)
		}
		claim.Requests, requestOf[container.Name] = append(claim.Requests, request), container.Name
		if !sidecar {
			reusable = append(reusable, container.Name)
		}
		if w.oneNUMANode && s.count > 1 {
			claim.Constraints = append(claim.Constraints, resourceapi.DeviceConstraint{
				Requests: []string{request.Name}, MatchAttribute: new(resourceapi.FullyQualifiedName(deviceattribute.StandardDeviceAttributeNUMANode)),
			})
		}
	}
	return claim, requestOf, nil
}

func (s size) covers(other size) bool {
	if s.class != "" || other.class != "" {
		return s.class == other.class && s.count >= other.count
	}
	return s.count == other.count && s.whole == other.whole && s.mebibytes >= other.mebibytes && s.fraction >= other.fraction && s.compute >= other.compute
}

// request prefers a share, which has exactly the size, to a partition or GPU that has at least that.
func (w *wishes) request(name string, s size, c Cluster) (resourceapi.DeviceRequest, error) {
	const exact = resourceapi.DeviceAllocationModeExactCount
	if s.class != "" {
		return resourceapi.DeviceRequest{Name: name, Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: s.class, AllocationMode: exact, Count: s.count}}, nil
	}
	amounts, err := s.amounts(c.Models)
	if err != nil {
		return resourceapi.DeviceRequest{}, err
	}
	request, isolated := resourceapi.DeviceRequest{Name: name}, w.selectors(c.Driver, w.isolatedConditions(s, amounts)...)
	class := w.shareClass(s, c)
	if class == "" {
		request.Exactly = &resourceapi.ExactDeviceRequest{DeviceClassName: fleet.IsolatedClass, Selectors: isolated, AllocationMode: exact, Count: s.count}
		return request, nil
	}
	// The smallest GPUs that do not fit the list still serve as partitions, or whole.
	for i, amount := range amounts[max(0, len(amounts)-(resourceapi.FirstAvailableDeviceRequestMaxSize-1)):] {
		share := resourceapi.DeviceSubRequest{
			Name: "share", DeviceClassName: class, Selectors: w.selectors(c.Driver, amount.modelCondition()...), AllocationMode: exact, Count: s.count,
			Capacity: &resourceapi.CapacityRequirements{Requests: map[resourceapi.QualifiedName]resource.Quantity{gpu.MemoryCapacity: *memory(amount.mebibytes)}},
		}
		if i > 0 {
			share.Name += fmt.Sprint("-", i+1)
		}
		if s.compute > 0 {
			share.Capacity.Requests[gpu.ComputeCapacity] = *resource.NewQuantity(s.compute, resource.DecimalSI)
		}
		request.FirstAvailable = append(request.FirstAvailable, share)
	}
	request.FirstAvailable = append(request.FirstAvailable, resourceapi.DeviceSubRequest{
		Name: "isolated", DeviceClassName: fleet.IsolatedClass, Selectors: isolated, AllocationMode: exact, Count: s.count,
	})
	return request, nil
}

// shareClass is empty if no share will do.
func (w *wishes) shareClass(s size, c Cluster) string {
	switch {
	case w.isolated || s.whole:
	// A container can use only one MPS share.
	case s.limitsCompute && c.MPS && s.count == 1:
		return fleet.MPSClass
	case !s.limitsCompute && c.TimeSlicing:
		return fleet.SharedClass
	}
	return ""
}

// amount is the memory that a size comes to on some models, or without models on any.
type amount struct {
	models    []string
	mebibytes int64
}

func (a amount) modelCondition() []string {
	if a.models == nil {
		return nil
	}
	return []string{"kerf.productName in " + celList(a.models)}
}

// amounts has one for each size of GPU, from the smallest, since a claim can state no fraction.
func (s size) amounts(models map[string]int64) (amounts []amount, _ error) {
	if s.fraction == 0 || s.whole {
		return []amount{{mebibytes: s.mebibytes}}, nil
	}
	byGibibytes := map[int64]amount{}
	for _, model := range slices.Sorted(maps.Keys(models)) {
		mebibytes := models[model] / gpu.MiB
		a, part := byGibibytes[mebibytes>>10], mebibytes*s.fraction/gpu.WholeCompute
		if part == 0 {
			continue
		}
		if a.models == nil || part < a.mebibytes {
			a.mebibytes = part
		}
		a.models = append(a.models, model)
		byGibibytes[mebibytes>>10] = a
	}
	for _, gibibytes := range slices.Sorted(maps.Keys(byGibibytes)) {
		amounts = append(amounts, byGibibytes[gibibytes])
	}
	if len(amounts) == 0 {
		return nil, errors.New("a part of a GPU has no size until a node has reported its GPUs; try again then, or state the memory")
	}
	return amounts, nil
}

func (w *wishes) isolatedConditions(s size, amounts []amount) (conditions []string) {
	var enough []string
	for _, a := range amounts {
		if a.mebibytes > 0 {
			enough = append(enough, strings.Join(append(a.modelCondition(), fmt.Sprintf("capacity.memory.compareTo(quantity(%q)) >= 0", memory(a.mebibytes))), " && "))
		}
	}
	if len(enough) > 0 {
		conditions = append(conditions, strings.Join(enough, " || "))
	}
	switch {
	case s.whole:
		return append(conditions, `kerf.type == "gpu"`)
	case w.partition:
		conditions = append(conditions, `kerf.type == "mig"`)
	}
	if s.limitsCompute {
		// A partition does not say how many slices its GPU has, so this counts on the most.
		least := (s.compute*gpu.MostComputeSlices + gpu.WholeCompute - 1) / gpu.WholeCompute
		conditions = append(conditions, fmt.Sprintf(`kerf.type == "gpu" || kerf.?computeSlices.orValue(0) >= %d`, least))
	}
	return conditions
}

// selectors adds the pod's conditions, and spells out the names that conditions use.
func (w *wishes) selectors(driver string, conditions ...string) []resourceapi.DeviceSelector {
	var expressions []string
	for _, condition := range slices.Concat(conditions, w.conditions) {
		// Strings are at the odd indexes, as celList leaves no quote inside one.
		parts := strings.Split(condition, `"`)
		for i := 0; i < len(parts); i += 2 {
			parts[i] = strings.NewReplacer("kerf.", fmt.Sprintf("device.attributes[%q].", driver), "capacity.", fmt.Sprintf("device.capacity[%q].", driver)).Replace(parts[i])
		}
		expressions = append(expressions, strings.Join(parts, `"`))
	}
	return fleet.Selectors(expressions...)
}

// celList keeps users' text as text.
func celList(entries []string) string {
	quoted := make([]string, len(entries))
	for i, entry := range entries {
		inner := strconv.QuoteToASCII(entry)
		quoted[i] = `"` + strings.ReplaceAll(inner[1:len(inner)-1], `\"`, `\x22`) + `"`
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// templateOf names a template after its content, so that like pods share one and none has to change.
func templateOf(namespace string, claim resourceapi.DeviceClaim) (*resourceapi.ResourceClaimTemplate, error) {
	content, err := json.Marshal(claim)
	return &resourceapi.ResourceClaimTemplate{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprintf("%s-%.6x", ClaimName, sha256.Sum256(content)), Labels: map[string]string{TemplateLabel: "true"}},
		Spec:       resourceapi.ResourceClaimTemplateSpec{Spec: resourceapi.ResourceClaimSpec{Devices: claim}},
	}, err
}
