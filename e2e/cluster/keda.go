package cluster

import (
	"context"
	_ "embed"
	"net"
	"path/filepath"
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
	if _, err := c.Kubectl(ctx, "create", "namespace", KEDANamespace); err != nil {
		return err
	}
	return c.createCRDs(ctx, filepath.Join(source, "config", "crd", "bases"), "scaledobjects,clustertriggerauthentications")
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
	if err := c.runKEDA(ctx); err != nil {
		return err
	}
	return await(ctx, "KEDA's adapter", func(ctx context.Context) error {
		return c.Client.Discovery().RESTClient().Get().AbsPath("/apis/external.metrics.k8s.io/v1beta1").Do(ctx).Error()
	})
}

func (c *Cluster) runKEDA(ctx context.Context) error {
	scalerIP, err := c.Kubectl(ctx, "get", "service", "kerf-scaler", "--namespace", Namespace, "--output=jsonpath={.spec.clusterIP}")
	if err != nil {
		return err
	}
	keda, err := newAddon(KEDANamespace, identity{user: "keda", dnsNames: []string{"keda." + KEDANamespace + ".svc"}, ips: []net.IP{loopbackIP}})
	if err != nil {
		return err
	}
	return c.createFromTemplate(ctx, kedaManifests, struct {
		addon
		ScalerHost, ScalerIP string
	}{keda, ScalerHost, scalerIP})
}
