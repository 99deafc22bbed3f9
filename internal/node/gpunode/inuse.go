package gpunode

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/node/wake"
)

// linger keeps pods that follow each other from each writing the Node twice.
const linger = 10 * time.Second

// need is whether a node's pods need the plugin.
type need int

const (
	needUnknown need = iota
	needed
	// needHinted rests on the controller's list of allocations alone. The kubelet
	// needs the plugin to end a pod even if its claim was never prepared.
	needHinted
	unneeded
)

func (s *Syncer) need() need {
	status, object := s.status.Load(), s.watched.Load()
	switch {
	case status == nil:
		return needUnknown
	case status.Summary.Claims > 0 || len(status.Unservable) > 0:
		return needed
	case object != nil && len(object.Spec.Allocations) > 0:
		return needHinted
	default:
		return unneeded
	}
}

// inUseLabel keeps v1alpha1.InUseLabel on the Node while its pods need the plugin.
type inUseLabel struct {
	core    corev1client.CoreV1Interface
	node    string
	install installation
	need    func() need
	wake    wake.Signal

	// idleSince is zero while the plugin is needed.
	idleSince time.Time
	// hintsStale says that the cluster had no controller at the time hintsChecked.
	hintsStale   bool
	hintsChecked time.Time
}

func (u *inUseLabel) sync(ctx context.Context, node *corev1.Node) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	need, labelled := u.need(), metav1.HasLabel(node.ObjectMeta, v1alpha1.InUseLabel)
	// Without a controller, its list would never get shorter.
	if need == needHinted && u.lacksController(ctx) {
		need = unneeded
	}
	switch {
	case need == needUnknown:
		return 0, nil
	case need != unneeded:
		u.idleSince = time.Time{}
		if !labelled {
			return 0, u.write(ctx, `"true"`)
		}
		return recheckAPI, nil
	case !labelled:
		return 0, nil
	case u.idleSince.IsZero():
		u.idleSince = time.Now()
	}
	if left := linger - time.Since(u.idleSince); left > 0 {
		return left, nil
	}
	return 0, u.write(ctx, "null")
}

// lacksController asks the API server seldom, since most claims pass through needHinted.
func (u *inUseLabel) lacksController(ctx context.Context) bool {
	if time.Since(u.hintsChecked) >= recheckAPI {
		lacks, err := u.install.lacksController(ctx)
		u.hintsStale, u.hintsChecked = lacks && err == nil, time.Now()
	}
	return u.hintsStale
}

// write takes the label's value in JSON.
func (u *inUseLabel) write(ctx context.Context, value string) error {
	patch := fmt.Appendf(nil, `{"metadata": {"labels": {%q: %s}}}`, v1alpha1.InUseLabel, value)
	_, err := u.core.Nodes().Patch(ctx, u.node, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
