package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math/bits"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"

	"github.com/kerf-gpu/kerf/internal/cli/explain/celexpr"
	"github.com/kerf-gpu/kerf/internal/placement"
)

var celFeatures = cel.Features{EnableConsumableCapacity: true}

// Selection is a set of devices: one DeviceSet for each of the cluster's GPUs.
type Selection []placement.DeviceSet

// Count is the number of devices.
func (s Selection) Count() (n int) {
	for _, devices := range s {
		n += bits.OnesCount64(uint64(devices))
	}
	return n
}

// combine applies an operation on sets to each GPU.
func (s Selection) combine(other Selection, operation func(a, b placement.DeviceSet) placement.DeviceSet) Selection {
	result := make(Selection, len(s))
	for i := range s {
		result[i] = operation(s[i], other[i])
	}
	return result
}

func (s Selection) and(other Selection) Selection {
	return s.combine(other, func(a, b placement.DeviceSet) placement.DeviceSet { return a & b })
}

func (s Selection) or(other Selection) Selection {
	return s.combine(other, func(a, b placement.DeviceSet) placement.DeviceSet { return a | b })
}

func (s Selection) minus(other Selection) Selection {
	return s.combine(other, func(a, b placement.DeviceSet) placement.DeviceSet { return a &^ b })
}

// AllDevices selects every device of the driver.
func (cl *Cluster) AllDevices() Selection { return cl.devicesOn(cl.AllNodes) }

func (cl *Cluster) devicesOn(nodes []*Node) Selection {
	chosen := make([]bool, len(cl.AllNodes))
	for _, n := range nodes {
		chosen[n.index] = true
	}
	s := make(Selection, len(cl.gpus))
	for i, g := range cl.gpus {
		if chosen[g.node.index] {
			s[i] = 1<<len(g.samples) - 1
		}
	}
	return s
}

// Samples yields a selection's devices. A device that several GPUs of one model have is yielded once.
func (cl *Cluster) Samples(s Selection) iter.Seq[*resourceapi.Device] {
	return func(yield func(*resourceapi.Device) bool) {
		seen := map[*placement.Board]placement.DeviceSet{}
		for i, g := range cl.gpus {
			for device := range (s[i] &^ seen[g.Board]).All() {
				seen[g.Board] = seen[g.Board].With(device)
				if !yield(&g.samples[device]) {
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
	// perGPU is set if it reads what differs between GPUs of one board, such as their UUIDs.
	perGPU  bool
	results map[cacheKey]*results
	// clauses, inputs and byInputs serve an expression that is evaluated for each GPU.
	clauses  []string
	inputs   []celexpr.Key
	byInputs map[string]bool
}

// cacheKey is the GPUs on which an expression has the same results: a board's, or one.
type cacheKey struct {
	board    *placement.Board
	hardware *placement.Hardware
}

// results are what is known of an expression on the devices of one cacheKey.
type results struct {
	tried, matched, failed placement.DeviceSet
	err                    error
}

func (cl *Cluster) compile(expression string) *program {
	if p := cl.programs[expression]; p != nil {
		return p
	}
	p := &program{results: map[cacheKey]*results{}, byInputs: map[string]bool{}}
	cl.programs[expression] = p
	if len(expression) > resourceapi.CELSelectorExpressionMaxLength {
		p.refused = fmt.Errorf("longer than %d bytes, which is the limit", resourceapi.CELSelectorExpressionMaxLength)
		return p
	}
	if celexpr.HugeExponent.MatchString(expression) {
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
		p.perGPU = cl.fleet.TellsGPUsApart(expression)
	}
	if root := celexpr.Parse(expression); p.perGPU && root != nil {
		clauses := celexpr.ClausesOf(root)
		for _, c := range clauses {
			p.clauses = append(p.clauses, c.Standalone())
		}
		if len(clauses) == 1 {
			p.inputs = celexpr.InputsOf(clauses[0])
		}
	}
	return p
}

// Filter returns the devices for which an expression is true, and those on which it fails.
func (cl *Cluster) Filter(in Selection, expression string) (matched, failed Selection, err error) {
	p, matched := cl.compile(expression), make(Selection, len(in))
	if p.refused != nil {
		return matched, in, p.refused
	}
	failed = make(Selection, len(in))
	for i, g := range cl.gpus {
		if in[i] == 0 {
			continue
		}
		key := cacheKey{board: g.Board}
		if p.perGPU {
			key.hardware = g.Hardware
		}
		r := p.results[key]
		if r == nil {
			r = &results{}
			p.results[key] = r
		}
		for index := range (in[i] &^ r.tried).All() {
			matches, err := cl.evaluate(p, g.device(index))
			if r.tried = r.tried.With(index); matches {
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

func (cl *Cluster) evaluate(p *program, d resourceapi.Device) (bool, error) {
	fingerprint := cl.fingerprint(&d, p.inputs)
	if matches, known := p.byInputs[fingerprint]; known {
		return matches, nil
	}
	matches, _, err := p.DeviceMatches(context.Background(), cel.Device{
		Driver: cl.Driver, AllowMultipleAllocations: d.AllowMultipleAllocations, Attributes: d.Attributes, Capacity: d.Capacity,
	})
	if fingerprint != "" && err == nil {
		p.byInputs[fingerprint] = matches
	}
	return matches, err
}

// nodesOf lists the nodes that have some of a selection.
func (cl *Cluster) nodesOf(s Selection) (nodes []*Node) {
	for i, g := range cl.gpus {
		if s[i] != 0 {
			nodes = append(nodes, g.node)
		}
	}
	return slices.Compact(nodes)
}

// TellsGPUsApart says whether an expression reads what differs between GPUs of one model, such as their UUIDs.
func (cl *Cluster) TellsGPUsApart(expression string) bool { return cl.compile(expression).perGPU }

// CompileError says why the API server would refuse an expression, or is nil.
func (cl *Cluster) CompileError(expression string) error { return cl.compile(expression).refused }
