package gpunode

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
)

// leaveTimeout bounds how long a silent API server delays the plugin's end. It covers
// several calls on a node that may be busy, and nobody repeats them.
const leaveTimeout = 10 * time.Second

// leave deletes the GPUNode if no plugin will follow this one, since its last
// report would say Ready for ever. Nor would anybody keep its NVLink domain true.
func (s *Syncer) leave(ended context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ended), leaveTimeout)
	defer cancel()
	if s.install.namespace == "" {
		return nil
	}
	// The watch may not yet have brought the change of labels that ends the plugin.
	node, err := s.nodes.Get(ctx, s.node, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if selected, err := s.install.selects(ctx, node); selected || err != nil {
		return err
	}
	klog.FromContext(ctx).Info("Leaving the node for good, and deleting its GPUNode")
	if err := s.clique.write(ctx, node, ""); err != nil {
		klog.FromContext(ctx).Error(err, "The Node keeps a label; remove it if the plugin does not come back", "label", gangs.CliqueLabel)
	}
	if err := s.api.Delete().Resource(gpuNodes).Name(s.node).Do(ctx).Error(); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
