package prepare

import (
	"testing"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/inventory"
)

func (n *node) govern(policy gpu.Policy, known bool) {
	n.Policy = func(*inventory.ManagedGPU) (gpu.Policy, bool) { return policy, known }
}

func (n *node) tolerating(key, name, device string) *resourceapi.ResourceClaim {
	claim := n.claim(name, device)
	claim.Spec.Devices.Requests = []resourceapi.DeviceRequest{{Name: "r0", Exactly: &resourceapi.ExactDeviceRequest{
		Tolerations: []resourceapi.DeviceToleration{{Key: key, Operator: resourceapi.DeviceTolerationOpExists}},
	}}}
	return claim
}

func TestNoTolerationGetsWhatIsWithheld(t *testing.T) {
	n := newNode(t, "H100-80GB:2")
	n.govern(gpu.Policy{Forms: []gpu.Form{gpu.Shared, gpu.MIG}, Profiles: []string{"3g.40gb"}}, true)
	holder := n.tolerating("", "holder", "0/shared")
	n.prepare(holder)
	n.refuses(n.tolerating("", "form", "1/gpu"), "withholds device")
	n.refuses(n.tolerating("kerf.dev/withdrawn", "profile", "1/1g.10gb@6"), "withholds device")

	n.restart(func() {})
	n.govern(gpu.Policy{Withheld: true}, false)
	n.refuses(n.tolerating("", "early", "0/shared"), "does not know yet")
	n.govern(gpu.Policy{Withheld: true}, true)
	n.refuses(n.tolerating("", "successor", "0/shared"), "withholds device")
	// The second can only have been allocated before the GPU was withheld.
	n.prepare(holder, n.tolerating("gpu.nvidia.com/xid", "in-flight", "0/shared"))
}

func TestAnAmountInTheWrongUnitIsNotServed(t *testing.T) {
	n := newNode(t, "L4:1")
	claim := n.share("bare", "0/mps", "1Mi", "30")
	claim.Spec = n.share("asked", "0/mps", "12000", "30").Spec
	n.refuses(claim, "as in 12000Mi", "recreate the claim")
	n.refuses(n.share("half", "0/shared", "", "0.5"), "such as 500")
}
