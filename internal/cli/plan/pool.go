package plan

import (
	"fmt"
	"slices"

	"github.com/kerf-gpu/kerf/internal/cli/replay"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// MaxGPUs is the size of the largest pool.
const MaxGPUs = 10_000

// Pool is the GPUs on hand. A smaller pool has its first GPUs, and a larger one repeats its nodes.
type Pool struct {
	hardware *replay.Hardware
	gpus     int
	// gpusOnly is set if the nodes' CPU and memory are not known.
	gpusOnly bool
}

// NewPool returns H100s, on nodes that never lack CPU or memory.
func NewPool(gpus, perNode int) (*Pool, error) {
	if gpus < 1 || gpus > MaxGPUs {
		return nil, fmt.Errorf("--gpus is %d; give 1 to %d", gpus, MaxGPUs)
	}
	if perNode < 1 || perNode > replay.MaxNodeGPUs {
		return nil, fmt.Errorf("--gpus-per-node is %d; give 1 to %d", perNode, replay.MaxNodeGPUs)
	}
	return &Pool{hardware: replay.H100Node(perNode), gpus: gpus, gpusOnly: true}, nil
}

// ReadPool reads replay's file of nodes.
func ReadPool(path string) (*Pool, error) {
	hardware, err := replay.ReadHardware(path)
	if err != nil {
		return nil, err
	}
	p := &Pool{hardware: hardware}
	for _, n := range hardware.Nodes {
		p.gpus += len(n.GPUs)
	}
	if p.gpus > MaxGPUs {
		return nil, fmt.Errorf("%s has %d GPUs, and the limit is %d; use a part of it", path, p.gpus, MaxGPUs)
	}
	return p, nil
}

// resized returns the idle nodes of a pool of so many GPUs.
func (p *Pool) resized(gpus int) (nodes []*placement.Node) {
	for i := 0; gpus > 0; i++ {
		n := p.hardware.Nodes[i%len(p.hardware.Nodes)]
		if len(n.GPUs) > gpus {
			n = &placement.Node{Total: n.Total, Free: n.Free, GPUs: slices.Clone(n.GPUs[:gpus])}
		}
		nodes, gpus = append(nodes, n), gpus-len(n.GPUs)
	}
	return nodes
}

func (p *Pool) nodeName(index int) string {
	if name := p.hardware.Names[index%len(p.hardware.Names)]; name != "" {
		return name
	}
	return fmt.Sprint("node-", index+1)
}

// requestsOf gives jobs that ask for the same thing one request.
func (p *Pool) requestsOf(jobs []job) (requests []*placement.Request) {
	known := map[request]*placement.Request{}
	for _, j := range jobs {
		if p.gpusOnly {
			j.Resources = placement.Resources{}
		}
		if known[j.request] == nil {
			need := placement.Need{Selector: p.hardware.Selector(j.size, j.profile), Count: j.count}
			known[j.request] = &placement.Request{Resources: j.Resources, Needs: []placement.Need{need}}
		}
		requests = append(requests, known[j.request])
	}
	return requests
}

// misfit says why a request fits none of the idle nodes.
func misfit(nodes []*placement.Node, r *placement.Request) string {
	if _, fits := placement.Place(nodes, &placement.Request{Needs: r.Needs}, new(placement.History).Mix()); fits {
		return "no node with the GPUs has the CPU and memory"
	}
	if !slices.ContainsFunc(nodes, func(n *placement.Node) bool { return r.Needs[0].Selector.Offer(n.GPUs[0].Hardware).Devices != 0 }) {
		return "only nodes of the model H100 have MIG profiles here"
	}
	return placement.Explain(nodes, r)
}
