// Package claimstatus is how kerf-plugin reports in a ResourceClaim's
// status.devices that its partitions exist, or cannot be made.
package claimstatus

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

const requestTimeout = 15 * time.Second

// Report is what to say of one device.
type Report struct {
	Device string
	// AllocatedAt makes a new allocation of the same device a new report:
	// deallocation has erased the old one.
	AllocatedAt int64
	// Partition is set if the device exists, and Failure if it cannot be made.
	Partition v1alpha1.PartitionStatus
	Failure   string
}

// Reports are by claim.
type Reports map[v1alpha1.ClaimReference][]Report

// Writer writes reports in the background, away from the Prepare path.
type Writer struct {
	claims       resourceclient.ResourceClaimsGetter
	driver, pool string
	queue        workqueue.TypedRateLimitingInterface[v1alpha1.ClaimReference]

	mu      sync.Mutex
	reports Reports
}

// NewWriter returns the writer for one node's pool.
func NewWriter(claims resourceclient.ResourceClaimsGetter, driver, pool string) *Writer {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[v1alpha1.ClaimReference](20*time.Millisecond, 30*time.Second)
	return &Writer{claims: claims, driver: driver, pool: pool, queue: workqueue.NewTypedRateLimitingQueue(backoff)}
}

// Set replaces all reports. Only those that have changed are written.
func (w *Writer) Set(reports Reports) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for claim, report := range reports {
		if !slices.Equal(report, w.reports[claim]) {
			w.queue.Add(claim)
		}
	}
	w.reports = reports
}

// Run writes until ctx ends.
func (w *Writer) Run(ctx context.Context) {
	context.AfterFunc(ctx, w.queue.ShutDown)
	for {
		claim, ended := w.queue.Get()
		if ended || ctx.Err() != nil {
			return
		}
		if err := w.write(ctx, claim); err == nil || apierrors.IsNotFound(err) {
			w.queue.Forget(claim)
		} else {
			if !apierrors.IsConflict(err) {
				klog.FromContext(ctx).Error(err, "Cannot write a claim's status", "claim", klog.KRef(claim.Namespace, claim.Name))
			}
			w.queue.AddRateLimited(claim)
		}
		w.queue.Done(claim)
	}
}

func (w *Writer) write(ctx context.Context, reference v1alpha1.ClaimReference) error {
	w.mu.Lock()
	reports := w.reports[reference]
	w.mu.Unlock()
	if len(reports) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	api := w.claims.ResourceClaims(reference.Namespace)
	claim, err := api.Get(ctx, reference.Name, metav1.GetOptions{})
	if err != nil || claim.UID != reference.UID || claim.Status.Allocation == nil {
		return err
	}
	before := claim.Status.DeepCopy()
	for _, report := range reports {
		if err := w.enter(&claim.Status, report); err != nil {
			return err
		}
	}
	if equality.Semantic.DeepEqual(before.Devices, claim.Status.Devices) {
		return nil
	}
	_, err = api.UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	return err
}

// enter passes over a device that the claim no longer has.
func (w *Writer) enter(status *resourceapi.ResourceClaimStatus, report Report) error {
	if !slices.ContainsFunc(status.Allocation.Devices.Results, func(r resourceapi.DeviceRequestAllocationResult) bool {
		return r.Driver == w.driver && r.Pool == w.pool && r.Device == report.Device
	}) {
		return nil
	}
	i := slices.IndexFunc(status.Devices, func(d resourceapi.AllocatedDeviceStatus) bool {
		return d.Driver == w.driver && d.Pool == w.pool && d.Device == report.Device
	})
	if i < 0 {
		i = len(status.Devices)
		status.Devices = append(status.Devices, resourceapi.AllocatedDeviceStatus{Driver: w.driver, Pool: w.pool, Device: report.Device})
	}
	device := &status.Devices[i]
	if report.Failure != "" {
		device.Data = nil
		setOnly(&device.Conditions, v1alpha1.DeviceCarveFailed, "Refused", report.Failure)
		return nil
	}
	data, err := json.Marshal(report.Partition)
	device.Data = &runtime.RawExtension{Raw: data}
	setOnly(&device.Conditions, v1alpha1.DeviceCarved, "Exists", "")
	return err
}

// setOnly makes one of Kerf's two conditions true and removes the other.
func setOnly(conditions *[]metav1.Condition, kind, reason, message string) {
	for _, other := range []string{v1alpha1.DeviceCarved, v1alpha1.DeviceCarveFailed} {
		if other != kind {
			meta.RemoveStatusCondition(conditions, other)
		}
	}
	meta.SetStatusCondition(conditions, metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: reason, Message: message})
}
