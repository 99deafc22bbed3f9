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
	// Ignore is an application's own error, or mere news: the GPU is sound.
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

// The defaults follow the immediate actions in NVIDIA's catalogue of XIDs.
var (
	ignored = slices.Concat(
		// RESTART_APP: an engine has refused one job's work.
		[]int{8, 11, 13, 25, 31, 32, 39, 40, 41, 60, 80, 88, 89, 94, 139},
		through(68, 72), through(75, 77), through(82, 86), through(96, 105), through(126, 135),
		// IGNORE.
		[]int{14, 37, 38, 43, 44, 63, 66, 67, 92, 93, 106, 107, 108, 121, 137, 141, 152, 153, 157, 160, 161},
		// No action: news of the power-smoothing circuit.
		through(162, 165),
		// 45 follows another XID or a killed job. 154 announces each change of
		// the recovery action, also that back to none.
		[]int{45, 154},
		// The catalogue has RESET_GPU, but one job's time-out raises it, and both
		// of NVIDIA's plugins ignore it. From 570 the driver asks if it needs more.
		[]int{109},
	)
	// RESET_GPU, a restart of the machine, or a workflow that begins with a reset.
	needsReset = []int{46, 48, 62, 64, 74, 79, 95, 110, 119, 120, 136, 140, 143, 151, 155, 156, 158}
)

func through(first, last int) (xids []int) {
	for xid := first; xid <= last; xid++ {
		xids = append(xids, xid)
	}
	return xids
}

// Table overrides the class of some XIDs. It is a flag's value, as in
// "109=transient,48=ignore".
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
