package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/internal/cli/spelling"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// Query chooses devices. Its zero value chooses all, and lists none.
type Query struct {
	Selectors   []string
	Class, Node string
	OnlyFree    bool
	// MostListed is the most devices that are listed one by one. Of more, none is.
	MostListed int
}

// State says whether a device can be had.
type State string

// The states.
const (
	// Free is also a shared device that has room for a share of the default size.
	Free    State = "free"
	Held    State = "held"
	Tainted State = "tainted"
	// Blocked is a device that overlaps one that is held.
	Blocked State = "blocked"
)

// Listing is the answer to a query.
type Listing struct {
	Matching int      `json:"matching"`
	Free     int      `json:"free"`
	Steps    []Step   `json:"steps"`
	Slips    []string `json:"slips"`
	// Suggestion is a corrected query that has been found to match.
	Suggestion *Suggestion `json:"suggestion,omitempty"`
	Groups     []Group     `json:"groups"`
	Devices    []Device    `json:"devices"`
}

// Failed says whether nothing matches, or a claim that asked the same would be aborted.
func (l *Listing) Failed() bool {
	return l.Matching == 0 || slices.ContainsFunc(l.Steps, func(s Step) bool { return s.Error != "" })
}

// Suggestion is a class and selectors to ask with instead.
type Suggestion struct {
	Class     string   `json:"class,omitempty"`
	Selectors []string `json:"selectors"`
	Matching  int      `json:"matching"`
}

// Model is what like devices have in common.
type Model struct {
	Product     string `json:"product"`
	Type        string `json:"type"`
	Profile     string `json:"profile,omitempty"`
	MemoryBytes int64  `json:"memoryBytes,omitempty"`
}

// Group counts the matching devices of one model.
type Group struct {
	Model
	Free    int `json:"free"`
	Held    int `json:"held"`
	Blocked int `json:"blocked"`
	Tainted int `json:"tainted"`
}

// Device is one that matches.
type Device struct {
	Node string `json:"node"`
	Name string `json:"name"`
	Model
	State State `json:"state"`
	// Holders hold it or, if it is blocked, the devices that it overlaps.
	Holders []Holding `json:"holders"`
	Taints  []string  `json:"taints"`
	// Left is what remains of a shared device that is in use.
	Left Amounts `json:"left,omitempty"`
}

// Devices answers a query.
func (w *World) Devices(q Query) (*Listing, error) {
	nodes := w.nodes
	if q.Node != "" {
		if nodes = admitted([]rule{{admits: func(n *node) bool { return n.Name == q.Node }}}, nodes); len(nodes) == 0 {
			return nil, fmt.Errorf("there is no node %s%s", q.Node, spelling.Hint(q.Node, w.Nodes()))
		}
	}
	a := ask{DeviceClassName: q.Class, Selectors: fleet.Selectors(q.Selectors...)}
	f := w.sift(a, nodes)
	chosen := f.selected
	if q.OnlyFree {
		chosen = f.free
	}
	l := &Listing{Matching: chosen.count(), Free: f.free.count(), Steps: f.steps(), Slips: []string{}, Groups: []Group{}, Devices: []Device{}}
	if q.Class == "" && w.failsOnlyOnOtherForms(f) {
		for i := range l.Steps {
			l.Steps[i].Error = ""
		}
	} else {
		w.suggest(l, a, nodes)
	}

	tolerated, groups := w.offered(ask{}).devices, map[Model]*Group{}
	models := map[*resourceapi.Device]Model{}
	for i, c := range w.cards {
		for index := range chosen[i].All() {
			sample := &c.samples[index]
			model, known := models[sample]
			if !known {
				memory := sample.Capacity["memory"].Value
				model = Model{w.attribute(sample, "productName"), w.attribute(sample, "type"), w.attribute(sample, "profile"), memory.Value()}
				models[sample], groups[model] = model, cmp.Or(groups[model], &Group{Model: model})
			}
			state, tally := Blocked, &groups[model].Blocked
			switch {
			case f.free[i].Has(index):
				state, tally = Free, &groups[model].Free
			case c.Held().Has(index):
				state, tally = Held, &groups[model].Held
			case !tolerated[i].Has(index):
				state, tally = Tainted, &groups[model].Tainted
			}
			if *tally++; l.Matching <= q.MostListed {
				l.Devices = append(l.Devices, w.describe(c, index, model, state))
			}
		}
	}
	for _, model := range slices.SortedFunc(maps.Keys(groups), func(a, b Model) int {
		return cmp.Or(cmp.Compare(a.Product, b.Product), cmp.Compare(a.Type, b.Type), compareValues(a.Profile, b.Profile), cmp.Compare(a.MemoryBytes, b.MemoryBytes))
	}) {
		l.Groups = append(l.Groups, *groups[model])
	}
	return l, nil
}

// failsOnlyOnOtherForms says that a claim's class would keep a selector from the devices on which it fails.
func (w *World) failsOnlyOnOtherForms(f *funnel) bool {
	form := key{attributes, w.Driver, "type"}
	matching, failing := w.valuesOf(f.selected, form), w.valuesOf(f.failed, form)
	return len(matching) > 0 && len(failing) > 0 && !sets.New(matching...).HasAny(failing...)
}

func (w *World) suggest(l *Listing, a ask, nodes []*node) {
	repaired, causes := w.repair(a, nodes)
	rounded, cause := w.roundedDown(repaired, nodes)
	if l.Slips = append(l.Slips, causes...); cause != "" {
		repaired, l.Slips = rounded.ask, append(l.Slips, cause)
	}
	if f := w.sift(repaired, nodes); len(l.Slips) > 0 && f.selected.count() > 0 && f.failed.count() == 0 {
		l.Suggestion = &Suggestion{Class: repaired.DeviceClassName, Selectors: expressionsOf(repaired.Selectors), Matching: f.selected.count()}
	}
	l.Slips = append(l.Slips, w.lacking(repaired, nodes)...)
}

func (w *World) describe(c card, index int, model Model, state State) Device {
	sample, names := c.samples[index], c.node.machine.DeviceNames(c.index)
	d := Device{Node: c.node.Name, Name: names[index], Model: model, State: state, Holders: []Holding{}, Taints: append([]string{}, taintKeys(sample.Taints)...)}
	if c.Held() == 0 {
		return d
	}
	alone := c.Empty().With(index, placement.Amounts{})
	for _, h := range w.Holders(c.node.Name) {
		held := slices.Index(names, h.Device)
		if held == index || held >= 0 && state == Blocked && !alone.Admits(placement.Pick{Device: held}) {
			d.Holders = append(d.Holders, holdingOf(h.Claim, h.DeviceRequestAllocationResult))
		}
	}
	if c.Held().Has(index) && c.Board.Device(index).Capacity != (placement.Amounts{}) {
		d.Left = Amounts{}
		for name, total := range sample.Capacity {
			left := total.Value.DeepCopy()
			for _, h := range d.Holders {
				left.Sub(h.Share[name])
			}
			d.Left[name] = left
		}
	}
	return d
}
