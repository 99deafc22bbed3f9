package explain

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/internal/cli/spelling"
)

// The fields of CEL's device that hold maps.
const (
	attributes = "attributes"
	capacity   = "capacity"
)

// key names an attribute or a capacity.
type key struct{ table, domain, name string }

func (k key) String() string { return fmt.Sprintf("device.%s[%q].%s", k.table, k.domain, k.name) }

type valueType string

const (
	stringType   valueType = "string"
	intType      valueType = "number"
	boolType     valueType = "boolean"
	versionType  valueType = "version"
	quantityType valueType = "quantity"
)

// literal writes a value of the type in CEL.
func (t valueType) literal(value string) string {
	switch t {
	case intType, boolType:
		return value
	case versionType:
		return fmt.Sprintf("semver(%q)", value)
	case quantityType:
		return fmt.Sprintf("quantity(%q)", value)
	}
	return strconv.Quote(value)
}

func (w *World) keyOf(table string, name resourceapi.QualifiedName) key {
	if domain, id, qualified := strings.Cut(string(name), "/"); qualified {
		return key{table, domain, id}
	}
	return key{table, w.Driver, string(name)}
}

func (w *World) nameOf(k key) resourceapi.QualifiedName {
	if k.domain == w.Driver {
		return resourceapi.QualifiedName(k.name)
	}
	return resourceapi.QualifiedName(k.domain + "/" + k.name)
}

func (w *World) keysOf(s selection) map[key]valueType {
	keys := map[key]valueType{}
	for device := range w.samples(s) {
		for name, attribute := range device.Attributes {
			_, keys[w.keyOf(attributes, name)] = readAttribute(attribute)
		}
		for name := range device.Capacity {
			keys[w.keyOf(capacity, name)] = quantityType
		}
	}
	return keys
}

func readAttribute(a resourceapi.DeviceAttribute) (string, valueType) {
	switch {
	case a.StringValue != nil:
		return *a.StringValue, stringType
	case a.IntValue != nil:
		return strconv.FormatInt(*a.IntValue, 10), intType
	case a.BoolValue != nil:
		return strconv.FormatBool(*a.BoolValue), boolType
	case a.VersionValue != nil:
		return *a.VersionValue, versionType
	}
	return "", stringType
}

// valueOf is empty if the device lacks the key.
func (w *World) valueOf(device *resourceapi.Device, k key) string {
	name := w.nameOf(k)
	if amount, has := device.Capacity[name]; has && k.table == capacity {
		return readable(amount.Value)
	}
	value, _ := readAttribute(device.Attributes[name])
	return value
}

func (w *World) attribute(device *resourceapi.Device, name string) string {
	return w.valueOf(device, key{attributes, w.Driver, name})
}

// valuesOf lists, from small to large, the values that a selection has for a key.
func (w *World) valuesOf(s selection, k key) []string {
	values := sets.New[string]()
	for device := range w.samples(s) {
		values.Insert(w.valueOf(device, k))
	}
	if w.compile("has(" + k.String() + ")").perCard {
		for i, c := range w.cards {
			for index := range s[i].All() {
				values.Insert(w.valueOf(new(c.device(index)), k))
				break
			}
		}
	}
	return slices.SortedFunc(maps.Keys(values.Delete("")), compareValues)
}

var (
	formPrefix  = regexp.MustCompile(`(?i)^(gpu|mig)`)
	numbers     = regexp.MustCompile(`\d+`)
	profileName = regexp.MustCompile(`(\d+)g\.(\d+)gb`)
)

// compareValues orders quantities by amount, profiles by memory, and the rest by their numbers.
func compareValues(a, b string) int {
	if x, err := resource.ParseQuantity(a); err == nil {
		if y, err := resource.ParseQuantity(b); err == nil {
			return x.Cmp(y)
		}
	}
	rank := func(value string) (rank []int) {
		for _, digits := range numbers.FindAllString(profileName.ReplaceAllString(value, "$2 $1"), -1) {
			n, _ := strconv.Atoi(digits) // One that overflows is the largest.
			rank = append(rank, n)
		}
		return rank
	}
	return cmp.Or(slices.Compare(rank(a), rank(b)), cmp.Compare(a, b))
}

// nearestKey finds the key with the most similar name, in any table and domain.
func (w *World) nearestKey(k key) (key, bool) {
	byName := map[string]key{}
	for known := range w.vocabulary {
		if _, taken := byName[known.name]; !taken || known.table == k.table {
			byName[known.name] = known
		}
	}
	names := slices.Collect(maps.Keys(byName))
	name, found := spelling.Nearest(k.name, names)
	if !found {
		name, found = spelling.Completed(formPrefix.ReplaceAllString(k.name, ""), names)
	}
	return byName[name], found
}

const gibibyte = 1 << 30

// readable writes 9984Mi as 9.75Gi, which is the same quantity.
func readable(q resource.Quantity) string {
	if bytes := q.Value(); bytes > gibibyte && bytes%(gibibyte/8) == 0 {
		return strconv.FormatFloat(float64(bytes)/gibibyte, 'f', -1, 64) + "Gi"
	}
	if n, whole := q.AsInt64(); whole && n < 1e6 && q.Format == resource.DecimalSI {
		return strconv.FormatInt(n, 10)
	}
	return q.String()
}

// Amounts are quantities by the name of their capacity.
type Amounts map[resourceapi.QualifiedName]resource.Quantity

func (a Amounts) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(a)) {
		parts = append(parts, fmt.Sprintf("%s: %s", name, readable(a[name])))
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

// listed joins the first few of some words.
func listed(words []string, most int) string {
	if len(words) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(words[:most], ", "), len(words)-most)
	}
	return strings.Join(words, ", ")
}
