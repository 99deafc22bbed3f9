package usage

import (
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/claimspec"
	"github.com/kerf-gpu/kerf/internal/node/containers"
)

// owner is what the node knows of a process.
type owner struct {
	found bool
	// early says that a later look may learn more.
	early bool
	// pods has the UIDs in its cgroup, of which there are several if the node itself runs in a pod.
	pods      []string
	container string
	// claims has the UIDs of the claims that its container was given.
	claims []string
}

// innermostPod is empty for a process outside any pod.
func (o owner) innermostPod() string {
	if len(o.pods) == 0 {
		return ""
	}
	return o.pods[len(o.pods)-1]
}

// processTable looks a process up once, and remembers it while it stays on the GPU.
type processTable struct {
	hostRoot       string
	withContainers bool
	known          map[int]owner
}

func (t *processTable) owners(processes []gpu.Process) []owner {
	owners, known := make([]owner, len(processes)), make(map[int]owner, len(processes))
	for i, process := range processes {
		if owners[i] = t.known[process.PID]; !owners[i].found || owners[i].early {
			owners[i] = t.lookUp(process.PID)
		}
		known[process.PID] = owners[i]
	}
	t.known = known
	return owners
}

func (t *processTable) lookUp(pid int) owner {
	host := containers.Host(t.hostRoot)
	membership, err := host.Membership(pid)
	if err != nil {
		return owner{}
	}
	o := owner{found: true, pods: membership.Pods, claims: claimspec.Marked(host.Process(pid))}
	// A kubelet without cgroupsPerQOS gives a pod no cgroup.
	podless := len(o.pods) == 0 && len(o.claims) > 0
	if membership.ID != "" && (podless || t.withContainers && len(o.pods) > 0) {
		names := host.Names(membership.ID)
		if o.container = names.Container; podless && names.PodUID != "" {
			o.pods = []string{names.PodUID}
		}
		// The kubelet makes the link only after the container has started.
		o.early = o.container == "" && len(o.claims) > 0
	}
	// Without its pod, a claim's process would leave that pod looking idle.
	o.found = !podless || len(o.pods) > 0
	return o
}
