// Package admission refuses, as they are applied, objects that Kerf could not honour.
package admission

import (
	"context"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/admission/rules"
	"github.com/kerf-gpu/kerf/internal/policy"
)

// Register serves one path for each resource. The chart's webhook configuration
// has the API server convert objects to the versions used here, and keeps away
// updates that leave the spec alone.
func Register(server webhook.Server, scheme *runtime.Scheme, driver string) {
	spec := field.NewPath("spec")
	server.Register("/validate/resourceclaims", validate(scheme, func(claim *resourceapi.ResourceClaim) error {
		return rules.CheckClaim(driver, claim.Spec.Devices, spec.Child("devices"))
	}))
	server.Register("/validate/resourceclaimtemplates", validate(scheme, func(template *resourceapi.ResourceClaimTemplate) error {
		return rules.CheckClaim(driver, template.Spec.Spec.Devices, spec.Child("spec", "devices"))
	}))
	server.Register("/validate/deviceclasses", validate(scheme, func(class *resourceapi.DeviceClass) error {
		return rules.CheckClass(driver, class.Spec, spec)
	}))
	server.Register("/validate/gpupolicies", validate(scheme, func(p *v1alpha1.GPUPolicy) error {
		return policy.Validate(p).ToAggregate()
	}))
}

func validate[T runtime.Object](scheme *runtime.Scheme, c check[T]) *admission.Webhook {
	return admission.WithValidator(scheme, c)
}

// check is a validator that looks only at an object's new state.
type check[T runtime.Object] func(T) error

func (c check[T]) ValidateCreate(_ context.Context, object T) (admission.Warnings, error) {
	return nil, c(object)
}

func (c check[T]) ValidateUpdate(_ context.Context, _, object T) (admission.Warnings, error) {
	return nil, c(object)
}

func (check[T]) ValidateDelete(context.Context, T) (admission.Warnings, error) {
	return nil, nil
}
