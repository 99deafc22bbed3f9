package cluster

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/kerf-gpu/kerf/e2e/image"
)

// kerfImage is packed once for all the clusters of a process.
var kerfImage = sync.OnceValues(func() (*image.Image, error) {
	repo, err := RepoRoot()
	if err != nil {
		return nil, err
	}
	return image.Kerf(filepath.Join(repo, "bin"))
})

// LoadImage imports an image on every node that does not have this build of it.
func (c *Cluster) LoadImage(ctx context.Context, img *image.Image) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, node := range c.Nodes {
		group.Go(func() error {
			receipt := "/var/lib/loaded-images/" + img.Name
			if loaded, err := os.ReadFile(node.HostPath(receipt)); err == nil && string(loaded) == img.Digest {
				return nil
			}
			archive, writer := io.Pipe()
			defer archive.Close()
			go func() { writer.CloseWithError(img.WriteArchive(writer)) }()
			if err := node.ImportArchive(ctx, archive); err != nil {
				return fmt.Errorf("load %s on %s: %w", img.Name, node.Name, err)
			}
			return node.Machine.WriteFile(receipt, []byte(img.Digest))
		})
	}
	return group.Wait()
}

// ImportArchive gives containerd the images of an archive, as `docker save` writes it.
func (n *Node) ImportArchive(ctx context.Context, archive io.Reader) error {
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
	cmd.Stdin = archive
	_, err = output(cmd)
	return err
}
