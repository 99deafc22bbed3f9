// Package podsync is how kerf-plugin has the kubelet try again to start pods whose
// claims could not be prepared. By itself the kubelet waits 60 to 90 s, but it
// syncs a pod at once when one of its annotations changes.
package podsync

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/node/wake"
)

// Annotation holds the time of a pod's last request. The chart lets the plugin change nothing else of a pod.
const Annotation = "kerf.dev/sync-requested"

const (
	// settleTime lets the kubelet forget a claim that it has just unprepared, and gathers a burst.
	settleTime = time.Second
	// A pass that fails is left to the kubelet's own retry.
	passTimeout = 15 * time.Second
)

// Requester serves one node.
type Requester struct {
	client       kubernetes.Interface
	driver, node string
	wake         wake.Signal
	// recovered widens the next pass to pods that ran before a reboot.
	recovered atomic.Bool
}

// NewRequester returns one that does nothing until Run.
func NewRequester(client kubernetes.Interface, driver, node string) *Requester {
	return &Requester{client: client, driver: driver, node: node, wake: wake.New()}
}

// Recovered says that the node can prepare claims that it could not before.
func (r *Requester) Recovered() {
	r.recovered.Store(true)
	r.Released()
}

// Released says that a claim has given up its devices, and its name: the
// kubelet refuses a claim while it knows an older one of that name.
func (r *Requester) Released() {
	r.wake.Send()
}

// Run works until ctx ends.
func (r *Requester) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(settleTime):
		}
		if err := r.pass(ctx); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot ask the kubelet to sync waiting pods; it does so by itself within 90 s")
		}
	}
}

func (r *Requester) pass(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	selector := fields.Set{"spec.nodeName": r.node}
	if !r.recovered.Swap(false) {
		selector["status.phase"] = string(corev1.PodPending)
	}
	pods, err := r.client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil {
		return err
	}
	var errs []error
	for i := range pods.Items {
		if pod := &pods.Items[i]; lacksSandbox(pod) {
			errs = append(errs, r.request(ctx, pod))
		}
	}
	return errors.Join(errs...)
}

// lacksSandbox goes by the step that follows Prepare in the kubelet.
func lacksSandbox(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && !podstate.Ended(pod) && podstate.Condition(pod, corev1.PodReadyToStartContainers).Status != corev1.ConditionTrue
}

func (r *Requester) request(ctx context.Context, pod *corev1.Pod) error {
	if ours, err := r.usesDriver(ctx, pod); !ours {
		return err
	}
	// Through the status, which no webhook on pods sees and which cannot change the spec.
	patch := fmt.Appendf(nil, `{"metadata": {"uid": %q, "annotations": {%q: %q}}}`, pod.UID, Annotation, time.Now().UTC().Format(time.RFC3339Nano))
	_, err := r.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	if err == nil {
		klog.FromContext(ctx).V(1).Info("Asked the kubelet to sync a waiting pod", "pod", klog.KObj(pod))
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (r *Requester) usesDriver(ctx context.Context, pod *corev1.Pod) (bool, error) {
	names, _ := podstate.ClaimNames(pod)
	for _, name := range names {
		claim, err := r.client.ResourceV1().ResourceClaims(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			return false, err
		case claim.Status.Allocation != nil && slices.ContainsFunc(claim.Status.Allocation.Devices.Results, r.serves):
			return true, nil
		}
	}
	return false, nil
}

func (r *Requester) serves(result resourceapi.DeviceRequestAllocationResult) bool {
	return result.Driver == r.driver
}
