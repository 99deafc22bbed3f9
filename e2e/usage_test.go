package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/model"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/image"
	"github.com/kerf-gpu/kerf/e2e/prometheus"
	"github.com/kerf-gpu/kerf/internal/sim"
)

// workers returns a claim, and for each set of flags an unprivileged pod NAME-N
// that runs kerf-sim work on it.
func (w workload) workers(flags ...string) []string {
	manifests := []string{w.claim()}
	for i, line := range flags {
		manifests = append(manifests, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s-%d, namespace: %s}, spec: {
  resourceClaims: [{name: gpu, resourceClaimName: %[1]s}],
  containers: [{name: main, image: %[4]q, command: [kerf-sim, work, %[5]s], resources: {claims: [{name: gpu}]},
    securityContext: {runAsUser: 1000, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}}`,
			w.name, i, w.namespace, image.KerfName, strings.ReplaceAll(line, " ", ", ")))
	}
	return manifests
}

// reading is a query that must give one number.
type reading struct {
	query        string
	want, within float64
}

func (e *env) awaitReadings(server *prometheus.Server, readings ...reading) {
	e.t.Helper()
	e.eventually(func() (wrong error) {
		for _, r := range readings {
			got, err := server.Query(e.ctx(), r.query)
			e.must(err)
			if len(got) != 1 || !(math.Abs(float64(got[0].Value)-r.want) <= r.within) {
				wrong = errors.Join(wrong, fmt.Errorf("%s: want %g within %g, got %v", r.query, r.want, r.within, got))
			}
		}
		return wrong
	})
}

func TestPrometheusLearnsWhatEachClaimUses(t *testing.T) {
	e := use(t)
	// The targets are fixed at the start, and the test before may have just replaced a pod.
	for _, node := range e.Nodes {
		e.awaitPluginPod(node.Name)
	}
	e.must(e.AwaitController(t.Context()))
	server, err := prometheus.Start(t.Context(), e.Cluster, t.TempDir())
	e.must(err)
	t.Cleanup(func() { e.must(server.Close()) })

	const shared, partition, whole = "shared.gpu.nvidia.com", "mig.nvidia.com", "gpu.nvidia.com"
	a, b := e.namespace("usage-a"), e.namespace("usage-b")
	h100 := func(index int) string { return fmt.Sprintf(`a.architecture == "Hopper" && a.index == %d`, index) }
	e.apply(slices.Concat(
		workload{namespace: a, name: "ten", class: shared, selector: h100(0)}.workers("--busy=10 --memory=100"),
		workload{namespace: a, name: "thirty", class: shared, selector: h100(0)}.workers("--busy=30 --memory=300"),
		workload{namespace: b, name: "fifty", class: shared, selector: h100(0)}.workers("--busy=50 --memory=500 --memory-busy=25"),
		workload{namespace: a, name: "hopper", class: partition, selector: h100(1) + ` && a.profile == "3g.40gb"`}.workers("--busy=60 --memory=600 --tensor-busy=45"),
		workload{namespace: a, name: "client", class: "mps.gpu.nvidia.com", selector: h100(2), request: "capacity: {requests: {memory: 1Gi, compute: 500}}"}.workers("--busy=40 --memory=800"),
		workload{namespace: b, name: "pair", class: whole, selector: h100(3)}.workers("--busy=20 --memory=200", "--busy=15 --memory=50"),
		workload{namespace: b, name: "ampere", class: partition, selector: `a.architecture == "Ampere" && a.profile == "1g.5gb"`}.workers("--busy=70 --memory=700"),
		workload{namespace: b, name: "idle", class: whole, selector: `a.productName == "NVIDIA L4"`}.workers("--memory=900"),
	)...)
	e.steer(e.Nodes[0], func(m *sim.Machine) error { return m.RaiseXID(7, sim.WholeGPU, 119) })
	t.Cleanup(func() {
		e.steer(e.Nodes[0], func(m *sim.Machine) error { return m.ResetGPU(7) })
		e.awaitTaints(e.Nodes[0])
	})
	e.awaitRunning(a, "", 4)
	e.awaitRunning(b, "", 5)

	const cardTime = `deriv(kerf_gpu_allocated_seconds_total[1m]) + deriv(kerf_gpu_unallocated_seconds_total[1m])`
	e.awaitReadings(server,
		reading{`kerf_claim_utilization_ratio{namespace="usage-a", claim="ten", node="node-1"}`, 0.10, 0.02},
		reading{`kerf_claim_utilization_ratio{namespace="usage-a", claim="thirty"}`, 0.30, 0.02},
		reading{`kerf_claim_utilization_ratio{namespace="usage-b", claim="fifty"}`, 0.50, 0.02},
		reading{`kerf_pod_utilization_ratio{namespace="usage-b", pod="fifty-0"}`, 0.50, 0.02},
		reading{`kerf_gpu_utilization_ratio{node="node-1", gpu="0"}`, 0.90, 0.02},
		reading{`kerf_claim_memory_used_bytes{claim="thirty"}`, 300 << 20, 0},

		reading{`kerf_claim_utilization_ratio{claim="hopper"}`, 0.60, 0.02},
		reading{`deriv(kerf_claim_busy_seconds_total{claim="hopper"}[4s]) and kerf_claim_allocated_ratio`, 0.60 * (3.0/7 + 4.0/8) / 2, 0.05},
		reading{`kerf_claim_memory_used_bytes{claim="ampere"}`, 700 << 20, 0},
		reading{`kerf_claim_memory_used_bytes{claim="client"}`, 800 << 20, 0},
		reading{`absent({__name__=~"kerf_(claim|pod)_(utilization_ratio|idle_seconds|busy_seconds_total)", claim=~"ampere|client"})`, 1, 0},

		reading{`count(kerf_claim_pod_info{claim="pair"})`, 2, 0},
		reading{`kerf_pod_utilization_ratio{pod="pair-1"}`, 0.15, 0.02},
		reading{`kerf_claim_memory_used_bytes{claim="pair"}`, 250 << 20, 0},
		reading{`deriv(kerf_claim_allocated_seconds_total{claim="pair"}[4s]) and kerf_claim_allocated_ratio`, 1, 0.05},
		reading{`deriv(kerf_gpu_allocated_seconds_total{node="node-1", gpu="3"}[4s])`, 1, 0.05},
		reading{`count(abs(` + cardTime + ` - 1) < 0.02)`, 14, 0},

		reading{`DCGM_FI_DEV_GPU_UTIL{namespace="usage-a", pod="thirty-0", container="main", Hostname="node-1"}`, 30, 2},
		reading{`DCGM_FI_DEV_MEM_COPY_UTIL{dra_claim_name="fifty"}`, 25, 2},
		reading{`DCGM_FI_DEV_FB_USED{pod="ampere-0", GPU_I_PROFILE="1g.5gb"}`, 700, 0},
		reading{`DCGM_FI_PROF_PIPE_TENSOR_ACTIVE{pod="hopper-0"}`, 0.45, 0.02},
		reading{`DCGM_FI_DEV_XID_ERRORS > 0`, 119, 0},
		reading{`count(count by (__name__) ({__name__=~"DCGM_FI_.+"}))`, 14, 0},

		reading{`absent({job="kerf-plugin", namespace="kerf-system"})`, 1, 0},
		reading{`sum(up{job="kerf-plugin", node=~"node-.", pod=""})`, 2, 0},
		reading{`up{job="kerf-controller"}`, 1, 0},
	)
	e.checkAlerts(server)
	e.checkDashboard(server)

	plugin := e.kubectl("get", "pods", "--namespace", cluster.Namespace, "--selector=app.kubernetes.io/component=plugin", "--output=jsonpath={.items[0].metadata.name}")
	for _, path := range []string{"metrics", "usage"} {
		if body, err := e.Client.CoreV1().Pods(cluster.Namespace).ProxyGet("https", plugin, "8443", path, nil).DoRaw(e.ctx()); !apierrors.IsUnauthorized(err) {
			t.Errorf("a caller without a token asked for /%s: %v %.200s", path, err, body)
		}
	}
}

// checkAlerts expects one idle claim, one faulty GPU and nothing else.
func (e *env) checkAlerts(server *prometheus.Server) {
	rules, err := prometheus.Rules(e.ctx(), e.Cluster, "monitoring.rules.idleSeconds=1")
	e.must(err)
	firing := map[string]string{"KerfClaimIdle": `{claim="idle"}`, "KerfGPUFault": `{node="node-1", gpu="7"}`}
	var readings []reading
	for _, rule := range rules.Spec.Groups[0].Rules {
		expression := rule.Expr.String()
		if culprit, fires := firing[rule.Alert]; fires {
			readings = append(readings, reading{"count(" + expression + ")", 1, 0}, reading{"count(" + expression + " and " + culprit + ")", 1, 0})
			continue
		}
		// Without its threshold it has a series for each node, so it is quiet for the right reason.
		measured := regexp.MustCompile(` (>|==) \d+$`).ReplaceAllString(expression, "")
		readings = append(readings, reading{"absent(" + expression + ")", 1, 0}, reading{"count(" + measured + ")", 2, 0})
	}
	e.awaitReadings(server, readings...)
}

// checkDashboard wants a number from every query, with the variables filled in as Grafana would.
func (e *env) checkDashboard(server *prometheus.Server) {
	var dashboard struct {
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr string }
		}
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	text, err := os.ReadFile("../deployments/dashboards/kerf.json")
	e.must(errors.Join(err, json.Unmarshal(text, &dashboard)))
	var queries []string
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, regexp.MustCompile(`^label_values\((\w+), (\w+)\)$`).ReplaceAllString(variable.Query, `$1{$2!=""}`))
		}
	}
	fill := strings.NewReplacer("$node", ".*", "$namespace", ".*", "$idle", "1", "$__rate_interval", "5m", "$__range", "5m")
	for _, panel := range dashboard.Panels {
		if (panel.Type == "row") != (len(panel.Targets) == 0) {
			e.t.Errorf("the %s %q has %d queries", panel.Type, panel.Title, len(panel.Targets))
		}
		for _, target := range panel.Targets {
			queries = append(queries, fill.Replace(target.Expr))
		}
	}
	e.eventually(func() (empty error) {
		for _, query := range queries {
			got, err := server.Query(e.ctx(), query)
			e.must(err)
			if !slices.ContainsFunc(got, func(s *model.Sample) bool { return !math.IsNaN(float64(s.Value)) }) {
				empty = errors.Join(empty, fmt.Errorf("%s has no data", query))
			}
		}
		return empty
	})
	e.t.Logf("the dashboard's %d queries have data", len(queries))
}

func TestPromtoolPassesTheAlerts(t *testing.T) {
	e, dir := use(t), t.TempDir()
	rules, err := prometheus.Rules(t.Context(), e.Cluster, "monitoring.rules.idleSeconds=600", "monitoring.rules.labels.release=stack")
	e.must(err)
	monitors, err := prometheus.PodMonitors(t.Context(), e.Cluster, "monitoring.podMonitor.labels.release=stack", "monitoring.podMonitor.interval=15s", "controller.enabled=false")
	e.must(err)
	if rules.Labels["release"] != "stack" || len(monitors) != 1 || monitors[0].Labels["release"] != "stack" || monitors[0].Spec.PodMetricsEndpoints[0].Interval != "15s" {
		t.Errorf("the values did not reach %v and %+v", rules.Labels, monitors)
	}
	text, err := yaml.Marshal(rules.Spec)
	e.must(errors.Join(err, os.WriteFile(filepath.Join(dir, "alerts.yaml"), text, 0o600), os.CopyFS(dir, os.DirFS("testdata/alerts"))))
	for _, args := range [][]string{{"check", "rules", "--lint-fatal", "alerts.yaml"}, {"test", "rules", "tests.yaml"}} {
		promtool := prometheus.Command(t.Context(), "promtool", args...)
		promtool.Dir = dir
		if output, err := promtool.CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, output)
		}
	}
}
