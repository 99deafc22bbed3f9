package fleet

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/node/publish/publishtest"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

var must = testcheck.Must

const driver = "gpu.nvidia.com"

var (
	features = structured.Features{PrioritizedList: true, PartitionableDevices: true, ConsumableCapacity: true, DeviceTaints: true, DeviceBindingAndStatus: true}
	celCache = cel.NewCache(100, cel.Features{EnableConsumableCapacity: true})
)

func TestMain(m *testing.M) { simtest.Main(m) }

// cardsOf reads simulated boards through NVML, and joins them in pairs.
func cardsOf(t *testing.T, boards string) []supply.Offering {
	t.Helper()
	cards := publishtest.Cards(t, boards)
	for index, card := range cards {
		card.GPU.NVLinkGroup = cards[index&^1].GPU.UUID
	}
	return cards
}

// classes treats a class name as a device type, and "any" as all types.
type classes struct{}

func (classes) List() ([]*resourceapi.DeviceClass, error) { return nil, nil }

func (classes) Get(name string) (*resourceapi.DeviceClass, error) {
	expression := fmt.Sprintf(`device.driver == %q && a.type == %q`, driver, name)
	switch name {
	case "any":
		expression = fmt.Sprintf(`%q == device.driver`, driver)
	case "nic":
		expression = `device.driver == "nic.example.com"`
	}
	return &resourceapi.DeviceClass{Spec: resourceapi.DeviceClassSpec{Selectors: selectors(expression)}}, nil
}

// selectors spells out " a." and " c." as the driver's attributes and capacities.
func selectors(expression string) []resourceapi.DeviceSelector {
	if expression == "" {
		return nil
	}
	spell := strings.NewReplacer(" a.", ` device.attributes["`+driver+`"].`, " c.", ` device.capacity["`+driver+`"].`)
	return []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: spell.Replace(" " + expression)}}}
}

type request = resourceapi.ExactDeviceRequest

func want(count int64, class, expression string) request {
	return request{DeviceClassName: class, Selectors: selectors(expression), AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: count}
}

func profile(count int64, name string) request {
	return want(count, "mig", fmt.Sprintf("a.profile == %q", name))
}

func sized(r request, capacity resourceapi.QualifiedName, amount string) request {
	r.Capacity = &resourceapi.CapacityRequirements{Requests: map[resourceapi.QualifiedName]resource.Quantity{capacity: resource.MustParse(amount)}}
	return r
}

func claim(requests ...request) resourceapi.DeviceClaim {
	var c resourceapi.DeviceClaim
	for i := range requests {
		c.Requests = append(c.Requests, resourceapi.DeviceRequest{Name: fmt.Sprint("r", i), Exactly: &requests[i]})
	}
	return c
}

func matching(attribute string, c resourceapi.DeviceClaim) resourceapi.DeviceClaim {
	c.Constraints = append(c.Constraints, resourceapi.DeviceConstraint{MatchAttribute: new(resourceapi.FullyQualifiedName(driver + "/" + attribute))})
	return c
}

type results = []resourceapi.DeviceRequestAllocationResult

// cluster keeps slices and allocations, and a fleet that follows them.
type cluster struct {
	t      testing.TB
	fleet  *Fleet
	lean   *Fleet
	slices []*resourceapi.ResourceSlice
	held   []results
}

func newCluster(t testing.TB) *cluster {
	return &cluster{t: t, fleet: New(driver, features), lean: New(driver, features)}
}

func (c *cluster) publish(node string, cards []supply.Offering) {
	others := slices.DeleteFunc(slices.Clone(c.slices), func(s *resourceapi.ResourceSlice) bool { return s.Spec.Pool.Name == node })
	c.slices = slices.Concat(others, supply.Slices(supply.Pool(cards, true), driver, node))
}

// update returns the allocations as the scheduler gathers them.
func (c *cluster) update() *structured.AllocatedState {
	state := &structured.AllocatedState{AllocatedDevices: sets.New[structured.DeviceID](), AggregatedCapacity: structured.NewConsumedCapacityCollection()}
	for _, result := range slices.Concat(c.held...) {
		id := structured.MakeDeviceID(result.Driver, result.Pool, result.Device)
		if result.ShareID == nil {
			state.AllocatedDevices.Insert(id)
		} else {
			state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, result.ConsumedCapacity))
		}
	}
	c.fleet.Update(c.slices, state)
	return state
}

func (c *cluster) nodes(names ...string) (nodes []*placement.Node) {
	for _, name := range names {
		nodes = append(nodes, c.fleet.Machine(name).Node(placement.Resources{}, placement.Resources{}))
	}
	return nodes
}

func (c *cluster) request(claims ...resourceapi.DeviceClaim) *placement.Request {
	c.t.Helper()
	c.update()
	r, err := c.fleet.Request(claims, classes{})
	must(c.t, err)
	return r
}

// upstream returns what upstream's allocator gives, if anything.
func (c *cluster) upstream(node string, slices []*resourceapi.ResourceSlice, state *structured.AllocatedState, specs ...resourceapi.DeviceClaim) (got results) {
	c.t.Helper()
	allocator, err := structured.NewAllocator(c.t.Context(), features, *state, classes{}, slices, celCache)
	must(c.t, err)
	var claims []*resourceapi.ResourceClaim
	for _, spec := range specs {
		claims = append(claims, &resourceapi.ResourceClaim{Spec: resourceapi.ResourceClaimSpec{Devices: spec}})
	}
	allocations, err := allocator.Allocate(c.t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, claims)
	must(c.t, err)
	for _, allocation := range allocations {
		got = append(got, allocation.Devices.Results...)
	}
	return got
}

// hold allocates on a node by upstream's choice.
func (c *cluster) hold(node string, requests ...request) {
	c.t.Helper()
	got := c.upstream(node, c.slices, c.update(), claim(requests...))
	if got == nil {
		c.t.Fatalf("%v does not fit on %s", requests, node)
	}
	c.held = append(c.held, got)
}
