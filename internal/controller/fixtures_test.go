package controller

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	resourceapi "k8s.io/api/resource/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

const driver = "gpu.example.com"

var scheme = newScheme()

// read makes an object from its fields, in YAML's flow style.
func read[T any](t *testing.T, fields ...string) *T {
	t.Helper()
	object := new(T)
	must(t, yaml.UnmarshalStrict([]byte("{"+strings.Join(fields, ", ")+"}"), object))
	return object
}

// claimWith makes a claim with devices that are each written "DRIVER POOL DEVICE".
func claimWith(t *testing.T, name string, devices ...string) *resourceapi.ResourceClaim {
	t.Helper()
	claim := read[resourceapi.ResourceClaim](t, `metadata: {namespace: a, name: `+name+`}`)
	if len(devices) > 0 {
		claim.Status.Allocation = &resourceapi.AllocationResult{}
	}
	for _, device := range devices {
		words, results := strings.Fields(device), &claim.Status.Allocation.Devices.Results
		*results = append(*results, resourceapi.DeviceRequestAllocationResult{Driver: words[0], Pool: words[1], Device: words[2]})
	}
	return claim
}

func fakeAPI() *fake.ClientBuilder {
	return fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(&v1alpha1.GPUPolicy{}).WithIndex(&resourceapi.ResourceClaim{}, byNode, nodesOf)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T any](t *testing.T, want, got T, options ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, options...); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}
