package scale

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/e2e/cluster"
	rig "github.com/kerf-gpu/kerf/e2e/controllerrig"
	"github.com/kerf-gpu/kerf/e2e/harness"
	"github.com/kerf-gpu/kerf/e2e/schedulerrig"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

const (
	listingBudget = 1.5
	runs          = 5
	// A screen.
	mostLines, mostColumns = 40, 132
)

type lister func(context.Context) error

// BenchmarkCommands times kerf, from its start to its exit, against a client that
// lists the same kinds of object as fast as client-go can, and drops them.
func BenchmarkCommands(b *testing.B) {
	r := rig.Start(b)
	populate(b, r, *nodes)
	addPlugins(b, r, *nodes)
	// Every GPU has a small partition, so none has room for this.
	pending := schedulerrig.Partitions("pending", "7g.80gb", 1)
	testcheck.Must(b, errors.Join(r.Client.Create(b.Context(), pending.Claim), r.Client.Create(b.Context(), pending.Pod)))

	config := rest.CopyConfig(r.Cluster.RESTConfig)
	config.ContentType, config.QPS = runtime.ContentTypeProtobuf, -1
	client := kubernetes.NewForConfigOrDie(config)
	api := client.ResourceV1()
	common := []lister{
		paged(api.ResourceSlices().List), paged(api.ResourceClaims("").List), paged(api.DeviceClasses().List),
		paged(api.DeviceTaintRules().List), paged(client.CoreV1().Nodes().List),
	}
	gpuNodes := func(ctx context.Context) error { return r.Client.List(ctx, &v1alpha1.GPUNodeList{}) }

	b.Run("status", func(b *testing.B) {
		output := race(b, r, append(slices.Clip(common), gpuNodes, paged(client.CoreV1().Pods(cluster.Namespace).List)), 0, "status")
		if busy := fmt.Sprintf("%.2f (10%%)", float64(*nodes*gpusPerNode)/10); !strings.Contains(output, busy) {
			b.Errorf("busy is not %s, so some nodes were not heard", busy)
		}
		lines := strings.Split(output, "\n")
		if len(lines) > mostLines || slices.ContainsFunc(lines, func(l string) bool { return utf8.RuneCountInString(l) > mostColumns }) {
			b.Errorf("the output is larger than %d lines of %d columns", mostLines, mostColumns)
		}
	})
	b.Run("explain", func(b *testing.B) {
		if output := race(b, r, common, 3, "explain", pending.Pod.Name); !strings.Contains(output, "-claim-") {
			b.Error("the output names no holder")
		}
	})
}

func paged[List runtime.Object](list func(context.Context, metav1.ListOptions) (List, error)) lister {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	return func(ctx context.Context) error {
		return pages.EachListItem(ctx, metav1.ListOptions{}, func(runtime.Object) error { return nil })
	}
}

// race takes turns, compares the medians, and returns the command's output.
func race(b *testing.B, r *rig.Rig, listers []lister, wantCode int, args ...string) string {
	repo, err := cluster.RepoRoot()
	testcheck.Must(b, err)
	var (
		listing, running []time.Duration
		output           strings.Builder
	)
	for range runs {
		start := time.Now()
		var group errgroup.Group
		for _, list := range listers {
			group.Go(func() error { return list(b.Context()) })
		}
		testcheck.Must(b, group.Wait())
		listing = append(listing, time.Since(start))
		goruntime.GC()

		output.Reset()
		var complaints strings.Builder
		command := exec.CommandContext(b.Context(), filepath.Join(repo, "bin", "kerf"), append(args, "--kubeconfig", r.Cluster.Kubeconfig())...)
		command.Stdout, command.Stderr, start = &output, &complaints, time.Now()
		if err := command.Run(); command.ProcessState.ExitCode() != wantCode {
			b.Fatalf("%v:\n%s%s", err, &output, &complaints)
		}
		running = append(running, time.Since(start))
	}
	ratio := harness.Median(running).Seconds() / harness.Median(listing).Seconds()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ratio, "x-listing")
	b.Logf("%d nodes: kerf %v, listing %v\n%s", *nodes, running, listing, &output)
	if ratio > listingBudget {
		b.Errorf("kerf takes %.2f times as long as listing, and may take %v", ratio, listingBudget)
	}
	return output.String()
}
