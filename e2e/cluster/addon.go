package cluster

import (
	"context"
	"encoding/base64"
	"strings"
	"text/template"

	"github.com/kerf-gpu/kerf/e2e/image"
	"github.com/kerf-gpu/kerf/e2e/machine"
)

// addon is what the manifests of KEDA and Kueue both need.
type addon struct {
	Namespace, Image, BinDir string
	// CA, Cert and Key are in base64.
	CA, Cert, Key string
}

// newAddon issues a certificate from an authority of the add-on's own.
func newAddon(namespace string, server identity) (addon, error) {
	ca, err := newAuthority()
	if err != nil {
		return addon{}, err
	}
	issued, err := ca.issue(server)
	if err != nil {
		return addon{}, err
	}
	encode := base64.StdEncoding.EncodeToString
	return addon{
		Namespace: namespace, Image: image.WorkloadName, BinDir: machine.BinDir,
		CA: encode(ca.pem), Cert: encode(issued.cert), Key: encode(issued.key),
	}, nil
}

// createCRDs waits until kubectl can list some of the resources that they define.
func (c *Cluster) createCRDs(ctx context.Context, dir, resources string) error {
	if _, err := c.Kubectl(ctx, "create", "--validate=false", "--filename", dir); err != nil {
		return err
	}
	return await(ctx, "the CRDs of "+resources, func(ctx context.Context) error {
		_, err := c.Kubectl(ctx, "get", resources)
		return err
	})
}

func (c *Cluster) createFromTemplate(ctx context.Context, text string, values any) error {
	var manifests strings.Builder
	if err := template.Must(template.New("manifests").Parse(text)).Execute(&manifests, values); err != nil {
		return err
	}
	_, err := c.Feed(ctx, manifests.String(), "create", "--validate=false")
	return err
}
