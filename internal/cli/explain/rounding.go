package explain

import (
	"fmt"
	"maps"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// roundedDown finds a minimum of memory that just misses a device whose name promises that much.
func (w *World) roundedDown(a ask, nodes []*node) (concession, string) {
	for _, s := range w.sift(a, nodes).stages {
		if wanted, asked := amountsOf(a)["memory"]; asked && s.Kind == CapacityStep {
			if has, cause := w.justShort(s.in, wanted); cause != "" {
				amounts := maps.Clone(amountsOf(a))
				amounts["memory"] = resource.MustParse(has)
				return concession{withAmounts(a, amounts), "Ask for " + has}, cause
			}
		}
		if s.clause == nil {
			continue
		}
		for _, x := range s.clause.comparisons() {
			wanted, err := resource.ParseQuantity(x.value)
			if err != nil || x.negated || x.key != (key{capacity, w.Driver, "memory"}) || x.written != quantityType || !x.isMinimum() && x.operator != "==" {
				continue
			}
			others := w.sift(withSelector(a, s.selector, s.clause.removed()), nodes).selected
			if has, cause := w.justShort(others, wanted); cause != "" {
				operator := strings.TrimSuffix(x.operator, "=") + "="
				return concession{withSelector(a, s.selector, s.clause.replacing(x.at, x.rewritten(quantityType, operator, has))), "Ask for " + has}, cause
			}
		}
	}
	return concession{}, ""
}

// justShort returns the least memory among the devices that are sold as having the wanted amount.
func (w *World) justShort(pool selection, wanted resource.Quantity) (has, cause string) {
	for device := range w.samples(pool) {
		memory, name := device.Capacity["memory"].Value, w.attribute(device, "productName")
		// A 24 GB board has 22.5Gi, which is the widest gap.
		nominal := memory.Value() + memory.Value()/14
		if m := profileName.FindStringSubmatch(w.attribute(device, "profile")); m != nil {
			gigabytes, _ := strconv.ParseInt(m[2], 10, 32) // The pattern admits only digits.
			nominal, name = gigabytes*gibibyte, m[0]+" of an "+name
		}
		if memory.Cmp(wanted) < 0 && wanted.CmpInt64(nominal) <= 0 && (has == "" || compareValues(readable(memory), has) < 0) {
			has = readable(memory)
			cause = fmt.Sprintf("The %s has %s of memory, so %s excludes it.", name, has, readable(wanted))
		}
	}
	return has, cause
}
