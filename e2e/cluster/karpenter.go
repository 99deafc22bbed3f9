package cluster

import (
	"context"
	"path/filepath"
)

// CreateKarpenterCRDs creates those of Karpenter and of its kwok provider.
func (c *Cluster) CreateKarpenterCRDs(ctx context.Context) error {
	source, err := c.moduleDir(ctx, "karpenter", "sigs.k8s.io/karpenter")
	if err != nil {
		return err
	}
	if err := c.createCRDs(ctx, filepath.Join(source, "pkg/apis/crds"), "nodepools.karpenter.sh,nodeclaims"); err != nil {
		return err
	}
	return c.createCRDs(ctx, filepath.Join(source, "kwok/apis/crds"), "kwoknodeclasses")
}
