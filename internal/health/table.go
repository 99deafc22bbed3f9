package health

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Class says how bad an XID is. A higher one is worse.
type Class int

const (
	// Ignore is an application's own error: the GPU is sound.
	Ignore Class = iota
	// Transient may pass by itself. It is the class of XIDs that no table lists.
	Transient
	// Reset needs the GPU to be reset.
	Reset
)

var classNames = []string{Ignore: "ignore", Transient: "transient", Reset: "reset"}

func (c Class) String() string {
	return classNames[c]
}

// The defaults follow the remedies in NVIDIA's catalogue of XIDs.
var (
	ignored    = []int{8, 11, 13, 25, 31, 32, 39, 40, 41, 43, 45, 63, 68, 69, 92, 94}
	needsReset = []int{46, 48, 62, 64, 74, 79, 95, 109, 110, 119, 120, 140, 143}
)

// Table overrides the class of some XIDs. It is a flag's value, as in
// "109=ignore,94=transient".
type Table map[int]Class

// Class returns an XID's class.
func (t Table) Class(xid int) Class {
	switch class, overridden := t[xid]; {
	case overridden:
		return class
	case slices.Contains(ignored, xid):
		return Ignore
	case slices.Contains(needsReset, xid):
		return Reset
	default:
		return Transient
	}
}

// Set adds overrides.
func (t *Table) Set(text string) error {
	if *t == nil {
		*t = Table{}
	}
	for entry := range strings.SplitSeq(text, ",") {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		number, name, _ := strings.Cut(entry, "=")
		xid, err := strconv.Atoi(strings.TrimSpace(number))
		class := slices.Index(classNames, strings.ToLower(strings.TrimSpace(name)))
		if err != nil || xid < 0 || class < 0 {
			return fmt.Errorf("cannot read %q; write XID=CLASS, where the class is one of %s", entry, strings.Join(classNames, ", "))
		}
		(*t)[xid] = Class(class)
	}
	return nil
}

func (t *Table) String() string {
	var entries []string
	for _, xid := range slices.Sorted(maps.Keys(*t)) {
		entries = append(entries, fmt.Sprintf("%d=%s", xid, (*t)[xid]))
	}
	return strings.Join(entries, ",")
}

// Type names the flag's value in the help text.
func (*Table) Type() string {
	return "XID=CLASS,..."
}
