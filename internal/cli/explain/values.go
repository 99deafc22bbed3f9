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

	"github.com/kerf-gpu/kerf/internal/cli/explain/celexpr"
)

// KeyOf reads a name as ResourceSlices write it, where the driver's domain may be left out.
func (cl *Cluster) KeyOf(field string, name resourceapi.QualifiedName) celexpr.Key {
	if domain, id, qualified := strings.Cut(string(name), "/"); qualified {
		return celexpr.Key{Field: field, Domain: domain, Name: id}
	}
	return celexpr.Key{Field: field, Domain: cl.Driver, Name: string(name)}
}

// AttributeKey is the key of one of the driver's attributes.
func (cl *Cluster) AttributeKey(name string) celexpr.Key {
	return celexpr.Key{Field: celexpr.Attributes, Domain: cl.Driver, Name: name}
}

func (cl *Cluster) nameOf(k celexpr.Key) resourceapi.QualifiedName {
	if k.Domain == cl.Driver {
		return resourceapi.QualifiedName(k.Name)
	}
	return resourceapi.QualifiedName(k.Domain + "/" + k.Name)
}

// KeysOf returns the attributes and capacities that some of a selection's devices have.
func (cl *Cluster) KeysOf(s Selection) map[celexpr.Key]celexpr.ValueType {
	keys := map[celexpr.Key]celexpr.ValueType{}
	for device := range cl.Samples(s) {
		for name, attribute := range device.Attributes {
			_, keys[cl.KeyOf(celexpr.Attributes, name)] = readAttribute(attribute)
		}
		for name := range device.Capacity {
			keys[cl.KeyOf(celexpr.Capacity, name)] = celexpr.QuantityType
		}
	}
	return keys
}

func readAttribute(a resourceapi.DeviceAttribute) (string, celexpr.ValueType) {
	switch {
	case a.StringValue != nil:
		return *a.StringValue, celexpr.StringType
	case a.IntValue != nil:
		return strconv.FormatInt(*a.IntValue, 10), celexpr.IntType
	case a.BoolValue != nil:
		return strconv.FormatBool(*a.BoolValue), celexpr.BoolType
	case a.VersionValue != nil:
		return *a.VersionValue, celexpr.VersionType
	}
	return "", celexpr.StringType
}

// valueOf is empty if the device lacks the key.
func (cl *Cluster) valueOf(device *resourceapi.Device, k celexpr.Key) string {
	name := cl.nameOf(k)
	if amount, has := device.Capacity[name]; has && k.Field == celexpr.Capacity {
		return FormatQuantity(amount.Value)
	}
	value, _ := readAttribute(device.Attributes[name])
	return value
}

// AttributeValue returns the value of one of the driver's attributes, or nothing if the device lacks it.
func (cl *Cluster) AttributeValue(device *resourceapi.Device, name string) string {
	return cl.valueOf(device, cl.AttributeKey(name))
}

// ValuesOf lists, from small to large, the values that a selection has for a key.
func (cl *Cluster) ValuesOf(s Selection, k celexpr.Key) []string {
	values := sets.New[string]()
	for device := range cl.Samples(s) {
		values.Insert(cl.valueOf(device, k))
	}
	if cl.compile("has(" + k.String() + ")").perGPU {
		for i, g := range cl.gpus {
			for index := range s[i].All() {
				values.Insert(cl.valueOf(new(g.device(index)), k))
				break
			}
		}
	}
	return slices.SortedFunc(maps.Keys(values.Delete("")), CompareValues)
}

var (
	numbers = regexp.MustCompile(`\d+`)
	// ProfileName matches a MIG profile, such as 1g.10gb.
	ProfileName = regexp.MustCompile(`(\d+)g\.(\d+)gb`)
)

// CompareValues orders quantities by amount, profiles by memory, and the rest by their numbers.
func CompareValues(a, b string) int {
	if x, err := resource.ParseQuantity(a); err == nil {
		if y, err := resource.ParseQuantity(b); err == nil {
			return x.Cmp(y)
		}
	}
	rank := func(value string) (rank []int) {
		for _, digits := range numbers.FindAllString(ProfileName.ReplaceAllString(value, "$2 $1"), -1) {
			n, _ := strconv.Atoi(digits) // One that overflows is the largest.
			rank = append(rank, n)
		}
		return rank
	}
	return cmp.Or(slices.Compare(rank(a), rank(b)), cmp.Compare(a, b))
}

// Gibibyte is 1Gi in bytes.
const Gibibyte = 1 << 30

// FormatQuantity writes 9984Mi as 9.75Gi, which is the same quantity.
func FormatQuantity(q resource.Quantity) string {
	if bytes := q.Value(); bytes > Gibibyte && bytes%(Gibibyte/8) == 0 {
		return strconv.FormatFloat(float64(bytes)/Gibibyte, 'f', -1, 64) + "Gi"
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
		parts = append(parts, fmt.Sprintf("%s: %s", name, FormatQuantity(a[name])))
	}
	return "{" + strings.Join(parts, ", ") + "}"
}
