package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math/bits"
	"regexp"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"

	"github.com/kerf-gpu/kerf/internal/placement"
)

var (
	celFeatures = cel.Features{EnableConsumableCapacity: true}
	// hugeExponent matches a quantity that would take unbounded time to parse.
	hugeExponent = regexp.MustCompile(`["'][\d.]+[eE][-+]?\d{3,}["']`)
)

// selection has some devices of each of the world's cards.
type selection []placement.DeviceSet

func (s selection) count() (n int) {
	for _, devices := range s {
		n += bits.OnesCount64(uint64(devices))
	}
	return n
}

// combine applies an operation on sets to each card.
func (s selection) combine(other selection, operation func(a, b placement.DeviceSet) placement.DeviceSet) selection {
	result := make(selection, len(s))
	for i := range s {
		result[i] = operation(s[i], other[i])
	}
	return result
}

func (s selection) and(other selection) selection {
	return s.combine(other, func(a, b placement.DeviceSet) placement.DeviceSet { return a & b })
}

func (s selection) or(other selection) selection {
	return s.combine(other, func(a, b placement.DeviceSet) placement.DeviceSet { return a | b })
}

func (s selection) minus(other selection) selection {
	return s.combine(other, func(a, b placement.DeviceSet) placement.DeviceSet { return a &^ b })
}

func (w *World) everythingOn(nodes []*node) selection {
	chosen := make([]bool, len(w.nodes))
	for _, n := range nodes {
		chosen[n.index] = true
	}
	s := make(selection, len(w.cards))
	for i, c := range w.cards {
		if chosen[c.node.index] {
			s[i] = 1<<len(c.samples) - 1
		}
	}
	return s
}

// samples yields a selection's devices, but each of a board's only once.
func (w *World) samples(s selection) iter.Seq[*resourceapi.Device] {
	return func(yield func(*resourceapi.Device) bool) {
		seen := map[*placement.Board]placement.DeviceSet{}
		for i, c := range w.cards {
			for device := range (s[i] &^ seen[c.Board]).All() {
				seen[c.Board] = seen[c.Board].With(device)
				if !yield(&c.samples[device]) {
					return
				}
			}
		}
	}
}

// program is a compiled expression with its results so far.
type program struct {
	cel.CompilationResult
	// refused is why the API server would not take it.
	refused error
	perCard bool
	results map[unit]*results
	// clauses, inputs and byInputs serve an expression that is evaluated for each card.
	clauses  []string
	inputs   []key
	byInputs map[string]bool
}

// unit is the GPUs on which an expression has the same results: a board's, or one.
type unit struct {
	board *placement.Board
	card  *placement.Hardware
}

type results struct {
	asked, matched, failed placement.DeviceSet
	err                    error
}

func (w *World) compile(expression string) *program {
	if p := w.programs[expression]; p != nil {
		return p
	}
	p := &program{results: map[unit]*results{}, byInputs: map[string]bool{}}
	w.programs[expression] = p
	if len(expression) > resourceapi.CELSelectorExpressionMaxLength {
		p.refused = fmt.Errorf("longer than %d bytes, which is the limit", resourceapi.CELSelectorExpressionMaxLength)
		return p
	}
	if hugeExponent.MatchString(expression) {
		p.refused = errors.New("a quantity's exponent is too large")
		return p
	}
	switch p.CompilationResult = cel.GetCompiler(celFeatures).CompileCELExpression(expression, cel.Options{}); {
	case p.Error != nil:
		// The later lines repeat the expression, and the braces list the parser's tokens.
		line, _, _ := strings.Cut(p.Error.Detail, "\n")
		line, _, _ = strings.Cut(line, " expecting {")
		p.refused = errors.New(strings.Replace(line, "ERROR: <input>:", "", 1))
	case p.MaxCost > resourceapi.CELSelectorExpressionMaxCost:
		p.refused = errors.New("too complex for the API server's limit on cost")
	default:
		p.perCard = w.fleet.TellsGPUsApart(expression)
	}
	if root := parse(expression); p.perCard && root != nil {
		clauses := clausesOf(root)
		for _, c := range clauses {
			p.clauses = append(p.clauses, c.standalone())
		}
		if len(clauses) == 1 {
			p.inputs = inputsOf(clauses[0])
		}
	}
	return p
}

// filter returns the devices for which an expression is true, and those on which it fails.
func (w *World) filter(in selection, expression string) (matched, failed selection, err error) {
	p, matched := w.compile(expression), make(selection, len(in))
	if p.refused != nil {
		return matched, in, p.refused
	}
	failed = make(selection, len(in))
	for i, c := range w.cards {
		if in[i] == 0 {
			continue
		}
		u := unit{board: c.Board}
		if p.perCard {
			u.card = c.Hardware
		}
		r := p.results[u]
		if r == nil {
			r = &results{}
			p.results[u] = r
		}
		for index := range (in[i] &^ r.asked).All() {
			matches, err := w.evaluate(p, c.device(index))
			if r.asked = r.asked.With(index); matches {
				r.matched = r.matched.With(index)
			} else if err != nil {
				r.failed, r.err = r.failed.With(index), err
			}
		}
		if matched[i], failed[i] = in[i]&r.matched, in[i]&r.failed; failed[i] != 0 {
			err = cmp.Or(err, r.err)
		}
	}
	return matched, failed, err
}

func (w *World) evaluate(p *program, d resourceapi.Device) (bool, error) {
	fingerprint := w.fingerprint(&d, p.inputs)
	if matches, known := p.byInputs[fingerprint]; known {
		return matches, nil
	}
	matches, _, err := p.DeviceMatches(context.Background(), cel.Device{
		Driver: w.Driver, AllowMultipleAllocations: d.AllowMultipleAllocations, Attributes: d.Attributes, Capacity: d.Capacity,
	})
	if fingerprint != "" && err == nil {
		p.byInputs[fingerprint] = matches
	}
	return matches, err
}

// nodesOf lists the nodes that have some of a selection.
func (w *World) nodesOf(s selection) (nodes []*node) {
	for i, c := range w.cards {
		if s[i] != 0 {
			nodes = append(nodes, c.node)
		}
	}
	return slices.Compact(nodes)
}
