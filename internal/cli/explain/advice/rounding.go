package advice

import (
	"fmt"
	"maps"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/cli/explain/celexpr"
)

// roundedDown finds a minimum of memory that just misses a device whose name promises that much, as 10Gi
// misses a 1g.10gb.
func (ad *advisor) roundedDown(req explain.ExactRequest, nodes []*explain.Node) (relaxation, string) {
	for _, s := range ad.Trace(req, nodes).Stages {
		if wanted, asked := explain.AmountsOf(req)["memory"]; asked && s.Kind == explain.CapacityStep {
			if has, cause := ad.justShort(s.In, wanted); cause != "" {
				amounts := maps.Clone(explain.AmountsOf(req))
				amounts["memory"] = resource.MustParse(has)
				return relaxation{withAmounts(req, amounts), "Ask for " + has}, cause
			}
		}
		if s.Clause == nil {
			continue
		}
		for _, x := range s.Clause.Comparisons() {
			wanted, err := resource.ParseQuantity(x.Value)
			if err != nil || x.Negated || x.Key != ad.KeyOf(celexpr.Capacity, "memory") || x.Written != celexpr.QuantityType || !x.IsMinimum() && x.Operator != "==" {
				continue
			}
			others := ad.Trace(withSelector(req, s.Selector, s.Clause.Removed()), nodes).Selected
			if has, cause := ad.justShort(others, wanted); cause != "" {
				operator := strings.TrimSuffix(x.Operator, "=") + "="
				return relaxation{withSelector(req, s.Selector, s.Clause.Replacing(x.At, x.Rewritten(celexpr.QuantityType, operator, has))), "Ask for " + has}, cause
			}
		}
	}
	return relaxation{}, ""
}

// justShort returns the least memory among the devices that are sold as having the wanted amount.
func (ad *advisor) justShort(pool explain.Selection, wanted resource.Quantity) (has, cause string) {
	for device := range ad.Samples(pool) {
		memory, name := device.Capacity["memory"].Value, ad.AttributeValue(device, "productName")
		// A 24 GB board has 22.5Gi, which is the widest gap.
		nominal := memory.Value() + memory.Value()/14
		if m := explain.ProfileName.FindStringSubmatch(ad.AttributeValue(device, "profile")); m != nil {
			gigabytes, _ := strconv.ParseInt(m[2], 10, 32) // The pattern admits only digits.
			nominal, name = gigabytes*explain.Gibibyte, m[0]+" of an "+name
		}
		if memory.Cmp(wanted) < 0 && wanted.CmpInt64(nominal) <= 0 && (has == "" || explain.CompareValues(explain.FormatQuantity(memory), has) < 0) {
			has = explain.FormatQuantity(memory)
			cause = fmt.Sprintf("The %s has %s of memory, so %s excludes it.", name, has, explain.FormatQuantity(wanted))
		}
	}
	return has, cause
}
