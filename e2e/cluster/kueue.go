package cluster

import (
	"context"
	_ "embed"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const kueueNamespace = "kueue-system"

//go:embed kueue.yaml
var kueueManifests string

// InstallKueue runs Kueue with a configuration file of the checkout, and waits
// until it takes Jobs. The cluster needs Config.Kueue.
func (c *Cluster) InstallKueue(ctx context.Context, configPath string) error {
	source, err := c.moduleDir(ctx, "kueue", "sigs.k8s.io/kueue")
	if err != nil {
		return err
	}
	crds := filepath.Join(source, "config", "components", "crd", "bases")
	if err := c.createCRDs(ctx, crds, "workloads.kueue.x-k8s.io,workloadpriorityclasses"); err != nil {
		return err
	}
	if err := c.runKueue(ctx, configPath); err != nil {
		return err
	}
	if err := await(ctx, "Kueue's webhook", c.checkKueue); err != nil {
		log, _ := c.KubectlCommand(ctx, "logs", "kueue", "--namespace", kueueNamespace, "--tail=20").CombinedOutput()
		return fmt.Errorf("%w\n%s", err, log)
	}
	return nil
}

func (c *Cluster) checkKueue(ctx context.Context) error {
	const probe = `{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "probe", "labels": {"kueue.x-k8s.io/queue-name": "probe"}},
		"spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "probe"}]}}}}`
	job, err := c.Client.Discovery().RESTClient().Post().AbsPath("/apis/batch/v1/namespaces/default/jobs").
		Param("dryRun", "All").Body([]byte(probe)).DoRaw(ctx)
	if err == nil && !strings.Contains(string(job), `"suspend":true`) {
		return fmt.Errorf("a Job in a queue is not suspended: %s", job)
	}
	return err
}

func (c *Cluster) runKueue(ctx context.Context, configPath string) error {
	config, err := os.ReadFile(filepath.Join(c.repo, configPath))
	if err != nil {
		return err
	}
	// Kueue would wait for the kubelet to refresh a certificate of its own making.
	config = append(config, "\ninternalCertManagement: {enable: false}\n"...)
	kueue, err := newAddon(kueueNamespace, identity{user: "kueue", dnsNames: []string{"kueue." + kueueNamespace + ".svc"}})
	if err != nil {
		return err
	}
	return c.createFromTemplate(ctx, kueueManifests, struct {
		addon
		Config string
	}{kueue, base64.StdEncoding.EncodeToString(config)})
}
