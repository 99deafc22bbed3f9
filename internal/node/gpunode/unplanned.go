package gpunode

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

var notApplied = v1alpha1.Notice{
	Reason:  "PolicyNotApplied",
	Message: "The cluster has GPUPolicies but no kerf-controller, so GPUs are offered without them; set the chart's controller.enabled=true, or delete the policies",
}

// policyCheck is what a node knows of the policies while a GPU lacks a plan.
type policyCheck struct {
	// unplanned says that the spec lacks one of the GPUs.
	unplanned bool
	looked    time.Time
	exist     bool
	// orphanedSince is the first of the latest looks that found policies and no controller.
	orphanedSince time.Time
}

// lacksController needs two checks that agree, because an install creates the controller after the plugin.
func (c policyCheck) lacksController() bool {
	return !c.orphanedSince.IsZero() && c.looked.Sub(c.orphanedSince) >= recheck
}

// addNotice adds to a status that the policies are not applied, if that is so.
func (c policyCheck) addNotice(status v1alpha1.GPUNodeStatus) v1alpha1.GPUNodeStatus {
	if c.lacksController() {
		status.Notices = append(slices.Clone(status.Notices), notApplied)
		status.Conditions = slices.Clone(status.Conditions)
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: v1alpha1.NodePlanned, Status: metav1.ConditionFalse, Reason: notApplied.Reason, Message: notApplied.Message,
		})
	}
	return status
}

// admitUnplanned lets GPUs go without a plan if none could withhold them: the
// cluster has no policy, or no controller to apply one.
func (s *Syncer) admitUnplanned(ctx context.Context, planned []v1alpha1.GPUPlan) error {
	var uuids []string
	if status := s.status.Load(); status != nil {
		for _, g := range status.GPUs {
			if !slices.ContainsFunc(planned, func(p v1alpha1.GPUPlan) bool { return p.UUID == g.UUID }) {
				uuids = append(uuids, g.UUID)
			}
		}
	}
	held := s.plan.unplanned(uuids)
	switch {
	case len(uuids) == 0:
		s.policies = policyCheck{}
	case len(held) > 0 || time.Since(s.policies.looked) >= recheckAPI:
		if err := s.lookAtPolicies(ctx); err != nil {
			return err
		}
	}
	waiting := len(held) > 0 && s.policies.exist && !s.policies.lacksController()
	if !waiting {
		s.plan.setDefault(held)
	}
	if s.waiting.Swap(waiting) != waiting || len(held) > 0 && !waiting {
		s.changed()
	}
	return nil
}

func (s *Syncer) lookAtPolicies(ctx context.Context) error {
	exist, err := s.hasPolicies(ctx)
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	now := policyCheck{unplanned: true, looked: time.Now(), exist: exist}
	if exist {
		// In doubt there is a controller, and the node must still report its GPUs to it.
		if lacks, err := s.install.lacksController(ctx); err != nil {
			klog.FromContext(ctx).Error(err, "Assuming that a controller will plan the GPUs")
		} else if lacks {
			now.orphanedSince = cmp.Or(s.policies.orphanedSince, now.looked)
		}
	}
	s.policies = now
	return nil
}

func (s *Syncer) hasPolicies(ctx context.Context) (bool, error) {
	var policies v1alpha1.GPUPolicyList
	if err := s.api.Get().Resource(gpuPolicies).Param("limit", "1").Do(ctx).Into(&policies); err != nil {
		return false, fmt.Errorf("look for GPUPolicies: %w", err)
	}
	return len(policies.Items) > 0, nil
}
