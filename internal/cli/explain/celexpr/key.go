package celexpr

import (
	"fmt"
	"regexp"
	"strconv"
)

// The fields of CEL's device that hold maps.
const (
	Attributes = "attributes"
	Capacity   = "capacity"
)

// Key names an attribute or a capacity.
type Key struct{ Field, Domain, Name string }

func (k Key) String() string { return fmt.Sprintf("device.%s[%q].%s", k.Field, k.Domain, k.Name) }

// ValueType is the type of an attribute, a capacity or a constant.
type ValueType string

// The types, named as messages name them.
const (
	StringType   ValueType = "string"
	IntType      ValueType = "number"
	BoolType     ValueType = "boolean"
	VersionType  ValueType = "version"
	QuantityType ValueType = "quantity"
)

// Literal writes a value of the type in CEL.
func (t ValueType) Literal(value string) string {
	switch t {
	case IntType, BoolType:
		return value
	case VersionType:
		return fmt.Sprintf("semver(%q)", value)
	case QuantityType:
		return fmt.Sprintf("quantity(%q)", value)
	}
	return strconv.Quote(value)
}

// HugeExponent matches a quantity that would take unbounded time to parse.
var HugeExponent = regexp.MustCompile(`["'][\d.]+[eE][-+]?\d{3,}["']`)
