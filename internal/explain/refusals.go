package explain

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	nvidia "github.com/kerf-gpu/kerf/api/nvidia/v1beta1"
	"github.com/kerf-gpu/kerf/internal/admission/rules"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// refusals lists what Kerf's admission or its plugin would say to some claims.
func (w *World) refusals(cs claims) (refusals []string) {
	add := func(what string, err error) {
		if text := fmt.Sprintf("Kerf refuses %s: %v", what, err); err != nil && !slices.Contains(refusals, text) {
			refusals = append(refusals, text)
		}
	}
	for _, c := range cs {
		add(c.name, rules.CheckClaim(w.Driver, c.DeviceClaim, field.NewPath("devices")))
	}
	for s, a := range cs.asks() {
		if class := w.Classes[a.DeviceClassName]; class != nil {
			add("the class "+class.Name, rules.CheckClass(w.Driver, class.Spec, field.NewPath("spec")))
			add(cs[s.claim].name, w.checkForm(cs[s.claim], cs.nameAt(s), a))
		}
	}
	return refusals
}

// checkForm judges a request whose class has devices of just one form.
func (w *World) checkForm(c claim, request string, a ask) error {
	admin := ptr.Deref(a.AdminAccess, false)
	forms := w.formsOf(a.DeviceClassName)
	if len(forms) != 1 || admin {
		return nil
	}
	if gpu.Form(forms[0]) == gpu.Monitor {
		return errors.New("a monitor device needs adminAccess: true")
	}
	for i, entry := range slices.Backward(c.Config) {
		applies := len(entry.Requests) == 0 || slices.Contains(entry.Requests, request) || slices.Contains(entry.Requests, resourceclaim.BaseRequestRef(request))
		if !applies || entry.Opaque == nil || entry.Opaque.Driver != w.Driver {
			continue
		}
		path := field.NewPath("devices", "config").Index(i).Child("opaque", "parameters")
		if config, err := nvidia.Decode(entry.Opaque.Parameters.Raw, path); err == nil && config.Kind == nvidia.GpuConfigKind {
			return rules.CheckSharing(config, gpu.Form(forms[0]), path)
		}
	}
	return nil
}

func (w *World) formsOf(class string) []string {
	f := &funnel{suited: w.everythingOn(w.nodes), failed: make(selection, len(w.cards))}
	w.siftByClass(f, class)
	return w.valuesOf(f.suited, key{attributes, w.Driver, "type"})
}
