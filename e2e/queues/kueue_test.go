//go:build interop

package queues

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/harness"
	"github.com/kerf-gpu/kerf/internal/cli/doctor"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

const namespace = "kerf-example-queue"

var must = testcheck.Must

// queue is a cluster with the configuration and the quota of deployments/queues.
type queue struct{ *cluster.Cluster }

// The node has GPUs for all the jobs at once, so only quota can hold one back.
func TestKueue(t *testing.T) {
	ctx, q := t.Context(), queue{harness.StartCluster(t, cluster.Config{Nodes: []string{"H100-80GB:9"}, Kueue: true})}
	var installs errgroup.Group
	installs.Go(func() error { return q.Install(ctx, cluster.WithScheduler, "mps.enabled=false") })
	installs.Go(func() error { return q.InstallKueue(ctx, "deployments/queues/kueue-config.yaml") })
	must(t, installs.Wait())
	q.kubectl(t, "apply", "--validate=false", "--filename=deployments/queues/kueue-quota.yaml")
	harness.LogOnFailure(t, q.Cluster, "logs kueue --namespace=kueue-system --tail=30")

	t.Run("runs the example in waves", q.runsTheExampleInWaves)
	t.Run("charges by size", q.chargesBySize)
	t.Run("leaves the last word to a GPUQuota", q.leavesTheLastWordToAGPUQuota)
	t.Run("has its configuration read by kerf doctor", q.isReadByDoctor)
}

func (q queue) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	output, err := q.Kubectl(t.Context(), append(args, "--namespace", namespace)...)
	must(t, err)
	return output
}

func (q queue) runsTheExampleInWaves(t *testing.T) {
	q.kubectl(t, "apply", "--validate=false", "--filename=deployments/queues/kueue-jobs.yaml")
	var jobs *batchv1.JobList
	testcheck.Eventually(t, func() (err error) {
		jobs, err = q.Client.BatchV1().Jobs(namespace).List(t.Context(), metav1.ListOptions{})
		must(t, err)
		for _, job := range jobs.Items {
			if job.Status.CompletionTime == nil {
				return fmt.Errorf("job %s has not finished: %v", job.Name, &job.Status)
			}
		}
		return nil
	})
	slices.SortFunc(jobs.Items, func(a, b batchv1.Job) int { return a.Status.StartTime.Compare(b.Status.StartTime.Time) })
	var running []int
	var started []batchv1.Job
	for _, job := range jobs.Items {
		devices, want := "GPU-", 2
		if job.Name == "evaluate" {
			devices, want = "MIG 1g.10gb", 1
		} else {
			started = slices.DeleteFunc(started, func(earlier batchv1.Job) bool {
				return !job.Status.StartTime.Before(earlier.Status.CompletionTime)
			})
			started = append(started, job)
			running = append(running, len(started))
		}
		if log := q.kubectl(t, "logs", "job/"+job.Name); strings.Count(log, devices) != want {
			t.Errorf("job %s saw:\n%s", job.Name, log)
		}
	}
	if len(running) != 4 || slices.Max(running) != 2 {
		t.Errorf("jobs of two GPUs running at each one's start: %v, under a quota of four GPUs", running)
	}
	if events := q.kubectl(t, "get", "events", "--field-selector=reason=Pending"); !strings.Contains(events, "insufficient unused quota for nvidia.com/gpu") {
		t.Errorf("Kueue held no job back for quota:\n%s", events)
	}
}

func (q queue) isReadByDoctor(t *testing.T) {
	quotaFindings := func() (reasons []string) {
		report, err := doctor.Examine(t.Context(), q.Client, "gpu.nvidia.com", "dev")
		must(t, err)
		for _, finding := range report.Checks[slices.IndexFunc(report.Checks, func(c doctor.Check) bool { return c.Name == "quotas" })].Findings {
			reasons = append(reasons, finding.Reason)
		}
		return reasons
	}
	if got := quotaFindings(); !slices.Equal(got, []string{"KueueConfigNotFound"}) {
		t.Errorf("without a ConfigMap, it finds %v", got)
	}
	_, err := q.Kubectl(t.Context(), "create", "configmap", "kueue-manager-config", "--namespace=kueue-system",
		"--from-literal=controller_manager_config.yaml=featureGates: {DynamicResourceAllocation: true}")
	must(t, err)
	if got := quotaFindings(); !slices.Equal(got, []string{"KueueGateRetired"}) {
		t.Errorf("with the old gate, it finds %v", got)
	}
}
