package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/e2e/cluster"
)

const (
	soundRequest = `requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com}}]`
	mpsClass     = `deviceClassName: mps.gpu.nvidia.com`
)

var wrongConfig = opaque("GpuConfig", "{strategy: Turns}")

func object(apiVersion, kind, spec string) string {
	return fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: trial}, spec: {%s}}`, apiVersion, kind, spec)
}

func claimOf(devices string) string {
	return object("resource.k8s.io/v1", "ResourceClaim", "devices: {"+devices+"}")
}

func policyOf(spec string) string { return object("kerf.dev/v1alpha1", "GPUPolicy", spec) }

// checkAdmission applies a manifest in a dry run. It must be refused with a
// message that has the complaint, or be admitted if that is empty.
func (e *env) checkAdmission(manifest, complaint string) {
	e.t.Helper()
	command := e.KubectlCommand(e.ctx(), "apply", "--dry-run=server", "--filename=-")
	command.Stdin = strings.NewReader(manifest)
	output, err := command.CombinedOutput()
	if (err == nil) != (complaint == "") || !strings.Contains(string(output), complaint) {
		e.t.Errorf("%s\nwant the complaint %q, got: %s", manifest, complaint, output)
	}
}

func TestAdmission(t *testing.T) {
	c := own(t, cluster.Config{
		Nodes:          []string{"L4:1"},
		APIServerFlags: []string{"--runtime-config=resource.k8s.io/v1beta1=true,resource.k8s.io/v1beta2=true"},
	})
	c.must(c.Install(t.Context(), "controller.replicas=2"))
	step := func(name string, test func(*env)) {
		t.Run(name, func(t *testing.T) { test(&env{Cluster: c.Cluster, t: t}) })
	}
	step("of configs", admitsOnlySoundConfigs)
	step("of MPS shares", admitsOnlySharesWithLimits)
	step("of policies", admitsOnlySoundPolicies)
	step("without a controller", admitsClaimsWithoutAController)
	step("after the chart is applied again", admissionSurvivesHelm)
}

func admitsOnlySoundConfigs(e *env) {
	for _, version := range []string{"resource.k8s.io/v1", "resource.k8s.io/v1beta1", "resource.k8s.io/v1beta2"} {
		const strategy = ".config[0].opaque.parameters.sharing.strategy: Unsupported value"
		e.checkAdmission(object(version, "ResourceClaim", "devices: {"+wrongConfig+"}"), "spec.devices"+strategy)
		e.checkAdmission(object(version, "ResourceClaimTemplate", "spec: {devices: {"+wrongConfig+"}}"), "spec.spec.devices"+strategy)
		e.checkAdmission(object(version, "DeviceClass", wrongConfig), "spec"+strategy)
	}
	for config, complaint := range map[string]string{
		opaque("GpuConfig", "{strategy: TimeSlicing}"):                                                  "",
		strings.Replace(wrongConfig, driver, "nic.example.com", 1):                                      "",
		opaque("GpuConfig", "{strategy: MPS, turbo: true}"):                                             `unknown field "sharing.turbo"`,
		opaque("MigDeviceConfig", "{strategy: MPS, mpsConfig: {defaultPinnedDeviceMemoryLimit: lots}}"): "sharing.mpsConfig.defaultPinnedDeviceMemoryLimit: Invalid value",
	} {
		e.checkAdmission(claimOf(soundRequest+", "+config), complaint)
	}
}

func admitsOnlySharesWithLimits(e *env) {
	for request, complaint := range map[string]string{
		`exactly: {` + mpsClass + `, capacity: {requests: {memory: 1Gi, compute: 100}}}`: "",
		`exactly: {` + mpsClass + `, capacity: {requests: {memory: 1Gi}}}`:               "requests[0].exactly.capacity.requests[compute]: Required",
		`firstAvailable: [{name: a, deviceClassName: x}, {name: b, ` + mpsClass + `}]`:   "requests[0].firstAvailable[1].capacity.requests[memory]: Required",
	} {
		devices := "requests: [{name: gpu, " + request + "}]"
		e.checkAdmission(claimOf(devices), complaint)
		e.checkAdmission(object("resource.k8s.io/v1", "ResourceClaimTemplate", "spec: {devices: {"+devices+"}}"), complaint)
	}
	e.checkAdmission(object("resource.k8s.io/v1beta1", "ResourceClaim", "devices: {requests: [{name: gpu, "+mpsClass+"}]}"), "capacity.requests[memory]: Required")
}

func admitsOnlySoundPolicies(e *env) {
	const loops = `device.attributes.all(a, device.attributes.all(b, device.attributes.all(c, device.attributes.all(d, a+b == c+d))))`
	e.kubectl("apply", "--dry-run=server", "--filename=deployments/policies")
	// These are then updates.
	e.apply(policyOf("shares: 4"))
	defer e.kubectl("delete", "gpupolicy", "trial")
	for spec, complaint := range map[string]string{
		`shars: 4`:       `unknown field "spec.shars"`,
		`shares: 1001`:   "spec.shares: Invalid value",
		`forms: [whole]`: "spec.forms[0]: Unsupported value",
		`selectors: [{cel: {expression: device.colour}}]`:            "spec.selectors[0].cel.expression: Invalid value: compilation failed",
		`selectors: [{cel: {expression: "` + loops + `"}}]`:          "spec.selectors[0].cel.expression: Forbidden: its estimated cost",
		`nodeSelector: {matchExpressions: [{key: a, operator: Is}]}`: "spec.nodeSelector.matchExpressions[0].operator: Invalid value",
		`forms: [gpu], keepReady: [{profile: 1g.10gb, count: 1}]`:    "spec.keepReady: Forbidden",
	} {
		e.checkAdmission(policyOf(spec), complaint)
	}
}

func admitsClaimsWithoutAController(e *env) {
	e.apply(policyOf("shares: 4"))
	e.must(e.Install(e.ctx(), "controller.replicas=0"))
	e.kubectl("wait", "--for=delete", "pods", "--namespace", cluster.Namespace, "--selector=app.kubernetes.io/component=controller")
	wrongClaim := strings.Replace(claimOf(wrongConfig), "name: trial", "name: trial, finalizers: [example.com/hold]", 1)
	e.apply(wrongClaim)
	e.checkAdmission(policyOf("shares: 5"), "failed calling webhook")
	e.kubectl("label", "gpupolicy", "trial", "reviewed=true")
	e.kubectl("delete", "gpupolicy", "trial")

	// What slipped in can still be cleaned up once the controller is back.
	_, err := e.Helm(e.ctx(), "rollback", cluster.Release, "--namespace", cluster.Namespace)
	e.must(err)
	e.must(e.AwaitController(e.ctx()))
	e.kubectl("patch", "resourceclaim", "trial", "--type=merge", `--patch={"metadata": {"finalizers": null}}`)
	e.kubectl("delete", "resourceclaim", "trial")
	e.checkAdmission(wrongClaim, "sharing.strategy")
}

func admissionSurvivesHelm(e *env) {
	certificate := func() string {
		return e.kubectl("get", "secret", "kerf-webhook", "--namespace", cluster.Namespace, "--output=jsonpath={.data}")
	}
	installed := certificate()
	e.must(e.Install(e.ctx()))
	if certificate() != installed {
		e.t.Error("an upgrade replaced the certificate")
	}

	manifests, err := e.Helm(e.ctx(), "template", cluster.Release, "helm/kerf", "--namespace", cluster.Namespace, "--kube-version=1.37.2",
		"--show-only=templates/controller*.yaml")
	e.must(err)
	e.apply(manifests)
	if certificate() == installed {
		e.t.Error("helm template saw the cluster's certificate, so this tests nothing")
	}
	e.must(e.AwaitController(e.ctx()))
	e.checkAdmission(claimOf(wrongConfig), "sharing.strategy")
}
