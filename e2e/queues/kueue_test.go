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
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

const namespace = "kerf-example-queue"

var must = testcheck.Must

// The node has GPUs for all the jobs at once, so only quota can hold one back.
func TestKueueRunsJobsInWaves(t *testing.T) {
	ctx, c := t.Context(), harness.StartCluster(t, cluster.Config{Nodes: []string{"H100-80GB:9"}, Kueue: true})
	var installs errgroup.Group
	installs.Go(func() error { return c.Install(ctx, "controller.enabled=false", "mps.enabled=false") })
	installs.Go(func() error { return c.InstallKueue(ctx, "deployments/queues/kueue-config.yaml") })
	must(t, installs.Wait())
	kubectl := func(args ...string) string {
		t.Helper()
		output, err := c.Kubectl(ctx, append(args, "--namespace", namespace)...)
		must(t, err)
		return output
	}
	kubectl("apply", "--validate=false", "--filename=deployments/queues/kueue-quota.yaml", "--filename=deployments/queues/kueue-jobs.yaml")

	var jobs *batchv1.JobList
	testcheck.Eventually(t, func() (err error) {
		jobs, err = c.Client.BatchV1().Jobs(namespace).List(ctx, metav1.ListOptions{})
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
		if log := kubectl("logs", "job/"+job.Name); strings.Count(log, devices) != want {
			t.Errorf("job %s saw:\n%s", job.Name, log)
		}
	}
	if len(running) != 4 || slices.Max(running) != 2 {
		t.Errorf("jobs of two GPUs running at each one's start: %v, under a quota of four GPUs", running)
	}
	if events := kubectl("get", "events", "--field-selector=reason=Pending"); !strings.Contains(events, "insufficient unused quota for nvidia.com/gpu") {
		t.Errorf("Kueue held no job back for quota:\n%s", events)
	}
}
