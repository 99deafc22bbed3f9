package cluster

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/kerf-gpu/kerf/e2e/image"
)

// Where Install puts Kerf.
const (
	Release         = "kerf"
	Namespace       = "kerf-system"
	PluginDaemonSet = "kerf-plugin"
)

// Install packs bin/ into the image, installs or upgrades the chart with the
// simulator on, and waits until the plugin is ready on every node. Each of
// values is a KEY=VALUE for helm's --set; those of earlier calls are forgotten.
func (c *Cluster) Install(ctx context.Context, values ...string) error {
	img, err := image.Kerf(filepath.Join(c.repo, "bin"))
	if err != nil {
		return err
	}
	if err := c.LoadImage(ctx, img); err != nil {
		return err
	}
	args := []string{
		"upgrade", "--install", Release, "helm/kerf", "--namespace", Namespace, "--create-namespace",
		"--set", "simulator.enabled=true",
		"--set", "image.repository=" + image.KerfRepository,
		"--set", "image.tag=" + image.Tag,
		// The tag never changes, so this is what rolls the pods after a rebuild.
		"--set", "podAnnotations.imageDigest=" + img.Digest,
	}
	for _, value := range values {
		args = append(args, "--set", value)
	}
	if _, err := c.Helm(ctx, args...); err != nil || len(c.Nodes) == 0 {
		return err
	}
	return c.AwaitPlugin(ctx)
}

// AwaitPlugin waits until the plugin's DaemonSet is up to date and ready.
func (c *Cluster) AwaitPlugin(ctx context.Context) error {
	_, err := c.Kubectl(ctx, "--namespace", Namespace, "rollout", "status", "daemonset/"+PluginDaemonSet, "--timeout", patience.String())
	if err == nil {
		return nil
	}
	// The output of a failed kubectl is its explanation, so its error adds nothing.
	report := func(args ...string) []byte {
		out, _ := c.KubectlCommand(ctx, append(args, "--namespace", Namespace)...).CombinedOutput()
		return out
	}
	return fmt.Errorf("the plugin did not become ready: %w\n%s\n%s\n%s", err,
		report("get", "pods", "--output", "wide"),
		report("events", "--types", "Warning"),
		report("logs", "daemonset/"+PluginDaemonSet, "--all-containers", "--ignore-errors", "--tail", "20"),
	)
}
