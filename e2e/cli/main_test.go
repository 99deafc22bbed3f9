package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

var (
	must       = testcheck.Must
	eventually = testcheck.Eventually

	stateDir string
	// shared runs the standing workloads under the stock scheduler. Tests take
	// turns, and each leaves it as it was.
	shared = sync.OnceValues(func() (*cluster.Cluster, error) {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
		defer cancel()
		c, err := cluster.Start(ctx, cluster.Config{Dir: stateDir, Nodes: []string{"H100-80GB:4", "A100-40GB:1+mig,L4:1"}})
		if err != nil {
			return nil, err
		}
		if err := c.Install(ctx, "plugin.extraArgs={--scan-interval=1s}", "metrics.sampleInterval=500ms", "consolidation.interval=2s", "mps.enabled=false"); err != nil {
			return nil, err
		}
		return c, startStanding(ctx, c)
	})
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "kerf-cli-")
	if err == nil {
		stateDir = filepath.Join(dir, "cluster")
		m.Run()
		err = errors.Join(cluster.Down(context.Background(), stateDir), os.RemoveAll(dir))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func use(t testing.TB) *cluster.Cluster {
	t.Helper()
	c, err := shared()
	must(t, err)
	return c
}

// result is how a run of kerf ended.
type result struct {
	stdout, stderr string
	code           int
}

// kerf runs bin/kerf on the shared cluster, in the checkout's root.
func kerf(t testing.TB, args ...string) result {
	t.Helper()
	return kerfOn(t, use(t).Kubeconfig(), args...)
}

func kerfOn(t testing.TB, kubeconfig string, args ...string) result {
	t.Helper()
	repo, err := cluster.RepoRoot()
	must(t, err)
	var stdout, stderr strings.Builder
	command := exec.CommandContext(t.Context(), filepath.Join(repo, "bin", "kerf"), args...)
	command.Dir, command.Env, command.Stdout, command.Stderr = repo, append(os.Environ(), "KUBECONFIG="+kubeconfig), &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		t.Fatal(err)
	}
	return result{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

// expect checks the exit code, and that the output has each of some texts.
func (r result) expect(t testing.TB, code int, texts ...string) result {
	t.Helper()
	must(t, r.check(code, texts...))
	return r
}

func (r result) check(code int, texts ...string) error {
	output := r.stdout + r.stderr
	if r.code != code {
		return fmt.Errorf("exit code %d, want %d:\n%s", r.code, code, output)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			return fmt.Errorf("no %q in:\n%s", text, output)
		}
	}
	return nil
}

// awaitKerf is for output that rests on state which settles, or on a plugin that has seconds to answer.
func awaitKerf(t testing.TB, args []string, code int, texts ...string) (r result) {
	t.Helper()
	eventually(t, func() error {
		r = kerf(t, args...)
		return r.check(code, texts...)
	})
	return r
}

// awaitRight waits until a user may list a resource, as the authorizer learns of a binding after it is stored.
func awaitRight(t testing.TB, c *cluster.Cluster, user, group, resource string) {
	t.Helper()
	asked := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: user, ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "list", Group: group, Resource: resource},
	}}
	eventually(t, func() error {
		review, err := c.Client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), asked, metav1.CreateOptions{})
		if err == nil && !review.Status.Allowed {
			return fmt.Errorf("%s may not list %s", user, resource)
		}
		return err
	})
}

// decode reads the output of -o json.
func decode[T any](t testing.TB, r result) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.stdout), &value); err != nil {
		t.Fatalf("%v:\n%s%s", err, r.stdout, r.stderr)
	}
	return value
}

// kubectl also works in a test's clean-up.
func kubectl(t testing.TB, args ...string) string {
	t.Helper()
	output, err := use(t).Kubectl(context.WithoutCancel(t.Context()), args...)
	must(t, err)
	return output
}

// apply creates objects that last as long as the test.
func apply(t testing.TB, manifests ...string) {
	t.Helper()
	c := use(t)
	t.Cleanup(func() {
		must(t, feed(context.WithoutCancel(t.Context()), c, manifests, "delete", "--ignore-not-found"))
	})
	must(t, feed(t.Context(), c, manifests, "apply"))
}

func feed(ctx context.Context, c *cluster.Cluster, manifests []string, args ...string) error {
	_, err := c.Feed(ctx, "---\n"+strings.Join(manifests, "\n---\n"), args...)
	return err
}
