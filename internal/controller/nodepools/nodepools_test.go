package nodepools

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

const (
	whole   = "nvidia.com/gpu: 1"
	seventh = "nvidia.com/mig-1g.10gb: 1"
	h100    = "gpus: {model: H100-80GB, count: 1}"
	l4      = "gpus: {model: L4, count: 1}"
)

func TestWhichPodsGetANode(t *testing.T) {
	const volume = "volumes: [{name: data, persistentVolumeClaim: {claimName: %}}]"
	mounts := func(claim string) string { return strings.Replace(volume, "%", claim, 1) }
	for name, test := range map[string]struct {
		count                     int
		limits, spec, want, event string
	}{
		"partitions share":   {14, seventh, "", "large large", "requested in pool large"},
		"the cheaper pool":   {1, whole, "", "small", "requested in pool small"},
		"no GPU":             {1, "cpu: 1", "", "", ""},
		"CPU fills a node":   {2, seventh + ", cpu: 40", "", "large large", ""},
		"too much CPU":       {1, seventh + ", cpu: 65", "", "", "a node of large has 64 of cpu, and the pod asks for 65"},
		"another resource":   {1, whole + ", example.com/nic: 1", "", "", "has 0 of example.com/nic"},
		"too many GPUs":      {1, "nvidia.com/gpu: 2", "", "", "a node of small has 1x NVIDIA L4, which cannot give 2 x whole GPU"},
		"an unknown label":   {1, whole, "nodeSelector: {disk: fast}", "", "a node of kept, large, small is not known to have the label disk=fast"},
		"a zone":             {1, whole, "nodeSelector: {topology.kubernetes.io/zone: b}", "large@b", ""},
		"a taint":            {1, whole, "nodeSelector: {pool: kept}", "", "has the taint team=a:NoSchedule"},
		"a toleration":       {1, whole, "tolerations: [{key: team, operator: Exists}]", "kept", ""},
		"a missing volume":   {1, whole, mounts("none"), "", `"none" not found`},
		"an unbound volume":  {1, whole, mounts("unbound"), "", "a new node would bring none"},
		"a volume to come":   {1, whole, mounts("later"), "small", ""},
		"a volume in a zone": {1, whole, mounts("zonal"), "large@a", ""},
		"kept apart": {3, seventh, `affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
		  [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: model}}}]}}`, "large large large", ""},
		"all devices":    {2, "", "resourceClaims: [{name: gpus, resourceClaimName: all}]", "small", ""},
		"admin access":   {1, "", "resourceClaims: [{name: gpus, resourceClaimName: monitor}]", "", ""},
		"a bad selector": {1, "", "resourceClaims: [{name: gpus, resourceClaimName: bad}]", "", "a selector of its claims fails"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.addPool("large", h100+", zones: [a, b], allocatable: {cpu: 64}")
			w.addPool("small", l4)
			w.addPool("kept", "gpus: {model: T4, count: 1}, taints: [{key: team, value: a, effect: NoSchedule}]")
			w.create(&storagev1.StorageClass{}, `{metadata: {name: late}, provisioner: disk, volumeBindingMode: WaitForFirstConsumer}`)
			w.create(&corev1.PersistentVolume{}, `{metadata: {name: disk}, spec: {nodeAffinity: {required: {nodeSelectorTerms:
			  [{matchExpressions: [{key: topology.ebs.csi.aws.com/zone, operator: In, values: [a]}]}]}}}}`)
			for claim, spec := range map[string]string{"unbound": "", "later": "storageClassName: late", "zonal": "volumeName: disk"} {
				w.create(&corev1.PersistentVolumeClaim{}, `{metadata: {namespace: team, name: %s}, spec: {%s}}`, claim, spec)
			}
			for claim, request := range map[string]string{
				"all": "allocationMode: All", "monitor": "allocationMode: All, adminAccess: true",
				"bad": `allocationMode: ExactCount, count: 1, selectors: [{cel: {expression: 'device.attributes["gpu.nvidia.com"].colour == "red"'}}]`,
			} {
				w.create(&resourceapi.ResourceClaim{}, `{metadata: {namespace: team, name: %s}, spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com, %s}}]}}}`, claim, request)
			}
			w.addPods(test.count, test.limits, test.spec)
			w.expect(0, test.want)
			w.expectEvent(test.event)
			w.restart()
			w.expect(time.Minute, test.want)
			w.removePods()
			w.expect(0, "")
		})
	}
}

