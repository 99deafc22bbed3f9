package gpunode

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
)

// leaveTimeout bounds how long a silent API server delays the plugin's end.
const leaveTimeout = 2 * time.Second

// leave deletes the GPUNode if no plugin will follow this one, since its last
// report would say Ready for ever.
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
	if err := s.api.Delete().Resource(gpuNodes).Name(s.node).Do(ctx).Error(); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
