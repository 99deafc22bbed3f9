package cluster

import (
	"context"
	"path/filepath"
)

// RayClusterCRD returns the file of KubeRay's CRD. Kueue imports KubeRay, so
// tools/kueue pins its release.
func (c *Cluster) RayClusterCRD(ctx context.Context) (string, error) {
	source, err := c.moduleDir(ctx, "kueue", "github.com/ray-project/kuberay/ray-operator")
	return filepath.Join(source, "config", "crd", "bases", "ray.io_rayclusters.yaml"), err
}
