package cluster

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/base64"
	"net"
	"path/filepath"
	"text/template"

	"github.com/kerf-gpu/kerf/e2e/image"
	"github.com/kerf-gpu/kerf/e2e/machine"
)

const (
	// WithScaler is the value for Install that turns the KEDA scaler on.
	WithScaler = "scaler.enabled=true"
	// KEDANamespace holds KEDA's pod, and the Secret that the chart gives it.
	KEDANamespace = "keda"
	// ScalerHost is the name of the scaler's Service.
	ScalerHost = "kerf-scaler." + Namespace + ".svc"
)

//go:embed keda.yaml
var kedaManifests string

// DefineKEDA creates KEDA's CRDs and namespace, which the chart needs for WithScaler.
func (c *Cluster) DefineKEDA(ctx context.Context) error {
	source, err := c.moduleDir(ctx, "keda", "github.com/kedacore/keda/v2")
	if err != nil {
		return err
	}
	crds := filepath.Join(source, "config", "crd", "bases")
	for _, args := range [][]string{
		{"create", "--validate=false", "--filename", crds},
		{"create", "namespace", KEDANamespace},
	} {
		if _, err := c.Kubectl(ctx, args...); err != nil {
			return err
		}
	}
	return await(ctx, "KEDA's CRDs", func(ctx context.Context) error {
		_, err := c.Kubectl(ctx, "get", "scaledobjects,clustertriggerauthentications")
		return err
	})
}

// InstallKEDA installs the chart with the scaler on and any other values, and
// runs KEDA's operator and metrics adapter. The cluster needs Config.KEDA.
func (c *Cluster) InstallKEDA(ctx context.Context, values ...string) error {
	if err := c.DefineKEDA(ctx); err != nil {
		return err
	}
	if err := c.Install(ctx, append([]string{WithScaler}, values...)...); err != nil {
		return err
	}
	manifests, err := c.renderKEDA(ctx)
	if err != nil {
		return err
	}
	create := c.KubectlCommand(ctx, "create", "--validate=false", "--filename=-")
	create.Stdin = manifests
	if _, err := output(create); err != nil {
		return err
	}
	return await(ctx, "KEDA's adapter", func(ctx context.Context) error {
		return c.Client.Discovery().RESTClient().Get().AbsPath("/apis/external.metrics.k8s.io/v1beta1").Do(ctx).Error()
	})
}

func (c *Cluster) renderKEDA(ctx context.Context) (*bytes.Buffer, error) {
	scalerIP, err := c.Kubectl(ctx, "get", "service", "kerf-scaler", "--namespace", Namespace, "--output=jsonpath={.spec.clusterIP}")
	if err != nil {
		return nil, err
	}
	ca, err := newAuthority()
	if err != nil {
		return nil, err
	}
	keda, err := ca.issue(identity{user: "keda", dnsNames: []string{"keda." + KEDANamespace + ".svc"}, ips: []net.IP{loopbackIP}})
	if err != nil {
		return nil, err
	}
	encode := base64.StdEncoding.EncodeToString
	var manifests bytes.Buffer
	return &manifests, template.Must(template.New("keda").Parse(kedaManifests)).Execute(&manifests, struct {
		Namespace, Image, BinDir, ScalerHost, ScalerIP, CA, Cert, Key string
	}{KEDANamespace, image.WorkloadName, machine.BinDir, ScalerHost, scalerIP, encode(ca.pem), encode(keda.cert), encode(keda.key)})
}
