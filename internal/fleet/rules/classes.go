package rules

import (
	"regexp"
	"strings"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Lookup says whether the class of that name is the driver's, and gives the
// form of its devices if they are known to have just one.
type Lookup func(class string) (form gpu.Form, ours bool)

// LookupIn judges the classes that exist. Of any other, nothing is known.
func LookupIn(driver string, classes map[string]*resourceapi.DeviceClass) Lookup {
	return func(name string) (gpu.Form, bool) {
		if class := classes[name]; class != nil {
			return formOf(driver, class.Spec)
		}
		return "", false
	}
}

var (
	typeTest = regexp.MustCompile(`\.type\s*==\s*["'](gpu|mig|shared|mps|monitor)["']`)
	// bypassesTest matches all that could make a selector true although a test in it is false.
	bypassesTest = regexp.MustCompile(`\|\||\?|![^=]|false|//`)
)

// formOf reads the text of a class's selectors, since admission sees no devices.
func formOf(driver string, class resourceapi.DeviceClassSpec) (form gpu.Form, ours bool) {
	for _, selector := range class.Selectors {
		if selector.CEL == nil || !strings.Contains(strings.ReplaceAll(selector.CEL.Expression, "'", `"`), `"`+driver+`"`) {
			continue
		}
		ours = true
		if test := typeTest.FindStringSubmatch(selector.CEL.Expression); test != nil && !bypassesTest.MatchString(selector.CEL.Expression) {
			form = gpu.Form(test[1])
		}
	}
	return form, ours
}
