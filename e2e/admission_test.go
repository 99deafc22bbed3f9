package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/e2e/cluster"
)

const (
	soundRequest = `requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com}}]`
	mpsClass     = `deviceClassName: mps.gpu.nvidia.com`
	twoReplicas  = "controller.replicas=2"
)

var wrongConfig = opaque("GpuConfig", "{strategy: Turns}")

func object(apiVersion, kind, spec string) string {
	return fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: trial}, spec: {%s}}`, apiVersion, kind, spec)
}

func claimOf(devices string) string {
	return object("resource.k8s.io/v1", "ResourceClaim", "devices: {"+devices+"}")
}

func policyOf(spec string) string { return object("kerf.dev/v1alpha1", "GPUPolicy", spec) }

// checkVerdict wants a request refused with a message that has the complaint, or admitted
// if that is empty. It asks again only while the controller may not have judged: most
// webhooks fail open after 2 s, and it learns of new classes through a cache.
func (e *env) checkVerdict(manifest, complaint string, request func() error) {
	e.t.Helper()
	e.eventually(func() error {
		err := request()
		if (err == nil) == (complaint == "") && strings.Contains(fmt.Sprint(err), complaint) {
			return nil
		}
		wrong := fmt.Sprintf("%s\nwant the complaint %q, got: %v", manifest, complaint, err)
		if err == nil || strings.Contains(err.Error(), "failed calling webhook") {
			return errors.New(wrong)
		}
		e.t.Error(wrong)
		return nil
	})
}

// checkAdmission applies a manifest in a dry run.
func (e *env) checkAdmission(manifest, complaint string) {
	e.t.Helper()
	e.checkVerdict(manifest, complaint, func() error {
		_, err := e.Feed(e.ctx(), manifest, "apply", "--dry-run=server")
		return err
	})
}

func TestAdmission(t *testing.T) {
	c := own(t, cluster.Config{
		Nodes:          []string{"L4:1"},
		APIServerFlags: []string{"--runtime-config=resource.k8s.io/v1beta1=true,resource.k8s.io/v1beta2=true"},
	})
	c.must(c.Install(t.Context(), twoReplicas))
	c.addOwnClasses()
	step := func(name string, test func(*env)) {
		t.Run(name, func(t *testing.T) { test(&env{Cluster: c.Cluster, t: t}) })
	}
	step("of configs", admitsOnlySoundConfigs)
	step("of requests", admitsOnlySoundRequestsOfAnyClass)
	step("of pods with a nodeName", admitsOnlyPinnedPodsThatGetTheirGPU)
	step("of policies", admitsOnlySoundPolicies)
	step("without a controller", admitsClaimsWithoutAController)
	step("after the chart is applied again", admissionSurvivesHelm)
	step("of what the controller writes", controllerWritesOnlyItsSecretAndBundle)
	step("while certificates rotate", certificatesRotateWithNoOutage)
}

func admitsOnlySoundConfigs(e *env) {
	for _, version := range []string{"resource.k8s.io/v1", "resource.k8s.io/v1beta1", "resource.k8s.io/v1beta2"} {
		const strategy = ".config[0].opaque.parameters.sharing.strategy: Unsupported value"
		e.checkCreation(object(version, "ResourceClaim", "devices: {"+wrongConfig+"}"), "spec.devices"+strategy)
		e.checkCreation(object(version, "ResourceClaimTemplate", "spec: {devices: {"+wrongConfig+"}}"), "spec.spec.devices"+strategy)
		e.checkAdmission(object(version, "DeviceClass", wrongConfig), "spec"+strategy)
	}
	for config, complaint := range map[string]string{
		opaque("GpuConfig", "{strategy: TimeSlicing}"):                                                  "",
		strings.Replace(wrongConfig, driver, "nic.example.com", 1):                                      "",
		opaque("GpuConfig", "{strategy: MPS, turbo: true}"):                                             `unknown field "sharing.turbo"`,
		opaque("MigDeviceConfig", "{strategy: MPS, mpsConfig: {defaultPinnedDeviceMemoryLimit: lots}}"): "sharing.mpsConfig.defaultPinnedDeviceMemoryLimit: Invalid value",
	} {
		e.checkCreation(claimOf(soundRequest+", "+config), complaint)
	}
}

func templateOf(devices string) string {
	return object("resource.k8s.io/v1", "ResourceClaimTemplate", "spec: {devices: {"+devices+"}}")
}

// checkCreation tries a manifest as checkAdmission does, without the cost of starting kubectl.
func (e *env) checkCreation(manifest, complaint string) {
	e.t.Helper()
	var o unstructured.Unstructured
	e.must(yaml.Unmarshal([]byte(manifest), &o.Object))
	resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
	api := dynamic.NewForConfigOrDie(e.RESTConfig).Resource(resource).Namespace(cmp.Or(o.GetNamespace(), metav1.NamespaceDefault))
	e.checkVerdict(manifest, complaint, func() error {
		_, err := api.Create(e.ctx(), &o, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationStrict})
		return err
	})
}

// admitsOnlySoundRequests holds the chart's policy and the controller's rules to
// one table. Only the controller knows the classes with a prefix, and old skips
// the fields that the oldest server drops.
func (e *env) admitsOnlySoundRequests(prefix string, old bool) {
	const limits = "capacity: {requests: {memory: 1Gi, compute: 100}}"
	amounts := func(requests string) string { return "capacity: {requests: {" + requests + "}}" }
	for _, c := range []struct{ class, request, config, complaint string }{
		{"gpu", "count: 2", opaque("GpuConfig", "{strategy: MPS}"), ""},
		{"shared.gpu", "", opaque("GpuConfig", "{strategy: MPS}"), "would shut the other claims out"},
		{"shared.gpu", "", opaque("GpuConfig", "{strategy: TimeSlicing}"), ""},
		{"monitor.gpu", "", "", "needs adminAccess: true"},
		{"mps.gpu", "", "", "must state its limit"},
		{"mps.gpu", limits, "", ""},
		{"mps.gpu", limits + ", count: 2", "", "one MPS share only"},
		{"mps.gpu", limits + ", allocationMode: All", "", "one MPS share only"},
		{"mps.gpu", amounts("memory: 1Gi"), "", "must state its limit"},
		{"mps.gpu", amounts("memory: 1Gi, compute: 0"), "", "above 0"},
		{"mps.gpu", amounts("memory: 12000, compute: 30"), "", "as in 12000Mi"},
		{"gpu", amounts("memory: 8"), "", "as in 8Gi"},
		{"shared.gpu", amounts("memory: 8m"), "", "as in 8Mi"},
		{"shared.gpu", amounts("memory: 8589934592, compute: 1k"), "", ""},
		{"shared.gpu", amounts("compute: 0.5"), "", "such as 500"},
		{"shared.gpu", amounts("compute: 12.5"), "", "such as 125"},
		{"shared.gpu", "tolerations: [{operator: Exists}]", "", "an administrator withholds"},
		{"gpu", "tolerations: [{key: kerf.dev/withdrawn}]", "", "an administrator withholds"},
		{"gpu", "tolerations: [{key: gpu.nvidia.com/xid, operator: Exists}, {operator: Exists, effect: NoExecute}]", "", ""},
		{"nic", "tolerations: [{operator: Exists}], " + amounts("memory: 8"), "", ""},
	} {
		if old && (strings.Contains(c.request, "capacity") || strings.Contains(c.request, "tolerations")) {
			continue
		}
		fields := fmt.Sprintf("deviceClassName: %s%s.nvidia.com, %s", prefix, c.class, c.request)
		e.checkCreation(claimOf("requests: [{name: gpu, exactly: {"+fields+"}}], "+c.config), c.complaint)
		e.checkCreation(templateOf("requests: [{name: gpu, firstAvailable: [{name: a, deviceClassName: x}, {name: b, "+fields+"}]}], "+c.config), c.complaint)
	}
	e.checkCreation(claimOf(""), "")
}

// addOwnClasses adds an administrator's class and resource for each of some forms.
func (e *env) addOwnClasses() {
	var classes []string
	for class, form := range map[string]string{"gpu": "gpu", "shared.gpu": "shared", "mps.gpu": "mps", "monitor.gpu": "monitor"} {
		classes = append(classes, fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: own-%s.nvidia.com},
  spec: {extendedResourceName: example.com/%s, selectors: [{cel: {expression: 'device.attributes[%q].type == %[2]q'}}]}}`, class, form, driver))
	}
	e.apply(classes...)
}