func TestQuotasAndPoliciesBoundTheRequests(t *testing.T) {
	w := newWorld(t)
	w.addPool("large", h100)
	w.create(&corev1.Namespace{}, `{metadata: {name: team}}`)
	w.create(&v1alpha1.GPUQuota{}, `{metadata: {name: team}, spec: {namespaceSelector: {}, limit: 3}, status: {models: [{model: L4, gpus: 1}]}}`)
	w.addPods(5, whole, "")
	w.expect(0, "large large")
	w.expectEvent("would take GPUQuota team over its limit")
	w.create(&v1alpha1.GPUPolicy{}, `{metadata: {name: cut}, spec: {forms: [mig]}}`)
	w.expect(0, "")
}

func TestAFailedLaunchFallsToTheNextPool(t *testing.T) {
	w := newWorld(t)
	w.addPool("spot", l4+", price: 1")
	w.addPool("reserved", l4+", price: 2, maxNodes: 1")
	w.addPool("last", l4+", price: 3")
	w.addPods(3, whole, "")
	w.expect(0, "spot spot spot")
	for i, source := range []string{"default-scheduler", "karpenter", "karpenter"} {
		w.create(&corev1.Event{}, `{metadata: {namespace: kerf-system, name: e%d}, involvedObject: {uid: %q}, reason: FailedScheduling, source: {component: %s}, message: over the limits}`,
			i, w.standIns()[i].UID, source)
	}
	w.expect(time.Second, "spot reserved last")
	if ready := meta.FindStatusCondition(w.pool("spot").Status.Conditions, v1alpha1.PoolReady); ready.Reason != "LaunchFailed" || !strings.Contains(ready.Message, "over the limits") {
		t.Errorf("the pool is %+v", ready)
	}
	w.register("mute", w.standIns()[0], nil, "")
	w.restart()
	w.expect(15*time.Minute, "reserved last last")
	w.expectEvent("the node mute offered no GPUs within 15m0s")
	w.expect(time.Second, "last")
	w.expect(asideTime, "last spot spot")
	if stage := w.node("mute").Labels[v1alpha1.InServiceLabel]; stage != "false" {
		t.Errorf("the mute node, labelled %q, would swallow the next stand-in", stage)
	}
}

func TestAnArrivingNodeIsCountedOnce(t *testing.T) {
	w := newWorld(t)
	w.addPool("large", h100+", autoscaler: ClusterAutoscaler")
	w.addPods(14, seventh, "")
	w.expect(0, "large large")
	first := w.standIns()
	w.register("one", first[1], nil, "{key: starting, effect: NoSchedule}")
	w.expect(time.Minute, "large large")
	w.publish("one", "H100-80GB")
	w.expect(time.Second, "large")
	// Its first taint lasts, which is no reason to doubt the pool.
	w.expect(2*settleTime, "large")
	if w.expect(2*settleTime, "large"); w.standIns()[0].UID != first[0].UID {
		t.Error("the request was made again")
	}
	w.addPods(1, seventh, "")
	w.expect(0, "large large")
	standIns := w.standIns()
	if old := standIns[len(standIns)-1].Spec.Affinity.NodeAffinity.String(); !strings.Contains(old, "host-one") {
		t.Errorf("the new stand-in fits on the old node: %s", old)
	}
}

