package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/e2e/image"
	"github.com/kerf-gpu/kerf/internal/cli/manifest"
	"github.com/kerf-gpu/kerf/internal/fleet"
)

func awaitPod(t *testing.T, name, condition string) {
	t.Helper()
	kubectl(t, "wait", "--namespace=research", "pod/"+name, "--for=condition="+condition, "--timeout=2m")
}

func saved(t *testing.T, documents ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yaml")
	must(t, os.WriteFile(path, []byte(strings.Join(documents, "\n---\n")), 0o600))
	return path
}

func podWith(name, spec, resources string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: research}, spec: {terminationGracePeriodSeconds: 1, %s
  containers: [{name: main, image: %q, command: [kerf-sim, work], resources: {%s}}]}}`, name, spec, image.KerfName, resources)
}

func TestExplainPendingPods(t *testing.T) {
	crowdedOut := workload{namespace: "research", name: "crowded-out", class: "mig.nvidia.com", selector: h100 + `a.index == 1 && a.profile == "4g.40gb"`}
	apply(t, append(crowdedOut.manifests(),
		podWith("greedy", "", "limits: {nvidia.com/gpu: 1, cpu: 5000}"),
		podWith("two-gpus", "", "limits: {nvidia.com/gpu: 2}"),
		podWith("orphan", "resourceClaims: [{name: gpu, resourceClaimTemplateName: absent}],", "claims: [{name: gpu}]"),
		podWith("unserved", "schedulerName: stopped,", "limits: {nvidia.com/gpu: 1}"),
	)...)
	for _, name := range []string{"crowded-out", "greedy", "two-gpus"} {
		awaitPod(t, name, "PodScheduled=false")
	}
	for name, texts := range map[string][]string{
		"pod/crowded-out":           {"does not fit: needs 4g.40gb", "Ask for the profile 3g.40gb", "Ask for the index 3", "claim serving/chat ", "pod embed"},
		"resourceclaim/crowded-out": {"does not fit: needs 4g.40gb"},
		"greedy":                    {"there is none with 5k of cpu left", "Ask for less cpu", "The scheduler last said: 0/", "Insufficient cpu"},
		"two-gpus":                  {"no node has room for more than 1", "resources.limits: {nvidia.com/gpu: 1}", "Move or end the claim in the way"},
		"orphan":                    {"there is no ResourceClaimTemplate absent in the namespace research"},
		"unserved":                  {"check that stopped is running"},
	} {
		awaitKerf(t, []string{"explain", "-n", "research", name}, 3, texts...)
	}
	kerf(t, "explain", "-n", "research", "notebook").expect(t, 0, "has its devices on node-1", "-shared", "compute: 250, memory: 20Gi")
	kerf(t, "explain", "notebook").expect(t, 1, "there is no pod notebook in the namespace default")
}

func TestASuggestionIsScheduled(t *testing.T) {
	slipped := workload{namespace: "research", name: "slipped", class: "gpu.nvidia.com", selector: h100 + `a.index < 2 && a.profil == "4G.40GB"`}
	apply(t, slipped.manifests()...)
	awaitPod(t, "slipped", "PodScheduled=false")
	type change struct{ Field, Value string }
	report := decode[struct {
		Subjects []struct {
			Fixes []struct {
				Node    string
				Changes []change
			}
		}
	}](t, kerf(t, "explain", "-n", "research", "slipped", "-o", "json").expect(t, 3))
	fix := report.Subjects[0].Fixes[0]
	if len(fix.Changes) != 2 || fix.Changes[0] != (change{"deviceClassName", "mig.nvidia.com"}) {
		t.Fatalf("%+v", fix)
	}

	mended := workload{namespace: "research", name: "mended", class: fix.Changes[0].Value, selector: fix.Changes[1].Value}
	kerf(t, "explain", "-f", saved(t, mended.manifests()...)).expect(t, 0, "Pod research/mended fits, on "+fix.Node)
	apply(t, mended.manifests()...)
	awaitPod(t, "mended", "PodScheduled")
	// A passing warning of the kubelet counts against the pod until it has a sandbox.
	awaitKerf(t, []string{"explain", "-n", "research", "mended"}, 0, "has its devices on "+fix.Node, "-mig-3g-40gb-")
}

func TestExplainQuotesTheKubelet(t *testing.T) {
	refused := workload{namespace: "research", name: "refused", class: "shared.gpu.nvidia.com", selector: h100 + "a.index == 2"}.manifests()
	refused[0] = strings.Replace(refused[0], "requests: [", `config: [{requests: [gpu], opaque: {driver: gpu.nvidia.com, parameters:
  {apiVersion: resource.nvidia.com/v1beta1, kind: GpuConfig, sharing: {strategy: MPS}}}}], requests: [`, 1)
	kerf(t, "explain", "-f", saved(t, refused...)).expect(t, 3, "MPS would shut the other claims out")

	// Admission keeps from this cluster's nodes every config that Prepare would refuse, so a volume fails in its place.
	const refusal = `configmap "absent" not found`
	apply(t, strings.Replace(podWith("unprepared", "volumes: [{name: v, configMap: {name: absent}}],", "limits: {nvidia.com/gpu: 1}"),
		"name: main,", "name: main, volumeMounts: [{name: v, mountPath: /v}],", 1))
	eventually(t, func() error {
		if r := kerf(t, "explain", "-n", "research", "unprepared"); r.code != 3 || !strings.Contains(r.stdout, "The kubelet last said: ") || !strings.Contains(r.stdout, refusal) {
			return fmt.Errorf("%+v", r)
		}
		return nil
	})
}

func TestDevicesOfTheClusterAndOfItsDump(t *testing.T) {
	args := []string{"devices", "--node=node-1", "--selector", `device.attributes["gpu.nvidia.com"].type in ["gpu", "shared"]`}
	// The claim of an earlier test's pod is released some time after the pod has gone.
	live := awaitKerf(t, args, 0, "held by research/train (pod train)", "blocked by serving/chat (pod chat) and 1 more",
		"free, shared by research/notebook (pod notebook); left {compute: 750, memory: 61079Mi, shares: 47}", "Matching: 8. Free: 3.")
	// A dump may catch the plugin rewriting its slices.
	eventually(t, func() error {
		dump := saved(t, kubectl(t, "get", "resourceslices,resourceclaims,deviceclasses,nodes", "--all-namespaces", "-o", "yaml"))
		if diff := cmp.Diff(live.stdout, kerfOn(t, os.DevNull, append(args, "--slices", dump)...).stdout); diff != "" {
			return errors.New(diff)
		}
		return nil
	})
	kerf(t, "devices").expect(t, 0, "BLOCKED", "--all lists them")
}

func TestExplainNeedsOnlyItsDocumentedRights(t *testing.T) {
	grant(t, "explain", `{apiGroups: [resource.k8s.io], resources: [resourceslices, resourceclaims, deviceclasses, devicetaintrules], verbs: [list]},
		{apiGroups: [""], resources: [pods], verbs: [get]}`, "")
	eventually(t, func() error {
		if r := kerf(t, "explain", "--as=explain", "-n", "research", "train"); r.code != 0 {
			return fmt.Errorf("%+v", r)
		}
		return nil
	})
}

func TestTheAssumedClassesAreTheCharts(t *testing.T) {
	rendered, err := use(t).Helm(t.Context(), "template", "kerf", "helm/kerf", "--kube-version=1.37.0", "--show-only=templates/deviceclasses.yaml")
	must(t, err)
	var chart manifest.Objects
	must(t, chart.Read("chart", strings.NewReader(rendered), manifest.Written, ""))
	got, want := map[string]resourceapi.DeviceClassSpec{}, map[string]resourceapi.DeviceClassSpec{}
	for _, class := range chart.Classes {
		want[class.Name] = class.Spec
	}
	for name, class := range fleet.ChartClasses("gpu.nvidia.com") {
		got[name] = class.Spec
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
