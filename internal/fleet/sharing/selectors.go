// Package sharing turns a claim's namespace and configs, which no scheduler
// reads, into selectors. The chart's admission policies write the very same
// ones into each new claim, for the stock scheduler. Package fleet adds them for
// Kerf's programs, and the plugin reads a claim's tenant from them.
package sharing

import (
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/kerf-gpu/kerf/internal/fleet/rules"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// selectorPrefix begins each added selector, and marks it as Kerf's.
func selectorPrefix(driver string) string {
	return `device.driver != "` + driver + `" || cel.bind(kerf, device.attributes["` + driver + `"], `
}

// termPrefix is followed by the term and termSuffix.
func termPrefix(driver, attribute string) string {
	return selectorPrefix(driver) + `kerf.?` + attribute + `.orValue("") in ["", "`
}

const termSuffix = `"])`

// Added says whether an expression is one that Confine adds.
func Added(driver, expression string) bool {
	return strings.HasPrefix(expression, selectorPrefix(driver))
}

// ReadTerm enters an expression into some terms, if it states one.
func ReadTerm(driver, expression string, terms *gpu.Terms) bool {
	read := func(attribute string) (string, bool) {
		rest, opens := strings.CutPrefix(expression, termPrefix(driver, attribute))
		term, closes := strings.CutSuffix(rest, termSuffix)
		return term, opens && closes && !strings.ContainsAny(term, `"\`)
	}
	if term, ok := read(gpu.TenantAttribute); ok {
		terms.Tenant = gpu.Tenant(term)
		return true
	}
	if term, ok := read(gpu.IntervalAttribute); ok {
		terms.Interval = gpu.TimeSlice(term)
		return true
	}
	return false
}

// TermsIn returns the terms that some selectors state. The last of a kind counts.
func TermsIn(driver string, selectors []resourceapi.DeviceSelector) (terms gpu.Terms) {
	for _, selector := range selectors {
		if selector.CEL != nil {
			ReadTerm(driver, selector.CEL.Expression, &terms)
		}
	}
	return terms
}

// Confine returns a copy of a claim that selects only devices on which it can be
// prepared. One that admission has seen gains nothing.
func Confine(driver string, tenant gpu.Tenant, claim resourceapi.DeviceClaim, classes structured.DeviceClassLister) resourceapi.DeviceClaim {
	// No choice of device would mend a config that cannot be decoded.
	own, _ := rules.ConfigsOfClaim(driver, claim, nil)
	claim = *claim.DeepCopy()
	for r := range requestsOf(claim) {
		if r.admin {
			continue
		}
		var all rules.Configs
		if class, err := classes.Get(r.class); err == nil {
			all, _ = rules.ConfigsOfClass(driver, class.Spec, nil)
		}
		added := expressionsOf(append(all, own...), driver, r.name)
		if r.mayGetMPSShare(driver) {
			added = append(added, termPrefix(driver, gpu.TenantAttribute)+string(tenant)+termSuffix)
		}
		for _, expression := range added {
			*r.selectors = withLast(driver, *r.selectors, expression)
		}
	}
	return claim
}

// AsWritten returns a copy of a claim without what Confine or admission has added.
func AsWritten(driver string, claim resourceapi.DeviceClaim) resourceapi.DeviceClaim {
	claim = *claim.DeepCopy()
	for r := range requestsOf(claim) {
		*r.selectors = slices.DeleteFunc(*r.selectors, func(s resourceapi.DeviceSelector) bool { return s.CEL != nil && Added(driver, s.CEL.Expression) })
	}
	return claim
}

// withLast adds an expression, unless it is there and no other term overrides it.
func withLast(driver string, selectors []resourceapi.DeviceSelector, expression string) []resourceapi.DeviceSelector {
	before := TermsIn(driver, selectors)
	after := before
	ReadTerm(driver, expression, &after)
	if after == before && slices.ContainsFunc(selectors, func(s resourceapi.DeviceSelector) bool { return s.CEL != nil && s.CEL.Expression == expression }) {
		return selectors
	}
	return append(selectors, resourceapi.DeviceSelector{CEL: &resourceapi.CELDeviceSelector{Expression: expression}})
}

func expressionsOf(all rules.Configs, driver, request string) (expressions []string) {
	for _, kind := range []struct {
		form   gpu.Form
		others string
	}{{gpu.Whole, `kerf.type == "mig"`}, {gpu.MIG, `kerf.type != "mig"`}} {
		conditions := []string{"false"}
		if c, unsuited := all.For(request, kind.form); !unsuited {
			conditions = conditionsOf(c)
		}
		if len(conditions) > 0 {
			expressions = append(expressions, fmt.Sprintf("%s%s || %s)", selectorPrefix(driver), kind.others, strings.Join(conditions, " && ")))
		}
	}
	if interval := intervalOf(all, request); interval != "" {
		expressions = append(expressions, termPrefix(driver, gpu.IntervalAttribute)+string(interval)+termSuffix)
	}
	return expressions
}

func intervalOf(all rules.Configs, request string) gpu.TimeSlice {
	c, _ := all.For(request, gpu.Whole)
	return gpu.TimeSlice(c.Interval())
}