func admitsOnlySoundRequestsOfAnyClass(e *env) {
	e.admitsOnlySoundRequests("own-", false)
	e.checkCreation(object("resource.k8s.io/v1beta1", "ResourceClaim", "devices: {requests: [{name: gpu, "+mpsClass+"}]}"), "must state its limit")
}

func podOf(more, limits string) string {
	return object("v1", "Pod", "containers: [{name: main, image: a, resources: {limits: {"+limits+"}}}], "+more)
}

func admitsOnlyPinnedPodsThatGetTheirGPU(e *env) {
	const pinned, advice = "nodeName: node-1, ", "use the nodeSelector {kubernetes.io/hostname: node-1}"
	named := func(name, manifest string) string { return strings.Replace(manifest, "name: trial", "name: "+name, 1) }
	const nic = `requests: [{name: nic, exactly: {deviceClassName: nic.example.com}}]`
	e.apply(`{apiVersion: v1, kind: Node, metadata: {name: legacy}, status: {capacity: {nvidia.com/gpu: "8"}, allocatable: {nvidia.com/gpu: "8"}}}`,
		named("gpu", templateOf(soundRequest)), named("nic", templateOf(nic)), named("free", claimOf(soundRequest)), named("held", claimOf(soundRequest)))
	defer e.kubectl("delete", "node/legacy", "resourceclaim/held")
	e.kubectl("patch", "resourceclaim", "held", "--subresource=status", "--type=merge", "--patch",
		fmt.Sprintf(`{"status": {"allocation": {"devices": {"results": [{"request": "gpu", "driver": %q, "pool": "node-1", "device": "any"}]}}}}`, driver))
	for manifest, complaint := range map[string]string{
		podOf(pinned, "nvidia.com/gpu: 1"):        advice,
		podOf(pinned, "nvidia.com/mig-1g.5gb: 1"): advice,
		podOf(pinned, "example.com/shared: 1"):    advice,
		podOf(pinned+"initContainers: [{name: first, image: a, resources: {limits: {nvidia.com/gpu: 1}}}]", ""): advice,
		podOf(pinned+"resourceClaims: [{name: a, resourceClaimTemplateName: gpu}]", ""):                         advice,
		podOf(pinned+"resourceClaims: [{name: a, resourceClaimName: free}]", ""):                                advice,
		podOf("nodeName: legacy, resourceClaims: [{name: a, resourceClaimName: held}]", ""):                     "has its GPU on node-1",
		podOf("", "deviceclass.resource.kubernetes.io/mps.gpu.nvidia.com: 1"):                                   "ask for it with a ResourceClaimTemplate",

		podOf("", "nvidia.com/gpu: 1"):                          "",
		podOf("nodeName: legacy", "nvidia.com/gpu: 1"):          "",
		podOf(pinned, "nvidia.com/gpu: 0, example.com/fpga: 1"): "",
		podOf(pinned+"resourceClaims: [{name: a, resourceClaimName: held}, {name: b, resourceClaimTemplateName: nic}]", ""): "",
		named("a, annotations: {kubernetes.io/config.mirror: a}", podOf(pinned, "nvidia.com/gpu: 1")):                       "",
	} {
		e.checkCreation(manifest, complaint)
	}
}

