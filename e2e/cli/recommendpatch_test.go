package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/image"
	"github.com/kerf-gpu/kerf/e2e/prometheus"
	"github.com/kerf-gpu/kerf/internal/cli/recommend"
)

// No kube-state-metrics knows the history's pods, so they are found by their names.
func TestRecommendedPatchesApply(t *testing.T) {
	c := use(t)
	template := func(name, resources, more string) string {
		return fmt.Sprintf(`{metadata: {labels: {app: %s}}, spec: {terminationGracePeriodSeconds: 1, %s
  containers: [{name: main, image: %q, command: [kerf-sim, work], resources: %s}]}}`, name, more, image.KerfName, resources)
	}
	scaled := func(kind, name, template string) string {
		return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s, namespace: serving}, spec: {replicas: 0, selector: {matchLabels: {app: %[2]s}}, template: %[3]s}}`, kind, name, template)
	}
	const whole = `{limits: {nvidia.com/gpu: 1, memory: 1Gi}, requests: {nvidia.com/gpu: 1}}`
	apply(t,
		scaled("Deployment", "plain", template("plain", whole, "")),
		scaled("StatefulSet", "claimed", template("claimed", `{claims: [{name: gpu}]}`, `resourceClaims: [{name: gpu, resourceClaimTemplateName: one-gpu}],`)),
		fmt.Sprintf(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly, namespace: serving}, spec: {suspend: true, schedule: "@daily", jobTemplate: {spec: {template: %s}}}}`,
			template("nightly", whole, "restartPolicy: Never,")),
		fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: eval, namespace: serving}, spec: {suspend: true, template: %s}}`, template("eval", whole, "restartPolicy: Never,")))
	past := prometheus.DCGM{Start: afterHours(0), End: afterHours(1)}
	for i, pod := range []string{"plain-7d4b9c8f6d-x2x9z", "claimed-0", "nightly-29538720-b4c5d", "eval-x7k2p"} {
		past.Devices = append(past.Devices, prometheus.Device{
			Node: "node-1", Index: i, Model: "NVIDIA H100 80GB HBM3", MemoryMiB: 81000,
			Pods: []prometheus.Pod{{Namespace: "serving", Name: pod, Use: prometheus.Steady(6000, 0.1)}},
		})
	}
	server, err := prometheus.Backfill(t.Context(), prometheus.OpenMetrics(past), t.TempDir())
	must(t, err)
	defer server.Close()
	args := []string{"recommend", "--prometheus", server.URL, "--window=1h", "--end=2026-03-02 01:00", "--min-history=30m"}
	printed := kerf(t, args...).expect(t, 0, "A Job's request cannot change", "replaces the claim template one-gpu", "by name alone").stdout

	// Without Kerf's series, the page has waste and no cost.
	kerf(t, append([]string{"report", "-o=-", "--prices=deployments/cost/prices.csv"}, args[1:]...)...).expect(t, 0, "cost and use over time are left out", "4 too large", "GPU-hours ($")

	// The text from the first comment on is a script.
	repo, err := cluster.RepoRoot()
	must(t, err)
	_, commands, _ := strings.Cut(printed, "\n#")
	shell := exec.CommandContext(t.Context(), "sh", "-ec", "#"+commands)
	shell.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig(), "PATH="+filepath.Join(repo, ".local/tools/kubernetes"))
	if output, err := shell.CombinedOutput(); err != nil || strings.Count(string(output), " patched\n") != 3 {
		t.Fatalf("%v:\n%s", err, output)
	}
	const size = `"kerf.dev/gpu-compute":"12","kerf.dev/gpu-memory":"8Gi"`
	for object, want := range map[string]string{
		"deployment/plain":    `{"limits":{` + size + `,"memory":"1Gi"}}`,
		"statefulset/claimed": `{"limits":{` + size + `}}`,
		"cronjob/nightly":     `{"limits":{` + size + `,"memory":"1Gi"}}`,
	} {
		if got := kubectl(t, "get", "-n=serving", object, "-o=jsonpath={.spec..resources}{.spec..resourceClaims}"); strings.TrimSpace(got) != want {
			t.Errorf("%s has %s, want %s", object, got, want)
		}
	}
	for _, w := range decode[recommend.Report](t, kerf(t, append(args, "-o=json")...).expect(t, 0)).Workloads {
		if w.Kind != "Job" && w.Outcome != recommend.Keep {
			text, _ := json.Marshal(w)
			t.Errorf("after its patch: %s", text)
		}
	}

	// The pod gets the partition that was named.
	kubectl(t, "scale", "-n=serving", "deployment/plain", "--replicas=1")
	kubectl(t, "rollout", "status", "-n=serving", "deployment/plain", "--timeout=3m")
	claim := kubectl(t, "get", "-n=serving", "pods", "-l=app=plain", "-o=jsonpath={.items[0].status.resourceClaimStatuses[0].resourceClaimName}")
	if device := kubectl(t, "get", "-n=serving", "resourceclaim", strings.TrimSpace(claim), "-o=jsonpath={.status.allocation.devices.results[0].device}"); !strings.Contains(printed, "1g.10gb") || !strings.Contains(device, "1g") || !strings.Contains(device, "10gb") {
		t.Errorf("the pod has %s, want a 1g.10gb", device)
	}
	kubectl(t, "delete", "-n=serving", "deployment/plain", "--cascade=foreground")
	kubectl(t, "wait", "-n=serving", "--for=delete", "resourceclaim/"+strings.TrimSpace(claim), "--timeout=3m")
}
