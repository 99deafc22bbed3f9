// Package admission is kerf-controller's validating webhook. It refuses claims,
// templates, DeviceClasses, GPUPolicies, GPUQuotas and pods that Kerf could not honour.
package admission

import (
	"context"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/controller/policy"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/rules"
)

// classTimeout is under the time for which the API server waits.
const classTimeout = time.Second

// Register serves one path for each resource. The chart's webhook configuration
// has the API server convert objects to the versions used here, and keeps away
// updates that leave the spec alone.
func Register(mgr manager.Manager, driver string) {
	server, scheme := mgr.GetWebhookServer(), mgr.GetScheme()
	v := validator{driver: driver, cached: mgr.GetClient(), live: mgr.GetAPIReader()}
	spec := field.NewPath("spec")
	server.Register("/validate/resourceclaims", validate(scheme, func(ctx context.Context, claim *resourceapi.ResourceClaim) error {
		return v.checkClaim(ctx, claim.Spec, spec)
	}))
	server.Register("/validate/resourceclaimtemplates", validate(scheme, func(ctx context.Context, template *resourceapi.ResourceClaimTemplate) error {
		return v.checkClaim(ctx, template.Spec.Spec, spec.Child("spec"))
	}))
	server.Register("/validate/deviceclasses", validate(scheme, func(_ context.Context, class *resourceapi.DeviceClass) error {
		return rules.CheckClass(driver, class.Spec, spec)
	}))
	server.Register("/validate/gpupolicies", validate(scheme, func(_ context.Context, p *v1alpha1.GPUPolicy) error {
		return policy.Validate(p).ToAggregate()
	}))
	server.Register("/validate/gpuquotas", validate(scheme, func(_ context.Context, q *v1alpha1.GPUQuota) error {
		return metavalidation.ValidateLabelSelector(&q.Spec.NamespaceSelector, metavalidation.LabelSelectorValidationOptions{}, spec.Child("namespaceSelector")).ToAggregate()
	}))
	server.Register("/validate/pods", validate(scheme, v.checkPod))
}

// validator checks objects whose meaning depends on others.
type validator struct {
	driver string
	// cached holds the classes. No cache holds whole nodes, claims or templates.
	cached, live client.Reader
}

func (v validator) checkClaim(ctx context.Context, claim resourceapi.ResourceClaimSpec, path *field.Path) error {
	return rules.CheckClaim(v.driver, rules.LookupIn(v.driver, v.classes(ctx)), claim.Devices, path.Child("devices"))
}

// classes assumes the chart's if it cannot read the cluster's, so that no claim is refused for that.
func (v validator) classes(ctx context.Context) fleet.Classes {
	ctx, cancel := context.WithTimeout(ctx, classTimeout)
	defer cancel()
	var list resourceapi.DeviceClassList
	if err := v.cached.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		klog.FromContext(ctx).Error(err, "Cannot read the DeviceClasses, so admission assumes the chart's")
		return fleet.ChartClasses(v.driver)
	}
	classes := fleet.Classes{}
	for i := range list.Items {
		classes[list.Items[i].Name] = &list.Items[i]
	}
	return classes
}

func validate[T runtime.Object](scheme *runtime.Scheme, c check[T]) *admission.Webhook {
	return admission.WithValidator(scheme, c)
}

// check is a validator that looks only at an object's new state.
type check[T runtime.Object] func(context.Context, T) error

func (c check[T]) ValidateCreate(ctx context.Context, object T) (admission.Warnings, error) {
	return nil, c(ctx, object)
}

func (c check[T]) ValidateUpdate(ctx context.Context, _, object T) (admission.Warnings, error) {
	return nil, c(ctx, object)
}

func (check[T]) ValidateDelete(context.Context, T) (admission.Warnings, error) {
	return nil, nil
}
