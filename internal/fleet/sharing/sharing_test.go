package sharing_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/sharing"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

const driver = gpu.DefaultDriver

type configs = []resourceapi.DeviceClaimConfiguration

func config(kind, settings string, requests ...string) resourceapi.DeviceClaimConfiguration {
	raw := `{"apiVersion": "resource.nvidia.com/v1beta1", "kind": "` + kind + `", "sharing": ` + settings + `}`
	return resourceapi.DeviceClaimConfiguration{Requests: requests, DeviceConfiguration: resourceapi.DeviceConfiguration{
		Opaque: &resourceapi.OpaqueDeviceConfiguration{Driver: driver, Parameters: runtime.RawExtension{Raw: []byte(raw)}},
	}}
}

func every(interval string, requests ...string) resourceapi.DeviceClaimConfiguration {
	return config("GpuConfig", `{"strategy": "TimeSlicing", "timeSlicingConfig": {"interval": "`+interval+`"}}`, requests...)
}

// classes has one, whose config sets the default interval.
var classes = fleet.Classes{"timed": {Spec: resourceapi.DeviceClassSpec{
	Config: []resourceapi.DeviceClassConfiguration{{DeviceConfiguration: every("Default").DeviceConfiguration}},
}}}

func stating(capacity resourceapi.QualifiedName) resourceapi.ExactDeviceRequest {
	return resourceapi.ExactDeviceRequest{Capacity: &resourceapi.CapacityRequirements{
		Requests: map[resourceapi.QualifiedName]resource.Quantity{capacity: resource.MustParse("100")},
	}}
}

func claimOf(request resourceapi.ExactDeviceRequest, all configs) resourceapi.DeviceClaim {
	return resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{{Name: "a", Exactly: &request}}, Config: all}
}

func TestConfine(t *testing.T) {
	const (
		notMPS = `kerf.type == "mig" || kerf.type != "mps")`
		sliced = `kerf.type == "mig" || kerf.type != "mps" && kerf.?timeSlicing.orValue(true))`
		tenant = `kerf.?mpsTenant.orValue("") in ["", "team"])`
		mps    = `kerf.type != "shared" && kerf.?mpsSupport.orValue("") != "Unsupported"`
	)
	interval := func(name string) string { return `kerf.?timeSliceInterval.orValue("") in ["", "` + name + `"])` }
	timed, foreign := resourceapi.ExactDeviceRequest{DeviceClassName: "timed"}, every("Long")
	foreign.Opaque.Driver = "nic.example.com"
	for name, c := range map[string]struct {
		request resourceapi.ExactDeviceRequest
		configs configs
		want    []string
	}{
		"a plain request":                {},
		"a share of memory only":         {request: stating("memory")},
		"a share of compute":             {request: stating("compute"), want: []string{tenant}},
		"compute by its qualified name":  {request: stating(driver + "/compute"), want: []string{tenant}},
		"admin access":                   {request: resourceapi.ExactDeviceRequest{AdminAccess: new(true)}, configs: configs{every("Long")}},
		"an interval":                    {configs: configs{every("Long")}, want: []string{sliced, interval("Long")}},
		"the class's interval":           {request: timed, want: []string{notMPS, interval("Default")}},
		"the claim overrides its class":  {request: timed, configs: configs{every("Short")}, want: []string{sliced, interval("Short")}},
		"the last config counts":         {configs: configs{every("Short"), every("Long")}, want: []string{sliced, interval("Long")}},
		"another request's config":       {configs: configs{every("Long", "b")}},
		"another driver's config":        {configs: configs{foreign}},
		"a config that cannot be read":   {configs: configs{config("GpuConfig", "7")}},
		"a GPU's config names a request": {configs: configs{every("Long", "a")}, want: []string{sliced, `kerf.type != "mig" || false)`, interval("Long")}},
		"MPS on a partition":             {configs: configs{config("MigDeviceConfig", `{"strategy": "MPS"}`)}, want: []string{`kerf.type != "mig" || ` + mps + ")"}},
		"MPS with limits": {
			configs: configs{config("GpuConfig", `{"strategy": "MPS", "mpsConfig": {"defaultActiveThreadPercentage": 50}}`)},
			want:    []string{`kerf.type == "mig" || ` + mps + ` && (!has(kerf.mpsSupport) || kerf.cudaComputeCapability.compareTo(semver("7.0.0")) >= 0) && kerf.type != "mps")`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			written := claimOf(c.request, c.configs)
			confined := sharing.Confine(driver, "team", written, classes)
			var got []string
			for _, selector := range confined.Requests[0].Exactly.Selectors {
				_, condition, _ := strings.Cut(selector.CEL.Expression, `device.attributes["`+driver+`"], `)
				got = append(got, condition)
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if diff := cmp.Diff(confined, sharing.Confine(driver, "team", confined, classes)); diff != "" {
				t.Errorf("confining it again changed it:\n%s", diff)
			}
			if diff := cmp.Diff(written, sharing.AsWritten(driver, confined), cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("AsWritten did not undo it:\n%s", diff)
			}
		})
	}
}

func TestTenantOf(t *testing.T) {
	admitted := func(tenants ...gpu.Tenant) resourceapi.DeviceClaim {
		claim := claimOf(stating("compute"), nil)
		for _, tenant := range tenants {
			claim = sharing.Confine(driver, tenant, claim, classes)
		}
		return claim
	}
	group, noShare := gpu.GroupTenant("ml"), admitted(gpu.GroupTenant("ml"))
	noShare.Requests[0].Exactly.Capacity = nil
	for name, c := range map[string]struct {
		claim resourceapi.DeviceClaim
		want  gpu.Tenant
	}{
		"not seen by admission":                     {admitted(), "team"},
		"in a group":                                {admitted(group), group},
		"copied from another namespace":             {admitted("other"), "team"},
		"the last tenant counts":                    {admitted("team", group, "team"), "team"},
		"a group on a request that is no MPS share": {noShare, "team"},
	} {
		if got := sharing.TenantOf(driver, "team", c.claim); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTermsHeld(t *testing.T) {
	type allocated = []resourceapi.DeviceAllocationConfiguration
	from := func(source resourceapi.AllocationConfigSource, c resourceapi.DeviceClaimConfiguration) resourceapi.DeviceAllocationConfiguration {
		return resourceapi.DeviceAllocationConfiguration{Source: source, Requests: c.Requests, DeviceConfiguration: c.DeviceConfiguration}
	}
	const class, own = resourceapi.AllocationConfigSourceClass, resourceapi.AllocationConfigSourceClaim
	for name, c := range map[string]struct {
		configs allocated
		want    gpu.TimeSlice
	}{
		"no config":                           {nil, ""},
		"the claim's wins wherever it stands": {allocated{from(own, every("Short")), from(class, every("Long"))}, gpu.TimeSliceShort},
		"a request's covers its subrequests":  {allocated{from(own, every("Long", "a"))}, gpu.TimeSliceLong},
		"another subrequest's":                {allocated{from(own, every("Long", "a/large"))}, ""},
	} {
		claim := &resourceapi.ResourceClaim{}
		claim.Namespace, claim.Status.Allocation = "team", &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{Config: c.configs}}
		got := sharing.TermsHeld(claim, resourceapi.DeviceRequestAllocationResult{Driver: driver, Request: "a/small"})
		if diff := cmp.Diff(gpu.Terms{Tenant: "team", Interval: c.want}, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
