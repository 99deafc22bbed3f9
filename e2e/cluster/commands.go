package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Kubectl runs kubectl in the checkout's root and returns its standard output.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) (string, error) {
	return output(c.KubectlCommand(ctx, args...))
}

// KubectlCommand prepares kubectl, for a caller that wants to feed or stream it.
func (c *Cluster) KubectlCommand(ctx context.Context, args ...string) *exec.Cmd {
	return c.command(ctx, "kubectl", args)
}

// Helm runs helm in the checkout's root and returns its standard output.
func (c *Cluster) Helm(ctx context.Context, args ...string) (string, error) {
	return output(c.HelmCommand(ctx, args...))
}

// HelmCommand prepares helm, for a caller that wants what its hooks print too.
func (c *Cluster) HelmCommand(ctx context.Context, args ...string) *exec.Cmd {
	return c.command(ctx, "helm", args)
}

// Kerf runs kerf in the checkout's root and returns its standard output.
func (c *Cluster) Kerf(ctx context.Context, args ...string) (string, error) {
	return output(c.command(ctx, "kerf", args))
}

// command keeps a client's caches out of the user's home directory.
func (c *Cluster) command(ctx context.Context, program string, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(c.repo, ".local", "bin", program), args...)
	cmd.Dir = c.repo
	cmd.Env = append(os.Environ(),
		"GOGC=400", // They end within seconds.
		"KUBECONFIG="+c.Kubeconfig(),
		"KUBECACHEDIR="+c.path(cacheDir, "kubectl"),
		"HELM_CACHE_HOME="+c.path(cacheDir, "helm"),
	)
	return cmd
}

// moduleDir returns the source of a module that tools/TOOL requires.
func (c *Cluster) moduleDir(ctx context.Context, tool, path string) (string, error) {
	description, err := output(exec.CommandContext(ctx, "go", "-C", filepath.Join(c.repo, "tools", tool), "mod", "download", "-json", path))
	if err != nil {
		return "", err
	}
	var module struct{ Dir string }
	if err := json.Unmarshal([]byte(description), &module); err != nil {
		return "", fmt.Errorf("find the source of %s: %w", path, err)
	}
	return module.Dir, nil
}

// output runs a command, and puts what it complained of into the error.
func output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s %s: %w: %s",
			filepath.Base(cmd.Path), strings.Join(cmd.Args[1:], " "), err, strings.TrimSpace(stderr.String()))
	}
	return stdout.String(), nil
}
