package cluster

import (
	"context"
	"strings"

	"k8s.io/client-go/rest"
)

// Feed runs a kubectl command such as apply on manifests, and returns its standard output.
func (c *Cluster) Feed(ctx context.Context, manifests string, args ...string) (string, error) {
	command := c.KubectlCommand(ctx, append(args, "--filename=-")...)
	command.Stdin = strings.NewReader(manifests)
	return output(command)
}

// Account acts as one of the chart's ServiceAccounts. The flags are those of kubectl create token.
func (c *Cluster) Account(ctx context.Context, name string, flags ...string) (*rest.Config, error) {
	token, err := c.Kubectl(ctx, append([]string{"create", "token", name, "--namespace", Namespace}, flags...)...)
	account := rest.AnonymousClientConfig(c.RESTConfig)
	account.BearerToken = strings.TrimSpace(token)
	return account, err
}
