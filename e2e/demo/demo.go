// Package demo brings up the local cluster for a person, telling them what is
// happening and what to try next.
package demo

import (
	"context"
	"log"
	"path/filepath"

	"github.com/kerf-gpu/kerf/e2e/cluster"
)

const examplesDir = "deployments/examples"

// Up starts the cluster and installs Kerf.
func Up(ctx context.Context, config cluster.Config, out *log.Logger) error {
	c, err := install(ctx, config, out)
	if err != nil {
		return err
	}
	return suggest(c, out,
		"kubectl get resourceslices",
		"kubectl apply -f "+examplesDir,
	)
}

// Run does what [Up] does, then runs the examples and shows what each pod got.
func Run(ctx context.Context, config cluster.Config, out *log.Logger) error {
	c, err := install(ctx, config, out)
	if err != nil {
		return err
	}
	out.Print("==> Starting the pods of " + examplesDir)
	if _, err := c.Kubectl(ctx, "apply", "--filename", examplesDir); err != nil {
		return err
	}
	pods, err := awaitPods(ctx, c)
	if err != nil {
		return err
	}
	text, err := report(ctx, c, pods)
	if err != nil {
		return err
	}
	out.Print("==> What each pod got, and its own `nvidia-smi -L`\n", text)
	return suggest(c, out,
		"kubectl get resourceslices",
		"kubectl get resourceclaims -A",
		"kubectl exec -n "+pods[0].Namespace+" "+pods[0].Name+" -- nvidia-smi -L",
		"kubectl delete -f "+examplesDir,
	)
}

func install(ctx context.Context, config cluster.Config, out *log.Logger) (*cluster.Cluster, error) {
	out.Print("==> Starting Kubernetes")
	c, err := cluster.Start(ctx, config)
	if err != nil {
		return nil, err
	}
	for _, node := range c.Nodes {
		out.Printf("    %s is ready, simulating %s", node.Name, node.GPUs)
	}
	out.Print("==> Installing the chart helm/kerf")
	return c, c.Install(ctx, cluster.WithScheduler)
}

func suggest(c *cluster.Cluster, out *log.Logger, commands ...string) error {
	repo, err := cluster.RepoRoot()
	if err != nil {
		return err
	}
	out.Print("\nThe cluster is up. Try, as root:\n\n")
	out.Printf(`  export KUBECONFIG=%q PATH="%s:$PATH"`, c.Kubeconfig(), filepath.Join(repo, ".local", "bin"))
	for _, command := range append(commands, "make cluster-down") {
		out.Print("  " + command)
	}
	return nil
}
