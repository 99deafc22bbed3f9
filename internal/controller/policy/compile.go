// Package policy compiles GPUPolicies and decides which one governs each GPU.
// kerf-controller uses it to plan, to report and to validate. It has no client and no clock.
package policy

import (
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/dynamic-resource-allocation/cel"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

var specPath = field.NewPath("spec")

// compiled is a policy that is ready to evaluate. A selector that does not
// compile is left out, so what remains selects too much and never too little.
type compiled struct {
	name      string
	spec      v1alpha1.GPUPolicySpec
	nodes     labels.Selector
	selectors []selector
	faults    field.ErrorList
}

type selector struct {
	path    *field.Path
	program cel.CompilationResult
}

// Validate finds what is wrong with a policy, beyond what its schema checks.
func Validate(policy *v1alpha1.GPUPolicy) field.ErrorList {
	return compile(policy).faults
}

func compile(policy *v1alpha1.GPUPolicy) *compiled {
	c := &compiled{name: policy.Name, spec: *policy.Spec.DeepCopy()}
	c.nodes, c.faults = compileNodeSelector(c.spec.NodeSelector, specPath.Child("nodeSelector"))
	for i, source := range c.spec.Selectors {
		if s, fault := compileSelector(source.CEL, specPath.Child("selectors").Index(i).Child("cel")); fault != nil {
			c.faults = append(c.faults, fault)
		} else {
			c.selectors = append(c.selectors, s)
		}
	}
	c.faults = append(c.faults, validateKeepReady(c.spec.GPUSettings, specPath.Child("keepReady"))...)
	return c
}

func compileNodeSelector(source *metav1.LabelSelector, path *field.Path) (labels.Selector, field.ErrorList) {
	faults := metavalidation.ValidateLabelSelector(source, metavalidation.LabelSelectorValidationOptions{}, path)
	if source == nil || len(faults) > 0 {
		// They come in map order, and a condition's message must not vary.
		slices.SortFunc(faults, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) })
		return labels.Everything(), faults
	}
	nodes, err := metav1.LabelSelectorAsSelector(source)
	if err != nil {
		return labels.Everything(), field.ErrorList{field.Invalid(path, source, err.Error())}
	}
	return nodes, nil
}

// compileSelector applies the limits that the API server puts on a claim's selector.
func compileSelector(source *resourceapi.CELDeviceSelector, path *field.Path) (selector, *field.Error) {
	path = path.Child("expression")
	if source == nil || source.Expression == "" {
		return selector{}, field.Required(path, "")
	}
	if len(source.Expression) > resourceapi.CELSelectorExpressionMaxLength {
		return selector{}, field.TooLong(path, "", resourceapi.CELSelectorExpressionMaxLength)
	}
	program := cel.GetCompiler(cel.Features{EnableConsumableCapacity: true}).
		CompileCELExpression(source.Expression, cel.Options{EnvType: new(environment.NewExpressions)})
	if program.Error != nil {
		return selector{}, field.Invalid(path, field.OmitValueType{}, program.Error.Detail)
	}
	if program.MaxCost > resourceapi.CELSelectorExpressionMaxCost {
		return selector{}, field.Forbidden(path, fmt.Sprintf("its estimated cost of %d is above the limit of %d; use fewer nested loops",
			program.MaxCost, resourceapi.CELSelectorExpressionMaxCost))
	}
	return selector{path: path, program: program}, nil
}

func validateKeepReady(settings v1alpha1.GPUSettings, path *field.Path) (faults field.ErrorList) {
	if len(settings.KeepReady) > 0 && len(settings.Forms) > 0 && !slices.Contains(settings.Forms, v1alpha1.FormMIG) {
		faults = append(faults, field.Forbidden(path, `no claim could use these partitions; add "mig" to spec.forms`))
	}
	if settings.FixedLayout && len(settings.KeepReady) == 0 && (len(settings.Forms) == 0 || slices.Contains(settings.Forms, v1alpha1.FormMIG)) {
		faults = append(faults, field.Required(path, "spec.fixedLayout allows only these partitions; list them, or leave \"mig\" out of spec.forms"))
	}
	for i, ready := range settings.KeepReady {
		if len(settings.Profiles) > 0 && !slices.Contains(settings.Profiles, ready.Profile) {
			faults = append(faults, field.Invalid(path.Index(i).Child("profile"), ready.Profile, "no claim could use it; add it to spec.profiles"))
		}
	}
	return faults
}
