package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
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
	Mistakes []string `json:"slips"`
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
func (cl *Cluster) Devices(q Query) (*Listing, error) {
	nodes := cl.AllNodes
	if q.Node != "" {
		if nodes = admitted(cl.rulesOf(&corev1.PodSpec{NodeName: q.Node}), nodes); len(nodes) == 0 {
			return nil, fmt.Errorf("there is no node %s%s", q.Node, spelling.Hint(q.Node, cl.Nodes()))
		}
	}
	req := ExactRequest{DeviceClassName: q.Class, Selectors: fleet.Selectors(q.Selectors...)}
	trace := cl.Trace(req, nodes)
	chosen := trace.Selected
	if q.OnlyFree {
		chosen = trace.Free
	}
	l := &Listing{Matching: chosen.Count(), Free: trace.Free.Count(), Steps: trace.steps(), Mistakes: []string{}, Groups: []Group{}, Devices: []Device{}}
	if q.Class == "" && cl.failsOnlyOnOtherForms(trace) {
		for i := range l.Steps {
			l.Steps[i].Error = ""
		}
	} else if cl.Advisor != nil {
		cl.Advisor.AdviseOnQuery(l, req, nodes)
	}

	tolerated, groups := cl.offered(ExactRequest{}).devices, map[Model]*Group{}
	models := map[*resourceapi.Device]Model{}
	for i, g := range cl.gpus {
		for index := range chosen[i].All() {
			sample := &g.samples[index]
			model, known := models[sample]
			if !known {
				memory := sample.Capacity["memory"].Value
				model = Model{cl.AttributeValue(sample, "productName"), cl.AttributeValue(sample, "type"), cl.AttributeValue(sample, "profile"), memory.Value()}
				models[sample], groups[model] = model, cmp.Or(groups[model], &Group{Model: model})
			}
			state, tally := Blocked, &groups[model].Blocked
			switch {
			case trace.Free[i].Has(index):
				state, tally = Free, &groups[model].Free
			case g.Held().Has(index):
				state, tally = Held, &groups[model].Held
			case !tolerated[i].Has(index):
				state, tally = Tainted, &groups[model].Tainted
			}
			if *tally++; l.Matching <= q.MostListed {
				l.Devices = append(l.Devices, cl.describe(g, index, model, state))
			}
		}
	}
	for _, model := range slices.SortedFunc(maps.Keys(groups), func(a, b Model) int {
		return cmp.Or(cmp.Compare(a.Product, b.Product), cmp.Compare(a.Type, b.Type), CompareValues(a.Profile, b.Profile), cmp.Compare(a.MemoryBytes, b.MemoryBytes))
	}) {
		l.Groups = append(l.Groups, *groups[model])
	}
	return l, nil
}

// failsOnlyOnOtherForms says that a claim's class would keep a selector from the devices on which it fails.
func (cl *Cluster) failsOnlyOnOtherForms(trace *Trace) bool {
	form := cl.AttributeKey("type")
	matching, failing := cl.ValuesOf(trace.Selected, form), cl.ValuesOf(trace.Failed, form)
	return len(matching) > 0 && len(failing) > 0 && !sets.New(matching...).HasAny(failing...)
}

func (cl *Cluster) describe(g nodeGPU, index int, model Model, state State) Device {
	sample, names := g.samples[index], g.node.machine.DeviceNames(g.index)
	d := Device{Node: g.node.Name, Name: names[index], Model: model, State: state, Holders: []Holding{}, Taints: append([]string{}, TaintKeys(sample.Taints)...)}
	if g.Held() == 0 {
		return d
	}
	alone := g.Empty().With(index, placement.Amounts{})
	for _, h := range cl.Holders(g.node.Name) {
		held := slices.Index(names, h.Device)
		if held == index || held >= 0 && state == Blocked && !alone.Admits(placement.Pick{Device: held}) {
			d.Holders = append(d.Holders, holdingOf(h.Claim, h.DeviceRequestAllocationResult))
		}
	}
	if g.Held().Has(index) && g.Board.Device(index).Capacity != (placement.Amounts{}) {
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
