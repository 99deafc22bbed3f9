package cluster

import (
	"bytes"
	"embed"
	"fmt"
	"net"
	"text/template"

	"golang.org/x/sys/unix"

	"github.com/kerf-gpu/kerf/e2e/image"
)

//go:embed templates
var templateFiles embed.FS

var templates = template.Must(template.ParseFS(templateFiles, "templates/*"))

// writeConfigFiles renders every template into the node's configDir.
func (n *Node) writeConfigFiles() error {
	snapshotter, err := n.cluster.snapshotter()
	if err != nil {
		return err
	}
	values := struct {
		ConfigDir, SandboxImage, Snapshotter string
		PodRange, PodSubnet                  *net.IPNet
	}{configDir, image.SandboxName, snapshotter, podRange, n.podSubnet()}

	for _, t := range templates.Templates() {
		var file bytes.Buffer
		if err := t.Execute(&file, values); err != nil {
			return err
		}
		if err := n.Machine.WriteFile(configDir+t.Name(), file.Bytes()); err != nil {
			return err
		}
	}
	return nil
}

// snapshotter falls back to copying where the cluster's directory is itself on
// an overlay, as in a container, because overlays cannot be stacked on it.
func (c *Cluster) snapshotter() (string, error) {
	var fs unix.Statfs_t
	if err := unix.Statfs(c.config.Dir, &fs); err != nil {
		return "", fmt.Errorf("find the filesystem of %s: %w", c.config.Dir, err)
	}
	if fs.Type == unix.OVERLAYFS_SUPER_MAGIC {
		return "native", nil
	}
	return "overlayfs", nil
}
