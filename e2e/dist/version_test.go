package dist

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// run returns what a program printed, and ends the test if it failed.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	return outputOf(t, cmd)
}

func outputOf(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestVersion(t *testing.T) {
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	outer := t.TempDir()
	tree := filepath.Join(outer, "kerf")
	write(t, filepath.Join(tree, "helm/kerf/Chart.yaml"), "apiVersion: v2\nversion: 0.4.0\n")
	run(t, "../..", "cp", "--parents", "tools/version.sh", tree)
	commit := func(dir string) string {
		run(t, dir, "git", "init")
		run(t, dir, "git", "add", ".")
		run(t, dir, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--allow-empty", "--message=test")
		return run(t, dir, "git", "rev-parse", "--short", "HEAD")
	}
	expect := func(state, want string) {
		t.Helper()
		if got := run(t, tree, "tools/version.sh"); got != want {
			t.Errorf("%s: the version is %q, want %q", state, got, want)
		}
	}

	expect("no git", "0.4.0-dev")
	commit(outer)
	run(t, outer, "git", "tag", "v9.9.9")
	expect("inside another repository", "0.4.0-dev")
	hash := commit(tree)
	expect("no tags", "0.4.0-dev.g"+hash)
	run(t, tree, "git", "tag", "nightly")
	expect("a tag that is no version", "0.4.0-dev.g"+hash)
	run(t, tree, "git", "tag", "v1.2.3")
	expect("a release", "1.2.3")
	hash = commit(tree)
	expect("after a release", "1.2.3-1-g"+hash)
	write(t, filepath.Join(tree, "helm/kerf/Chart.yaml"), "version: 2.0.0\n")
	expect("with changes", "1.2.3-1-g"+hash+"-dirty")
}

func TestDistRefusesBadArguments(t *testing.T) {
	for _, c := range []struct{ version, platform, want string }{
		{"dev", "linux/amd64", "VERSION=1.2.3"},
		{"1.2", "linux/amd64", "VERSION=1.2.3"},
		{"1.2.3+build", "linux/amd64", "VERSION=1.2.3"},
		{"1.2.3-0123456", "linux/amd64", "VERSION=1.2.3"},
		{"1.2.3-" + strings.Repeat("a", 58), "linux/amd64", "VERSION=1.2.3"},
		{"v1.2.3-rc.1", "macos/arm64", `no platform "macos/arm64"`},
		{"0.1.0-dev.g0123456-dirty", "linux", `no platform "linux"`},
	} {
		out, err := exec.CommandContext(t.Context(), "../../tools/dist.sh", c.version, c.platform).CombinedOutput()
		if err == nil || !strings.Contains(string(out), c.want) {
			t.Errorf("%s for %s: got %q and %v, want a refusal with %q", c.version, c.platform, out, err, c.want)
		}
	}
}