func TestAPoolIsRememberedAtZero(t *testing.T) {
	w := newWorld(t)
	w.addPool("any", "price: 1")
	w.addPods(1, whole, "nodeSelector: {disk: fast}, tolerations: [{key: gpu, operator: Exists}]")
	w.expect(0, "")
	w.expectEvent("no GPUNodePool is ready")
	w.register("one", corev1.Pod{}, labels.Set{"pool": "any", "disk": "fast", corev1.LabelTopologyZone: "a"}, "{key: gpu, effect: NoSchedule}")
	w.publish("one", "L4")
	w.setClaims("one", 1)
	w.expect(0, "")
	last := w.node("one")
	last.Spec.Taints = append(last.Spec.Taints, corev1.Taint{Key: "maintenance", Effect: corev1.TaintEffectNoSchedule})
	testcheck.Must(t, w.api.Update(t.Context(), &last))
	w.expect(settleTime, "any")
	testcheck.Must(t, w.api.Delete(t.Context(), &last))
	w.restart()
	w.addPods(1, whole, "")
	w.addPods(1, whole+", cpu: 17", "tolerations: [{operator: Exists}]")
	if w.expect(0, "any"); w.pool("any").Status.Products != "1x NVIDIA L4" {
		t.Errorf("the status is %+v", w.pool("any").Status)
	}
}

func TestANodeThatDidNotHelpIsNotAskedForAgain(t *testing.T) {
	w := newWorld(t)
	w.addPool("small", l4)
	w.addPods(1, whole, "")
	w.expect(0, "small")
	w.register("one", w.standIns()[0], nil, "")
	w.publish("one", "L4")
	w.expect(0, "")
	w.expect(settleTime, "")
	w.expectEvent("has had the empty node one")
	testcheck.Must(t, w.api.Delete(t.Context(), new(w.node("one"))))
	w.expect(barTime/2, "")
	w.expect(barTime, "small")
}

func TestClusterAutoscalerKeepsANodeJustWhileItHasClaims(t *testing.T) {
	w := newWorld(t)
	w.addPool("small", l4+", autoscaler: ClusterAutoscaler")
	w.create(&corev1.Node{}, `{metadata: {name: kept, labels: {pool: small}, annotations: {%s: "true"}}}`, scaleDownDisabled)
	w.register("plain", corev1.Pod{}, labels.Set{"pool": "small"}, "")
	w.publish("kept", "L4")
	w.publish("plain", "L4")
	for _, claims := range []int{1, 0, 2} {
		w.setClaims("kept", claims)
		w.setClaims("plain", claims)
		w.expect(0, "")
		if kept, plain := w.node("kept").Annotations, w.node("plain").Annotations; len(kept) != 1 || (plain[scaleDownDisabled] == "true") != (claims > 0) {
			t.Errorf("with %d claims, the annotations are %v and %v", claims, kept, plain)
		}
	}
	testcheck.Must(t, w.api.Delete(t.Context(), new(w.pool("small"))))
	w.expect(0, "")
	if n := w.node("plain"); n.Annotations[fleet.HoldsClaimsAnnotation] != "" || n.Labels[v1alpha1.InServiceLabel] != "" {
		t.Errorf("without a pool, the node is %+v", n.ObjectMeta)
	}
}

func TestTheOrderOfPodsChangesNoPlan(t *testing.T) {
	w := newWorld(t)
	w.addPool("large", h100)
	w.addPods(2, "nvidia.com/mig-3g.40gb: 1", "")
	w.addPods(2, "nvidia.com/mig-4g.40gb: 1", "")
	w.expect(0, "large large")
	testcheck.Must(t, w.api.Delete(t.Context(), new(w.pool("large"))))
	w.expect(0, "")
	w.expectEvent("there is no GPUNodePool")
}

func TestASlipInAPoolIsNamed(t *testing.T) {
	w := newWorld(t)
	w.addPool("first", l4)
	w.create(&v1alpha1.GPUNodePool{}, `{metadata: {name: second}, spec: {nodeSelector: {pool: first}, %s}}`, h100)
	w.addPool("effect", l4+", taints: [{key: team, effect: noschedule}]")
	w.addPool("unit", l4+", allocatable: {memory: 16}")
	w.addPool("both", l4+", labels: {pool: other}")
	w.addPool("space", l4+", labels: {disk: very fast}")
	w.expect(0, "")
	for name, words := range map[string]string{"second": "the same nodeSelector", "effect": "write NoSchedule", "unit": "such as 64Gi", "both": "different values", "space": "the label disk"} {
		if ready := meta.FindStatusCondition(w.pool(name).Status.Conditions, v1alpha1.PoolReady); !strings.Contains(ready.Message, words) {
			t.Errorf("%s is %+v, want %q", name, ready, words)
		}
	}
}
