package prepare

import (
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/fleet/rules"
	"github.com/kerf-gpu/kerf/internal/fleet/sharing"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/inventory"
	"github.com/kerf-gpu/kerf/internal/node/mps"
	"github.com/kerf-gpu/kerf/internal/node/record"
	"github.com/kerf-gpu/kerf/internal/node/state"
)

// request is the part of a claim that is this node's to serve.
type request struct {
	claim        record.Claim
	tenant       gpu.Tenant
	reservations *state.Reservations
	// results are the allocation's entries, one for each of the claim's holds.
	results []resourceapi.DeviceRequestAllocationResult
	// gpus are the claim's GPUs, by UUID.
	gpus map[string]*inventory.ManagedGPU
	// daemons are by name, and shares by the index of their hold.
	daemons map[string]daemon
	shares  map[int]mps.Share
}

// finalError marks a fault in the claim itself, which no retry mends.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// read checks a claim and works out its holds. It changes nothing.
func (p *Preparer) read(claim *resourceapi.ResourceClaim) (request, error) {
	// All must be valid, even those that apply to nothing.
	configs, err := rules.ConfigsOfAllocation(p.Driver, claim.Status.Allocation)
	if err != nil {
		return request{}, finalError{err}
	}
	r := request{
		claim:        recordOf(claim),
		tenant:       sharing.TenantOf(p.Driver, claim.Namespace, claim.Spec.Devices),
		reservations: p.Reservations,
		gpus:         map[string]*inventory.ManagedGPU{},
		daemons:      map[string]daemon{},
		shares:       map[int]mps.Share{},
	}
	for _, result := range claim.Status.Allocation.Devices.Results {
		if !p.serves(result) {
			continue
		}
		managed, err := p.Inventory.ByDevice(result.Device)
		if err != nil {
			return request{}, err
		}
		if _, known := managed.GPU().Device(result.Device); !known && managed.GPU().ProfilesUnknown() {
			return request{}, fmt.Errorf("device %s: this driver has not shown the GPU's MIG profiles yet; it does once the GPU is free", result.Device)
		}
		if err := r.add(claim, managed, result, configs); err != nil {
			return request{}, finalError{err}
		}
	}
	if err := r.checkDaemons(); err != nil {
		return request{}, err
	}
	earlier, _ := p.Reservations.Claim(r.claim.UID)
	r.claim.Generation, r.claim.Leftovers = earlier.Generation, earlier.Leftovers
	return r, r.checkSameGPUs(earlier)
}

// recordOf starts a claim's record, which has no holds yet.
func recordOf(claim *resourceapi.ResourceClaim) record.Claim {
	identity := record.Claim{UID: string(claim.UID), Namespace: claim.Namespace, Name: claim.Name, Pods: PodsOf(claim)}
	identity.OwnedByPod = slices.ContainsFunc(claim.OwnerReferences, func(o metav1.OwnerReference) bool { return o.APIVersion == "v1" && o.Kind == "Pod" })
	if allocated := claim.Status.Allocation.AllocationTimestamp; allocated != nil {
		identity.AllocatedAt = allocated.Unix()
	}
	return identity
}

// PodsOf returns the pods that a claim is reserved for.
func PodsOf(claim *resourceapi.ResourceClaim) (pods []record.Pod) {
	for _, consumer := range claim.Status.ReservedFor {
		if podstate.IsPod(consumer) {
			pods = append(pods, record.Pod{Name: consumer.Name, UID: string(consumer.UID)})
		}
	}
	return pods
}

func (p *Preparer) serves(result resourceapi.DeviceRequestAllocationResult) bool {
	return result.Driver == p.Driver && result.Pool == p.Pool
}

func (r *request) add(claim *resourceapi.ResourceClaim, managed *inventory.ManagedGPU, result resourceapi.DeviceRequestAllocationResult, configs rules.Configs) error {
	device, ok := managed.GPU().Device(result.Device)
	if !ok {
		return fmt.Errorf("the %s at that address has no device %s; delete the pod so that it is placed anew", managed.GPU().ProductName, result.Device)
	}
	config, err := configFor(configs, result.Request, device.Form)
	if err != nil {
		return err
	}
	use := gpu.Use{Device: device}
	admin := ptr.Deref(result.AdminAccess, false)
	if device.Form == gpu.Monitor && !admin {
		return fmt.Errorf("request %q is for a monitor device; set adminAccess: true on it, in a namespace labelled %s=true", result.Request, resourceapi.DRAAdminNamespaceLabelKey)
	}
	var servedBy string
	if !admin {
		if err := config.apply(managed.GPU(), &use); err != nil {
			return err
		}
		servedBy = r.daemonName(managed.GPU(), device.Form, config)
	}
	if !admin && device.Form == gpu.MPS {
		if r.shares[len(r.claim.Holds)], err = shareOf(claim, result); err != nil {
			return err
		}
	}
	hold := record.NewHold(managed.GPU(), use, admin)
	hold.MPSDaemon, hold.Grant = servedBy, record.Grant(grantOf(managed, device, result))
	if !admin && device.Form.Shareable() {
		hold.Memory = memoryTermsOf(claim, result)
	}
	if hold.IsMPSShare() {
		hold.Tenant = string(r.tenant)
	}
	for _, sibling := range r.claim.Holds {
		if reason := state.Conflict(hold, sibling); reason != "" {
			return fmt.Errorf("%s of the same claim", reason)
		}
	}
	if err := r.addToDaemon(hold, result.Request, config); err != nil {
		return err
	}
	r.claim.Holds = append(r.claim.Holds, hold)
	r.results = append(r.results, result)
	r.gpus[hold.GPU] = managed
	return nil
}

// checkSameGPUs refuses a GPU that has taken another's place, since the
// claim's selectors were matched against the old one.
func (r *request) checkSameGPUs(earlier record.Claim) error {
	for _, old := range earlier.Holds {
		for _, hold := range r.claim.Holds {
			if hold.Device == old.Device && hold.GPU != old.GPU {
				return finalError{fmt.Errorf("device %s was %s and is now %s; delete the pod so that it is placed anew", hold.Device, old.GPU, hold.GPU)}
			}
		}
	}
	return nil
}
