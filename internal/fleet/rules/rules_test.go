package rules_test

import (
	"fmt"
	"strings"
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/rules"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

const (
	driver = gpu.DefaultDriver
	limits = "capacity: {requests: {memory: 1Gi, compute: 100}}"
)

func exactly(class, more string) string {
	return fmt.Sprintf("requests: [{name: r, exactly: {deviceClassName: %s.nvidia.com, %s}}]", class, more)
}

func amounts(class, requests string) string {
	return exactly(class, "capacity: {requests: {"+requests+"}}")
}

func config(requests, kind, sharing string) string {
	return fmt.Sprintf("{requests: [%s], opaque: {driver: %s, parameters: {apiVersion: resource.nvidia.com/v1beta1, kind: %s, sharing: {%s}}}}", requests, driver, kind, sharing)
}

func with(configs ...string) string { return ", config: [" + strings.Join(configs, ", ") + "]" }

func expect(t *testing.T, what string, err error, complaint string) {
	t.Helper()
	if (err == nil) != (complaint == "") || !strings.Contains(fmt.Sprint(err), complaint) {
		t.Errorf("%s: got %v, want %q", what, err, complaint)
	}
}

func TestClaims(t *testing.T) {
	const either = "requests: [{name: r, firstAvailable: [{name: a, deviceClassName: mig.nvidia.com}, {name: b, deviceClassName: %s.nvidia.com, %s}]}]"
	mps := config("", "GpuConfig", "strategy: MPS")
	limitOf := func(key string) string {
		return with(config("", "GpuConfig", fmt.Sprintf("strategy: MPS, mpsConfig: {defaultPerDevicePinnedMemoryLimit: {%q: 1Gi}}", key)))
	}
	for _, c := range []struct{ devices, complaint string }{
		{amounts("mps.gpu", "memory: 12000, compute: 30"), "as in 12000Mi"},
		{amounts("shared.gpu", "memory: 8"), "as in 8Gi"},
		{amounts("gpu", "memory: 8m"), "as in 8Mi"},
		{amounts("1g.5gb.mig", "memory: 1.5"), "as in 1500Mi"},
		{amounts("shared.gpu", "memory: 8589934592, compute: 1k"), ""},
		{amounts("shared.gpu", "memory: 0"), ""},
		{amounts("shared.gpu", "compute: 0.5"), "such as 500"},
		{amounts("shared.gpu", "compute: 12.5"), "such as 125"},
		{amounts("shared.gpu", "compute: 2000"), "such as 1000"},
		{amounts("shared.gpu", "shares: 0.5"), "whole units"},
		{amounts("mps.gpu", "memory: 1Gi, compute: 0"), "above 0"},
		{amounts("mps.gpu", "memory: 1Gi"), "requests[compute]: Required"},
		{amounts("nic", "memory: 8"), ""},

		{exactly("mps.gpu", limits), ""},
		{exactly("mps.gpu", limits+", count: 2"), "one MPS share only"},
		{exactly("mps.gpu", limits+", allocationMode: All"), "one MPS share only"},
		{fmt.Sprintf(either, "mps.gpu", limits+", count: 2"), "firstAvailable[1]: Forbidden"},
		{exactly("monitor.gpu", ""), "needs adminAccess"},
		{fmt.Sprintf(either, "monitor.gpu", ""), "needs adminAccess"},
		{exactly("monitor.gpu", "adminAccess: true, tolerations: [{operator: Exists}]"), ""},

		{exactly("gpu", "tolerations: [{operator: Exists}]"), "withholds"},
		{fmt.Sprintf(either, "gpu", "tolerations: [{key: kerf.dev/withdrawn}]"), "withholds"},
		{exactly("gpu", "tolerations: [{operator: Exists, effect: NoExecute}, {key: gpu.nvidia.com/xid, operator: Exists}]"), ""},

		{exactly("shared.gpu", "") + with(mps), "would shut the other claims out"},
		{exactly("shared.gpu", "") + with(mps, config("r", "GpuConfig", "strategy: TimeSlicing")), ""},
		{fmt.Sprintf(either, "shared.gpu", "") + with(config("r", "GpuConfig", "strategy: MPS")), "would shut the other claims out"},
		{fmt.Sprintf(either, "shared.gpu", "") + with(config("r", "MigDeviceConfig", "strategy: MPS")), ""},
		{fmt.Sprintf(either, "gpu", "") + with(config("r/a", "GpuConfig", "strategy: MPS")), "write a MigDeviceConfig"},
		{exactly("mps.gpu", limits) + with(config("", "GpuConfig", "strategy: TimeSlicing, timeSlicingConfig: {interval: Long}")), "not in time slices"},
		{exactly("mps.gpu", limits) + limitOf("0"), "from capacity.requests"},
		{exactly("gpu", "count: 2") + limitOf("1"), ""},
		{exactly("gpu", "count: 2") + limitOf("2"), "an index from 0 to 1"},
		{exactly("gpu", "") + limitOf("GPU-1a"), ""},
		{exactly("gpu", "") + limitOf("MIG-1a"), "starts with GPU-"},
	} {
		var claim resourceapi.DeviceClaim
		testcheck.Must(t, yaml.UnmarshalStrict([]byte("{"+c.devices+"}"), &claim))
		expect(t, c.devices, rules.CheckClaim(driver, rules.LookupIn(driver, fleet.ChartClasses(driver)), claim, field.NewPath("devices")), c.complaint)
	}
}

func TestAClassIsJudgedOnlyByTheFormThatItIsSureToHave(t *testing.T) {
	const isShared = `device.attributes["gpu.nvidia.com"].type == "shared"`
	for selector, complaint := range map[string]string{
		isShared:                               "would shut the other claims out",
		strings.ReplaceAll(isShared, `"`, `'`): "would shut the other claims out",
		isShared + " || true":                  "",
		"!(" + isShared + ")":                  "",
	} {
		class := resourceapi.DeviceClassSpec{Selectors: fleet.Selectors(selector)}
		testcheck.Must(t, yaml.Unmarshal([]byte("["+config("", "GpuConfig", "strategy: MPS")+"]"), &class.Config))
		expect(t, selector, rules.CheckClass(driver, class, field.NewPath("spec")), complaint)
	}
}
