//go:build dist

package dist

import (
	"bytes"
	"context"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/e2e/cluster"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func contains(t *testing.T, what, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("%s lacks %q:\n%s", what, want, got)
		}
	}
}

// release is what a clone built. The clone is gone.
type release struct {
	version string
	// stage is the DESTDIR of `make install`, and dist a copy of dist/.
	stage, dist string
}

func build(t *testing.T, repo string) release {
	// Go caches a package by its directory, so a fixed one keeps later runs warm.
	clone := filepath.Join(repo, ".local", "clone")
	run(t, repo, "rm", "-rf", clone)
	defer os.RemoveAll(clone)
	run(t, repo, "git", "clone", "file://"+repo, clone)

	r := release{version: run(t, clone, "tools/version.sh"), stage: filepath.Join(t.TempDir(), "a stage"), dist: filepath.Join(t.TempDir(), "dist")}
	// The variables of the make that runs this test must not reach the clone's.
	fresh := []string{"-u", "MAKEFLAGS", "-u", "VERSION", "make"}
	run(t, clone, "env", append(fresh, "install", "CC=no-compiler", "DESTDIR="+r.stage, "PREFIX=/opt/kerf")...)
	run(t, clone, "env", append(fresh, "dist", "PLATFORMS=linux/"+runtime.GOARCH)...)
	if changes := run(t, clone, "git", "status", "--porcelain"); changes != "" {
		t.Errorf("the build changed the clone:\n%s", changes)
	}
	run(t, clone, "mv", "dist", r.dist)
	return r
}

func TestRelease(t *testing.T) {
	ctx := t.Context()
	repo := must(cluster.RepoRoot())(t)
	r := build(t, repo)
	platform := r.version + "_linux_" + runtime.GOARCH
	archive, imageTar, chart := "kerf_"+platform+".tar.gz", "kerf-image_"+platform+".tar", "kerf-"+r.version+".tgz"
	contains(t, "the check of SHA256SUMS", run(t, r.dist, "sha256sum", "--check", "SHA256SUMS"), archive+": OK", imageTar+": OK", chart+": OK")
	run(t, r.dist, "tar", "-xzf", archive)
	unpacked := filepath.Join(r.dist, "kerf_"+platform)
	run(t, unpacked, "cmp", "LICENSE", filepath.Join(repo, "LICENSE"))

	c := must(cluster.Start(ctx, cluster.Config{Dir: t.TempDir(), Nodes: []string{"H100-80GB:3"}}))(t)
	t.Cleanup(func() {
		if err := c.Down(context.WithoutCancel(ctx)); err != nil {
			t.Error(err)
		}
	})
	// A pod of the chart can start only if the chart names the image in this archive.
	if err := c.Nodes[0].ImportArchive(ctx, bytes.NewReader(must(os.ReadFile(filepath.Join(r.dist, imageTar)))(t))); err != nil {
		t.Fatal(err)
	}
	helm := func(args ...string) {
		cmd := c.HelmCommand(ctx, append(args, "--namespace", cluster.Namespace, "--wait", "--timeout=5m")...)
		cmd.Dir = r.dist
		outputOf(t, cmd)
	}
	helm("install", cluster.Release, chart, "--create-namespace", "--set", "simulator.enabled=true", "--set", cluster.WithScheduler)
	for _, await := range []func(context.Context) error{c.AwaitPlugin, c.AwaitController, c.AwaitRouting} {
		if err := await(ctx); err != nil {
			t.Fatal(err)
		}
	}
	kubectl := func(args ...string) string { return must(c.Kubectl(ctx, args...))(t) }
	contains(t, "the plugin's version", kubectl("exec", "-n", cluster.Namespace, "daemonset/kerf-plugin", "--", "kerf-plugin", "--version"), r.version)

	// These need the plugin, the hook, kerf-mps and kerf-scheduler to work in an image with no shell.
	examples := []string{"-f", "deployments/examples/partition.yaml", "-f", "deployments/examples/mps.yaml"}
	kubectl(append([]string{"apply"}, examples...)...)
	kubectl("wait", "--for=condition=Ready", "--timeout=3m", "pods", "--all", "--all-namespaces")
	contains(t, "the pod's nvidia-smi", kubectl("exec", "-n", "kerf-example-partition", "small", "--", "nvidia-smi", "-L"), "MIG 1g.10gb")

	for _, dir := range []string{unpacked, filepath.Join(r.stage, "opt/kerf/bin")} {
		checkCommand(t, c, dir, r.version)
	}

	kubectl(append([]string{"delete"}, examples...)...)
	helm("uninstall", cluster.Release)
}

// checkCommand uses the kerf in dir as kubectl's plugin, with nothing else on the PATH.
func checkCommand(t *testing.T, c *cluster.Cluster, dir, version string) {
	program := must(elf.Open(filepath.Join(dir, "kerf")))(t)
	defer program.Close()
	if libraries := must(program.ImportedLibraries())(t); len(libraries) > 0 {
		t.Errorf("kerf in %s is not static: it needs %s", dir, libraries)
	}
	kubectl := func(args ...string) *exec.Cmd {
		cmd := c.KubectlCommand(t.Context(), args...)
		cmd.Dir, cmd.Env = t.TempDir(), append(cmd.Env, "PATH="+dir)
		return cmd
	}
	contains(t, "kubectl kerf --version", outputOf(t, kubectl("kerf", "--version")), version)
	contains(t, "kubectl kerf status", outputOf(t, kubectl("kerf", "status")), "node-1", "H100", "small")
	contains(t, "kubectl's completion", outputOf(t, kubectl("__complete", "kerf", "sta")), "status")
}
