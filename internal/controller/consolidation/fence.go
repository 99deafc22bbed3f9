package consolidation

import (
	"context"
	"fmt"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/internal/controller/paging"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// A fence is the DeviceTaintRules that keep new claims off the devices being freed.
// Unlike a node's taint, it holds against a pod that tolerates everything, and it can have an owner.
const (
	// fenceKey is the key of the taint, and a label of the rules.
	fenceKey = gpu.ConsolidatingTaint
	// fenceOwner is the ClusterRole that the chart has in act mode only. When it
	// goes, the garbage collector lifts the fences, with or without a controller.
	fenceOwner = "fences"
	// fenceLag is the time that schedulers get to see a fence and the bookings.
	fenceLag = 2 * time.Second
)

var fenceTaint = resourceapi.DeviceTaint{Key: fenceKey, Effect: resourceapi.DeviceTaintEffectNoSchedule}

// fence keeps new claims off some devices of a node, or all if none is named.
func (m *Mover) fence(ctx context.Context, node string, devices []string) error {
	var role rbacv1.ClusterRole
	if err := m.api.Get(ctx, client.ObjectKey{Name: m.Fullname.Of(fenceOwner)}, &role); err != nil {
		return fmt.Errorf("find the owner of fences, which the chart installs with consolidation.mode=act: %w", err)
	}
	var selectors []resourceapi.DeviceTaintSelector
	if len(devices) == 0 {
		selectors = append(selectors, resourceapi.DeviceTaintSelector{Driver: &m.driver, Pool: &node})
	}
	for _, device := range devices {
		selectors = append(selectors, resourceapi.DeviceTaintSelector{Driver: &m.driver, Pool: &node, Device: &device})
	}
	for _, selector := range selectors {
		err := m.api.Create(ctx, &resourceapi.DeviceTaintRule{
			ObjectMeta: metav1.ObjectMeta{
				GenerateName: "kerf-fence-", Labels: map[string]string{fenceKey: ""},
				OwnerReferences: ownedBy(&role),
			},
			Spec: resourceapi.DeviceTaintRuleSpec{DeviceSelector: &selector, Taint: fenceTaint},
		})
		if err != nil {
			return fmt.Errorf("fence %s: %w", node, err)
		}
	}
	return nil
}

func ownedBy(role *rbacv1.ClusterRole) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole", Name: role.Name, UID: role.UID}}
}

// liftFences writes nothing if there is none.
func (m *Mover) liftFences(ctx context.Context) error {
	return paging.Each(ctx, m.api, &resourceapi.DeviceTaintRuleList{}, func(rule *resourceapi.DeviceTaintRule) error {
		return client.IgnoreNotFound(m.api.Delete(ctx, rule))
	}, client.HasLabels{fenceKey})
}
