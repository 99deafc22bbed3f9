package cluster

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/kerf-gpu/kerf/e2e/image"
)

// LoadImage imports an image on every node that does not have this build of it.
func (c *Cluster) LoadImage(ctx context.Context, img *image.Image) error {
	archive := sync.OnceValues(func() ([]byte, error) {
		var buffer bytes.Buffer
		err := img.WriteArchive(&buffer)
		return buffer.Bytes(), err
	})
	group, ctx := errgroup.WithContext(ctx)
	for _, node := range c.Nodes {
		group.Go(func() error {
			receipt := "/var/lib/loaded-images/" + img.Name
			if loaded, err := os.ReadFile(node.HostPath(receipt)); err == nil && string(loaded) == img.Digest {
				return nil
			}
			data, err := archive()
			if err == nil {
				err = node.ImportArchive(ctx, data)
			}
			if err != nil {
				return fmt.Errorf("load %s on %s: %w", img.Name, node.Name, err)
			}
			return node.Machine.WriteFile(receipt, []byte(img.Digest))
		})
	}
	return group.Wait()
}

// ImportArchive gives containerd the images of an archive, as `docker save` writes it.
func (n *Node) ImportArchive(ctx context.Context, archive []byte) error {
	snapshotter, err := n.cluster.snapshotter()
	if err != nil {
		return err
	}
	if err := await(ctx, "containerd", func(ctx context.Context) error {
		_, err := n.Run(ctx, "ctr", "version")
		return err
	}); err != nil {
		return err
	}
	cmd := n.Machine.Command(ctx, "ctr", "--namespace=k8s.io", "images", "import", "--local", "--snapshotter="+snapshotter, "-")
	cmd.Stdin = bytes.NewReader(archive)
	_, err = output(cmd)
	return err
}
