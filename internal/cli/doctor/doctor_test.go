package doctor

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/installed"
)

func TestFindings(t *testing.T) {
	forbidden := apierrors.NewForbidden(corev1.Resource("things"), "", errors.New("no"))
	const unheard = "driver-root unchecked NoReport n0; rivals unchecked NoReport n0; "
	without := func(plugins string) string { return unheard + plugins + "; gpus unchecked NoReport n0" }
	for name, tc := range map[string]struct {
		change func(*cluster)
		// want is all findings, and mentions is some of their text.
		want, mentions string
	}{
		"healthy": {func(*cluster) {}, "", "driver 580.65.6 under /run/nvidia/driver on 2 nodes"},

		"a claim from before a change of the driver's name": {func(c *cluster) {
			c.gpuNodes.value[1].Status.GPUs[0].Name = "gpu-0000-1a-00-0"
			for driver, device := range map[string]string{"gpu.example.com": "gpu-0000-1a-00-0-shared", "nic.example.com": "eth0"} {
				c.claims.value.foreignDevices = append(c.claims.value.foreignDevices, foreignDevice{"team/old", resourceapi.DeviceRequestAllocationResult{Driver: driver, Pool: "n1", Device: device}})
			}
		}, "plugins problem ClaimsOfOtherName n1", "--set driverName=gpu.example.com"},
		"a plan that outlived the controller": {func(c *cluster) {
			c.deployments.value, c.webhook.value = c.deployments.value[1:], false
			c.gpuNodes.value[0].Spec.GPUs = []v1alpha1.GPUPlan{*parse[v1alpha1.GPUPlan](`{policy: hold, withheld: true}`)}
		}, "gpus warning PlanWithoutController n0", "kubectl delete gpunode n0"},

		"1.33":   {func(c *cluster) { c.server = "v1.33.9" }, "version problem KubernetesTooOld", ""},
		"1.36.1": {func(c *cluster) { c.server = "v1.36.1+k3s1" }, "version warning SchedulerMiscounts; version note NoPacking", "away twice"},
		"1.36.2": {func(c *cluster) { c.server = "v1.36.2" }, "version warning SchedulerMiscounts; version note NoPacking", "leaks"},
		"1.36.3": {func(c *cluster) { c.server = "v1.36.3-gke.100" }, "version note NoPacking", ""},
		"old kubelets": {func(c *cluster) {
			for i, kubelet := range []string{"v1.34.2", "v1.33.0", "v1.33.0"} {
				c.nodes.value[i].Status.NodeInfo.KubeletVersion = kubelet
			}
		}, "version problem KubeletTooOld n1; version warning KubeletUntested n0", ""},
		"a lagging kubelet":     {func(c *cluster) { c.nodes.value[0].Status.NodeInfo.KubeletVersion = "v1.35.4" }, "version warning KubeletLags n0", ""},
		"another patch of kerf": {func(c *cluster) { c.own = "1.2.4" }, "version note VersionSkew n0 n1", ""},
		"another minor of kerf": {func(c *cluster) { c.own = "v1.3.0" }, "version warning VersionSkew n0 n1", ""},
		"a rollout": {func(c *cluster) { c.gpuNodes.value[1].Status.Plugin.Version = "1.1.0" },
			"version warning VersionSkew n1; version warning MixedPlugins", "1.1.0 on 1 node"},
		"another image of a packaged chart": {func(c *cluster) {
			c.deployments.value[0].Spec.Template.Spec.Containers[0].Image, c.daemonSet("plugin").Labels["app.kubernetes.io/version"] = "x", "1.2.3"
		}, "version warning MixedImages", "helm upgrade saw kerf-1.2.3.tgz -n gpus"},
		"another image": {func(c *cluster) { c.deployments.value[0].Spec.Template.Spec.Containers[0].Image = "x" }, "version warning MixedImages", "helm upgrade saw helm/kerf -n gpus"},

		"a gate off":       {func(c *cluster) { c.gates.value["DRAConsumableCapacity"] = false }, "gates warning GateOff", "--feature-gates=DRAConsumableCapacity=true"},
		"a gate graduated": {func(c *cluster) { delete(c.gates.value, "DRAAdminAccess") }, "", ""},
		"a gate that would not help": {func(c *cluster) { c.server, c.gates.value["DRADeviceTaints"] = "v1.35.0", false },
			"version warning SchedulerMiscounts; version note NoPacking; gates warning GateOff", "which has it on"},
		"hidden gates": {func(c *cluster) {
			c.obstruct(0, "LimitedForms")
			c.gates, c.pods.value[0] = source[map[string]bool]{err: forbidden}, healthy(1).pods.value[0]
		}, "gates unchecked Forbidden; gates warning LimitedForms n0", ""},

		"containerd 1.6":          {func(c *cluster) { c.setRuntime("containerd://1.6.33", nil) }, "cdi problem RuntimeTooOld n0", ""},
		"containerd 1.7":          {func(c *cluster) { c.setRuntime("containerd://1.7.27-k3s1", nil) }, "cdi warning CDIUnconfirmed n0", ""},
		"containerd 1.7 with CDI": {func(c *cluster) { c.setRuntime("containerd://1.7.27", new(true)) }, "", ""},
		"CRI-O":                   {func(c *cluster) { c.setRuntime("cri-o://1.34.1", nil) }, "", ""},
		"Docker":                  {func(c *cluster) { c.setRuntime("docker://28.1.1", nil) }, "cdi warning RuntimeUnknown n0", ""},
		"another CDI directory":   {func(c *cluster) { c.gpuNodes.value[0].Status.Plugin.CDISpecDirs = []string{"/etc/cdi"} }, "cdi problem CDIDirUnread n0", ""},

		"all that a plugin says": {func(c *cluster) {
			c.obstruct(1, "DevicePluginFound", "MIGManagerFound", "RuntimeLacksCDI", "GPULost", "New")
		},
			"cdi problem RuntimeLacksCDI n1; rivals problem DevicePluginFound n1; rivals problem MIGManagerFound n1; gpus problem GPULost n1; gpus warning New n1",
			"kubectl label node n1 nvidia.com/gpu.deploy.mig-manager=false"},
		"no driver":        {func(c *cluster) { c.obstruct(0, "NoGPUs"); c.slices.value = c.slices.value[2:] }, "driver-root problem NoGPUs n0", "said on 0"},
		"a driver upgrade": {func(c *cluster) { c.obstruct(0, "DriverUpgrade"); c.slices.value = c.slices.value[2:] }, "driver-root warning DriverUpgrade n0", "k8s-driver-manager"},
		"a later plugin's fault": {func(c *cluster) {
			c.gpuNodes.value[0].Status.Conditions[1] = metav1.Condition{Type: "Healthy", Status: "False", Reason: "Novel"}
			c.gpuNodes.value[0].Status.Notices = []v1alpha1.Notice{{Reason: "Novel"}}
		}, "gpus problem Novel n0", ""},
		"no preflight": {func(c *cluster) { c.pluginTemplate().Containers[0].Args = []string{"--preflight=false"} }, "rivals unchecked PreflightOff", ""},

		"a plugin that is not ready": {func(c *cluster) {
			c.obstruct(0)
			c.gpuNodes.value[0].Status.Conditions[0] = metav1.Condition{Type: "Ready", Status: "False", Message: "not registered"}
			c.slices.value = c.slices.value[2:]
		}, "plugins problem PluginNotReady n0; slices problem SlicesMissing n0", "not registered"},
		"a crash loop, with outdated notices": {func(c *cluster) {
			c.obstruct(0, "DevicePluginFound")
			c.pods.value[0].Status = *parse[corev1.PodStatus](`{phase: Running, initContainerStatuses: [{name: simulator, ready: true, state: {terminated: {}}}],
				containerStatuses: [{name: plugin, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 1, message: "starting\nError: bad flag\n"}}}]}`)
		}, without("plugins problem PluginCrashing n0") + "; slices problem SlicesWithoutPlugin n0", `"detail":"Error: bad flag"`},
		"between two crashes":    {func(c *cluster) { c.crashed(time.Minute) }, "plugins problem PluginCrashing n0", "logs --previous -c plugin kerf-plugin-n0"},
		"long after the crashes": {func(c *cluster) { c.crashed(time.Hour) }, "", ""},
		"files missing for each GPU": {func(c *cluster) {
			c.gpuNodes.value[0].Status.Notices = []v1alpha1.Notice{{Reason: "DriverIncomplete", Message: "gpu-a: no file"}, {Reason: "DriverIncomplete", Message: "gpu-b: no file"}}
		}, "driver-root problem DriverIncomplete n0", `"detail":"no file"`},
		"no image": {func(c *cluster) {
			c.pods.value[0].Status = *parse[corev1.PodStatus](`{phase: Pending, containerStatuses: [{name: plugin, state: {waiting: {reason: ImagePullBackOff}}}]}`)
			c.slices.value = c.slices.value[2:]
		}, without("plugins problem PluginNotStarted n0"), "ImagePullBackOff"},
		"no plugin on a cordoned node": {func(c *cluster) {
			c.removePlugin()
			c.nodes.value[0].Spec.Taints[0].Key = corev1.TaintNodeUnschedulable
		}, without("plugins problem PluginMissing n0"), ""},
		"a taint":     {func(c *cluster) { c.removePlugin(); c.nodes.value[0].Spec.Taints[0].Key = "team" }, without("plugins problem TaintNotTolerated n0"), "team:NoSchedule"},
		"a dead node": {func(c *cluster) { c.nodes.value[0].Status.Conditions[0].Status = "Unknown" }, without("plugins problem NodeNotReady n0") + "; slices problem SlicesWithoutPlugin n0", ""},
		"a migration": {func(c *cluster) {
			c.pods.value, c.slices.value[0].foreign, c.slices.value[1].foreign = c.pods.value[1:], true, true
			c.pluginTemplate().NodeSelector, c.nodes.value[1].Labels["kerf"] = map[string]string{"kerf": "on"}, "on"
		}, "plugins note NodeLeftOut n0; slices note SlicesOfOtherDriver n0", ""},
		"no labels": {func(c *cluster) { c.nodes.value, c.pods.value, c.slices.value = c.nodes.value[2:], nil, nil },
			"driver-root unchecked NoReport; rivals unchecked NoReport; plugins problem NoGPUNodes; gpus unchecked NoReport", ""},
		"another driver's name": {func(c *cluster) { c.driver, c.slices.value = "x", nil }, "plugins problem OtherDriverName", "--driver-name=gpu.nvidia.com"},
		"withheld GPUs": {func(c *cluster) {
			c.gpuNodes.value[1].Spec = *parse[v1alpha1.GPUNodeSpec](`{gpus: [{uuid: a, policy: narrow}, {uuid: b, policy: repair, withheld: true}]}`)
		}, "gpus note GPUsWithheld n1", "the GPUPolicy repair withholds"},
		"a layout without a node": {func(c *cluster) {
			c.policies.value = *parse[[]v1alpha1.GPUPolicy](`[{metadata: {name: a}, spec: {fixedLayout: true, nodeSelector: {matchLabels: {kerf.dev/layout: sized-1}}}, status: {conditions: [{type: Valid}]}},
  {metadata: {name: b}, spec: {fixedLayout: true}, status: {selectedGPUs: 1, governedGPUs: 1, conditions: [{type: Valid}]}}]`)
		}, "gpus warning LayoutUnused", "kerf.dev/layout=sized-1"},
		"drained GPUs": {func(c *cluster) {
			c.nodes.value[1].Annotations = map[string]string{"drained.kerf.dev/GPU-a": "gpu-a"}
		}, "gpus note GPUsDrained n1", "uncordon n1 --gpu gpu-a"},

		"a node that is gone": {func(c *cluster) { c.nodes.value = c.nodes.value[1:] }, "slices problem SlicesOfGoneNode n0", "spec.driver=gpu.nvidia.com,spec.nodeName=n0"},
		"a half-written pool": {func(c *cluster) { c.slices.value[0].pool.Generation++ }, "slices problem PoolIncomplete n0; slices warning OldGeneration n0", "1 of 2 slices"},
		"an old generation": {func(c *cluster) {
			c.slices.value = append(c.slices.value, c.slices.value[0])
			c.slices.value[4].pool.Generation--
		}, "slices warning OldGeneration n0", "kubectl -n gpus delete pod kerf-plugin-n0"},

		"a missing class":    {func(c *cluster) { c.classes.value = c.classes.value[1:] }, "classes problem ClassMissing", "nvidiaNames=true"},
		"no class for sizes": {func(c *cluster) { c.classes.value[4].Name = "other" }, "classes problem ClassMissing", "isolated.gpu.nvidia.com is missing"},
		"MPS off":            {func(c *cluster) { c.classes.value, c.daemonSets.value = c.classes.value[:5], c.daemonSets.value[:1] }, "", ""},
		"the controller down": {func(c *cluster) {
			c.deployments.value[0].Status.ReadyReplicas, c.endpoints.value[0].Endpoints[0].Conditions.Ready = 0, new(false)
		}, "components problem ComponentDown; components problem WebhookDown", "by size are refused, and allocations under a GPUQuota wait"},
		"the scheduler scaled away": {func(c *cluster) {
			c.deployments.value[1].Status.ReadyReplicas, c.deployments.value[1].Spec.Replicas = 0, new(int32(0))
		},
			"components problem ComponentDown", "scale deployment/kerf-scheduler"},
		"one replica down": {func(c *cluster) { c.deployments.value[1].Status.ReadyReplicas = 1 }, "components warning ComponentDegraded", ""},
		"kerf-mps down":    {func(c *cluster) { c.daemonSets.value[1].Status.NumberReady = 1 }, "components problem ComponentDegraded", ""},
		"the plugin alone": {func(c *cluster) { c.deployments.value, c.endpoints.value, c.webhook.value = nil, nil, false }, "", ""},

		"a new controller that starts": {func(c *cluster) { c.upgrade(`state: {waiting: {reason: ContainerCreating}}`) }, "rollouts warning RolloutUnfinished", "1 of 3 pods"},
		"a new controller that crashes": {func(c *cluster) {
			c.upgrade(`state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 1, message: "Error: bad flag"}}`)
		}, "rollouts problem ComponentCrashing cpu; rollouts warning RolloutUnfinished", "Error: bad flag"},
		"one that has just crashed again": {func(c *cluster) { c.upgrade(`restartCount: 1, state: {terminated: {exitCode: 2}}`) },
			"rollouts problem ComponentCrashing cpu; rollouts warning RolloutUnfinished", "logs -c controller new"},
		"a new controller with no image": {func(c *cluster) { c.upgrade(`state: {waiting: {reason: ErrImagePull}}`) },
			"rollouts problem ComponentNotStarted cpu; rollouts warning RolloutUnfinished", "ErrImagePull"},
		"a rollout past its deadline": {func(c *cluster) {
			c.deployments.value[1].Status.Conditions = []appsv1.DeploymentCondition{{Type: "Progressing", Status: "False", Message: "timed out"}}
		}, "rollouts problem RolloutStalled", "kerf-scheduler has stalled: timed out"},
		"a paused rollout": {func(c *cluster) {
			c.deployments.value[1].Spec.Paused, c.deployments.value[1].Status.UpdatedReplicas = true, 0
		}, "rollouts warning RolloutUnfinished", "rollout resume"},
		"old plugins": {func(c *cluster) { c.daemonSets.value[0].Status.UpdatedNumberScheduled = 1 }, "rollouts warning RolloutUnfinished", "daemonset/kerf-plugin"},
		"old MPS pods": {func(c *cluster) {
			c.daemonSets.value[1].Spec.UpdateStrategy.Type, c.daemonSets.value[1].Status.UpdatedNumberScheduled = "OnDelete", 1
		}, "rollouts note PodsOutdated", ""},

		"a scheduler without DRA": {func(c *cluster) {
			c.refuse("hub", "3 Insufficient nvidia.com/gpu. no new claims to deallocate")
			c.refuse("hub", "1 node(s) had untolerated taint(s), 2 Insufficient nvidia.com/gpu.")
		}, "schedulers problem SchedulerBlind", "(2 pending pods)"},
		"a device plugin's node that is full": {func(c *cluster) {
			c.refuse("hub", "1 Insufficient nvidia.com/gpu, 2 cannot allocate all claims.")
			c.nodes.value[2].Status.Allocatable = *parse[corev1.ResourceList](`{nvidia.com/gpu: 8}`)
		}, "", ""},
		"a resource of no class": {func(c *cluster) { c.refuse("hub", "3 Insufficient nvidia.com/gpu.shared.") }, "", ""},
		"a claim refused beside a free GPU": {func(c *cluster) {
			c.refuse("hub", "3 cannot allocate all claims.")
			c.refuse("default-scheduler", "3 cannot allocate all claims.")
			c.gpuNodes.value[0].Status.Summary.FreeGPUs = 1
		}, "schedulers warning SchedulerMayBeBlind", "kerf explain -n hub notebook"},
		"a scheduler that does not run": {func(c *cluster) { c.refuse("hub", "") }, "schedulers warning SchedulerSilent", ""},
		"hidden pending pods":           {func(c *cluster) { c.unbound.err = forbidden }, "schedulers unchecked Forbidden", ""},

		"a claim that a quota refused":    {func(c *cluster) { c.await("resourceClaimTemplateName: whole") }, "", ""},
		"a missing claim":                 {func(c *cluster) { c.await("resourceClaimName: absent") }, "", ""},
		"a claim just made":               {func(c *cluster) { c.await("resourceClaimName: new") }, "", ""},
		"a claim long made":               {func(c *cluster) { c.await("resourceClaimName: old") }, "schedulers warning SchedulerSilent", ""},
		"hidden claims":                   {func(c *cluster) { c.await("resourceClaimName: absent"); c.claims.err = forbidden }, "plugins unchecked Forbidden; schedulers unchecked Forbidden", ""},
		"hidden claims of no pending pod": {func(c *cluster) { c.claims.err = forbidden }, "plugins unchecked Forbidden", ""},
		"a gated pod": {func(c *cluster) {
			c.await("resourceClaimName: old")
			c.unbound.value[0].Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "queue"}}
		}, "", ""},

		"a halt": {func(c *cluster) {
			c.halt.value = &v1alpha1.RecentMove{Pod: "ml/chat-1", Owner: "ReplicaSet/chat", Outcome: "NotReady"}
		},
			"consolidation warning ConsolidationHalted", "kubectl patch gpuconsolidation cluster"},
		"a hidden halt": {func(c *cluster) { c.halt.err = forbidden }, "consolidation unchecked Forbidden", ""},

		"a quota":                {func(c *cluster) { c.addQuota(2, "True") }, "", "1 GPUQuota, valid and counted"},
		"an invalid quota":       {func(c *cluster) { c.addQuota(2, "False") }, "quotas warning QuotaInvalid", "vision is not valid: no such model"},
		"a quota that is behind": {func(c *cluster) { c.addQuota(1, "False") }, "quotas warning QuotaNotCounted", "1 GPUQuota: vision"},
		"a quota on nothing":     {func(c *cluster) { c.addQuota(2, "True"); c.quotas.value[0].Status.Namespaces = 0 }, "quotas warning QuotaSelectsNothing", "vision"},
		"too many guarantees":    {func(c *cluster) { c.addQuota(2, "True"); c.quotas.value[0].Spec.Guaranteed = new(400.0) }, "quotas warning GuaranteesAboveFleet", "400"},
		"hidden quotas":          {func(c *cluster) { c.quotas.err = forbidden }, "quotas unchecked Forbidden", ""},

		"hidden nodes": {func(c *cluster) { c.nodes.value, c.nodes.err = nil, forbidden },
			"version unchecked Forbidden; cdi unchecked Forbidden; plugins unchecked Forbidden; slices unchecked Forbidden; schedulers unchecked Forbidden; cloud unchecked Forbidden", ""},
		"hidden pods": {func(c *cluster) { c.obstruct(0, "DevicePluginFound"); c.pods.value, c.pods.err = nil, forbidden },
			"rivals problem DevicePluginFound n0; plugins unchecked Forbidden; slices unchecked Forbidden", ""},
		"not installed": {func(c *cluster) {
			*c = cluster{server: c.server, gates: c.gates, nodes: c.nodes}
			absent := installed.ErrAbsent
			c.namespace.err, c.pods.err, c.daemonSets.err, c.deployments.err = absent, absent, absent, absent
		}, "version unchecked NotInstalled; driver-root unchecked NotInstalled; rivals unchecked NotInstalled; plugins problem NotInstalled; " +
			"gpus unchecked NotInstalled; classes unchecked NotInstalled; components unchecked NotInstalled; rollouts unchecked NotInstalled", "containerd://2.1.4 on 2 nodes"},
	} {
		t.Run(name, func(t *testing.T) {
			c := healthy(2)
			tc.change(c)
			expectFindings(t, c, tc.want, tc.mentions)
		})
	}
}

