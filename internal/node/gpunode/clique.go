package gpunode

import (
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/wake"
)

// cliqueLabel keeps gangs.CliqueLabel on the Node, unless somebody else does.
type cliqueLabel struct {
	nodes corev1client.NodeInterface
	// want is nil until the GPUs have told, so that the label outlasts a restart and a driver upgrade.
	want atomic.Pointer[gpu.Clique]
	wake wake.Signal
}

// ReportDomain sets the NVLink domain with which to label the Node, and does not wait.
func (s *Syncer) ReportDomain(domain gpu.Domain) {
	clique, known := domain.Clique()
	if !known {
		return
	}
	if old := s.clique.want.Swap(&clique); old == nil || *old != clique {
		s.clique.wake.Send()
	}
}

func (c *cliqueLabel) sync(ctx context.Context, node *corev1.Node) (time.Duration, error) {
	want := c.want.Load()
	if want == nil {
		return 0, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// After a conflict, the watch brings the newer Node.
	if err := c.write(ctx, node, *want); !apierrors.IsConflict(err) {
		return 0, err
	}
	return 0, nil
}

func (c *cliqueLabel) write(ctx context.Context, node *corev1.Node, clique gpu.Clique) error {
	patch := gangs.CliquePatch(node, clique)
	if patch == nil {
		return nil
	}
	patched, err := c.nodes.Patch(ctx, node.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return err
	}
	klog.FromContext(ctx).Info("Updated the Node's NVLink domain", "clique", clique,
		"label", patched.Labels[gangs.CliqueLabel], "setByKerf", metav1.HasAnnotation(patched.ObjectMeta, gangs.CliqueAnnotation))
	return nil
}