func admitsOnlySoundPolicies(e *env) {
	const loops = `device.attributes.all(a, device.attributes.all(b, device.attributes.all(c, device.attributes.all(d, a+b == c+d))))`
	e.kubectl("apply", "--dry-run=server", "--filename=deployments/policies", "--filename=deployments/quotas")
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
	e.admitsOnlySoundRequests("", false)
	e.apply(wrongClaim)
	e.checkCreation(podOf("nodeName: node-1", "nvidia.com/gpu: 1"), "use-nodeselector-not-nodename")
	e.checkCreation(podOf("nodeName: node-1, resourceClaims: [{name: a, resourceClaimName: a}]", "example.com/fpga: 1"), "")
	if warnings := e.kubectl("get", "validatingadmissionpolicy", "kerf-claims", "kerf-resources", "--output=jsonpath={..expressionWarnings}"); warnings != "" {
		e.t.Error(warnings)
	}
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
	// A caBundle that was wiped and restored would show in the generations.
	trust := func() string {
		return e.kubectl("get", "secret/kerf-webhook-tls", "validatingwebhookconfiguration/kerf", "mutatingwebhookconfiguration/kerf",
			"--namespace", cluster.Namespace, "--output=jsonpath={..data} {..generation} {..caBundle}")
	}
	installed := trust()
	e.must(e.Install(e.ctx(), twoReplicas))
	manifests, err := e.Helm(e.ctx(), "template", cluster.Release, "helm/kerf", "--namespace", cluster.Namespace, "--kube-version=1.37.2",
		"--show-only=templates/controller-webhook.yaml", "--show-only=templates/controller-certificates.yaml")
	e.must(err)
	// Argo CD's way, and Flux's.
	for _, args := range [][]string{{"apply"}, {"apply"}, {"apply", "--server-side", "--force-conflicts"}} {
		_, err := e.Feed(e.ctx(), manifests, args...)
		e.must(err)
	}
	if trust() != installed {
		e.t.Error("applying the chart again changed the certificates or a webhook")
	}
	e.checkAdmission(claimOf(wrongConfig), "sharing.strategy")
}