func summarize(t *testing.T, report *Report) string {
	var lines []string
	for _, check := range report.Checks {
		if (check.Passed != "") != (check.Status == OK || check.Status == Note) || check.Status.rank() > report.Status.rank() {
			t.Errorf("%+v in a report that is %s", check, report.Status)
		}
		for _, finding := range check.Findings {
			if finding.Seen == "" || finding.Remedy == "" {
				t.Errorf("%+v is incomplete", finding)
			}
			line := fmt.Sprint(check.Name, " ", finding.Severity, " ", finding.Reason)
			for _, node := range finding.Nodes {
				line += " " + node.Name
			}
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "; ")
}

func TestLikeFindingsAreOneInJSON(t *testing.T) {
	c := healthy(2)
	c.obstruct(0, "GPULost")
	c.obstruct(1, "GPULost")
	report := c.judge()
	report.Checks = report.Checks[6:8]
	got, err := json.Marshal(report)
	const want = `{"status":"problem","checks":[{"name":"gpus","status":"problem","findings":[{"severity":"problem","reason":"GPULost",` +
		`"seen":"the driver has lost a GPU","remedy":"drain and reboot the node","command":"kubectl drain n0 --ignore-daemonsets",` +
		`"nodes":[{"name":"n0","detail":"said on 0"},{"name":"n1","detail":"said on 1"}]}]},` +
		`{"name":"slices","status":"ok","passed":"4 slices of 2 nodes, complete and current","findings":[]}]}`
	if diff := cmp.Diff(want, string(got)); err != nil || diff != "" {
		t.Error(err, diff)
	}
}
