package cluster

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/kerf-gpu/kerf/e2e/image"
	"github.com/kerf-gpu/kerf/e2e/machine"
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
	if _, err := c.Kubectl(ctx, "create", "--validate=false", "--filename", filepath.Join(source, "config", "components", "crd", "bases")); err != nil {
		return err
	}
	if err := await(ctx, "Kueue's CRDs", func(ctx context.Context) error {
		_, err := c.Kubectl(ctx, "get", "workloads.kueue.x-k8s.io,workloadpriorityclasses")
		return err
	}); err != nil {
		return err
	}
	create := c.KubectlCommand(ctx, "create", "--validate=false", "--filename=-")
	if create.Stdin, err = c.renderKueue(configPath); err != nil {
		return err
	}
	if _, err := output(create); err != nil {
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

func (c *Cluster) renderKueue(configPath string) (*bytes.Buffer, error) {
	config, err := os.ReadFile(filepath.Join(c.repo, configPath))
	if err != nil {
		return nil, err
	}
	// Kueue would wait for the kubelet to refresh a certificate of its own making.
	config = append(config, "\ninternalCertManagement: {enable: false}\n"...)
	ca, err := newAuthority()
	if err != nil {
		return nil, err
	}
	kueue, err := ca.issue(identity{user: "kueue", dnsNames: []string{"kueue." + kueueNamespace + ".svc"}})
	if err != nil {
		return nil, err
	}
	encode := base64.StdEncoding.EncodeToString
	var manifests bytes.Buffer
	return &manifests, template.Must(template.New("kueue").Parse(kueueManifests)).Execute(&manifests, struct {
		Namespace, Image, BinDir, Config, CA, Cert, Key string
	}{kueueNamespace, image.WorkloadName, machine.BinDir, encode(config), encode(ca.pem), encode(kueue.cert), encode(kueue.key)})
}
