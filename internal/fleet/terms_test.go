package fleet

import (
	"fmt"
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kerf-gpu/kerf/internal/fleet/sharing"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/placement"
)

func withSharing(c resourceapi.DeviceClaim, settings string, requests ...string) resourceapi.DeviceClaim {
	raw := `{"apiVersion": "resource.nvidia.com/v1beta1", "kind": "GpuConfig", "sharing": ` + settings + `}`
	c.Config = append(c.Config, resourceapi.DeviceClaimConfiguration{Requests: requests, DeviceConfiguration: resourceapi.DeviceConfiguration{
		Opaque: &resourceapi.OpaqueDeviceConfiguration{Driver: driver, Parameters: runtime.RawExtension{Raw: []byte(raw)}},
	}})
	return c
}

func every(interval string) string {
	return fmt.Sprintf(`{"strategy": "TimeSlicing", "timeSlicingConfig": {"interval": %q}}`, interval)
}

func (c *cluster) fits(tenant gpu.Tenant, spec resourceapi.DeviceClaim) bool {
	return placement.Fits(c.nodes("a")[0], c.request(sharing.Confine(driver, tenant, spec, classes{})), new(placement.History).Mix())
}

// admit holds a claim wherever upstream puts it, whoever is there.
func (c *cluster) admit(namespace string, spec resourceapi.DeviceClaim) {
	object := &resourceapi.ResourceClaim{Spec: resourceapi.ResourceClaimSpec{Devices: spec}}
	object.Namespace, object.Status.Allocation = namespace, &resourceapi.AllocationResult{}
	devices := &object.Status.Allocation.Devices
	devices.Results = c.upstream("a", c.slices, c.update(), spec)
	for _, config := range spec.Config {
		devices.Config = append(devices.Config, resourceapi.DeviceAllocationConfiguration{Source: resourceapi.AllocationConfigSourceClaim, DeviceConfiguration: config.DeviceConfiguration})
	}
	c.held = append(c.held, Held(object))
	c.update()
}

func TestASharerJoinsOnlyThoseThatAgreeWithIt(t *testing.T) {
	plain, share := claim(want(1, "shared", "")), claim(sized(want(1, "mps", ""), "compute", "100"))
	long, short := withSharing(plain, every("Long")), withSharing(plain, every("Short"))
	type sharer struct {
		namespace string
		claim     resourceapi.DeviceClaim
	}
	for name, test := range map[string]struct {
		present  []sharer
		newcomer sharer
		want     bool
	}{
		"one interval":                 {[]sharer{{"x", long}, {"x", plain}, {"y", long}}, sharer{"z", long}, true},
		"another interval":             {[]sharer{{"x", long}, {"x", plain}}, sharer{"x", short}, false},
		"no interval":                  {[]sharer{{"x", long}}, sharer{"x", plain}, true},
		"the first interval":           {[]sharer{{"x", plain}}, sharer{"x", short}, true},
		"one namespace":                {[]sharer{{"x", share}, {"x", share}}, sharer{"x", share}, true},
		"another namespace":            {[]sharer{{"x", share}}, sharer{"y", share}, false},
		"namespaces that are together": {[]sharer{{"x", share}, {"y", share}}, sharer{"x", share}, false},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.publish("a", cardsOf(t, "L4:1"))
			for _, s := range test.present {
				c.admit(s.namespace, s.claim)
			}
			if got := c.fits(gpu.Tenant(test.newcomer.namespace), test.newcomer.claim); got != test.want {
				t.Errorf("fits: %t", got)
			}
		})
	}
}

func TestAConfigKeepsAClaimOffDevicesThatCannotServeIt(t *testing.T) {
	const mps = `{"strategy": "MPS", "mpsConfig": {%s}}`
	for settings, disable := range map[string]func(*gpu.GPU){
		every("Long"):                         func(g *gpu.GPU) { g.TimeSlicing = false },
		fmt.Sprintf(mps, ""):                  func(g *gpu.GPU) { g.MPS.Problem = "no programs" },
		fmt.Sprintf(mps, `"multiUser": true`): func(g *gpu.GPU) { g.MPS.MultiUser = false },
		fmt.Sprintf(mps, `"defaultActiveThreadPercentage": 50`): func(g *gpu.GPU) { g.ComputeCapability = "6.0" },
	} {
		c, cards := newCluster(t), cardsOf(t, "L4:1")
		g := *cards[0].GPU
		cards[0].GPU, g.TimeSlicing, g.MPS = &g, true, gpu.MPSSupport{MultiUser: true}
		for _, able := range []bool{true, false} {
			c.publish("a", cards)
			c.update()
			if got := c.fits("x", withSharing(claim(want(1, "gpu", "")), settings)); got != able {
				t.Errorf("%s fits: %t", settings, got)
			}
			disable(&g)
		}
	}
}

func TestOnePodsIntervalsAreSteeredApartWhateverIsPublished(t *testing.T) {
	c, cards := newCluster(t), cardsOf(t, "L4:2")
	cards[0].Terms.Interval = gpu.TimeSliceMedium
	c.publish("a", cards)
	two := claim(want(1, "shared", ""), want(1, "shared", ""))
	two = sharing.Confine(driver, "x", withSharing(withSharing(two, every("Long"), "r0"), every("Short"), "r1"), classes{})
	r := c.request(two)
	picks, _ := placement.PlaceOn(c.nodes("a")[0], r, new(placement.History).Mix())
	steered, held := c.fleet.Machine("a").Steer(c.nodes("a")[0], picks)
	if got := c.upstream("a", steered, held, two); len(got) != 2 || got[0].Device == got[1].Device {
		t.Errorf("the requests got %v", got)
	}
}

func TestATermAddsNothingToTheSizeOfAShare(t *testing.T) {
	c := newCluster(t)
	c.publish("a", cardsOf(t, "L4:1"))
	r := c.request(sharing.Confine(driver, "x", withSharing(claim(want(1, "any", `a.type in ["gpu", "shared"]`)), every("Long")), classes{}))
	picks, _ := placement.PlaceOn(c.nodes("a")[0], r, new(placement.History).Mix())
	if len(picks) != 1 || picks[0].Amounts.Terms().Count != 1 {
		t.Errorf("want a share, got %v", picks)
	}
}
