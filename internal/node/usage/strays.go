package usage

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

const (
	// firstLookPatience is how long a node's offer waits for a GPU to list its processes.
	firstLookPatience = 5 * time.Second
	// displayBytes is what a display server may take of a GPU that it merely knows of.
	displayBytes = 256 * gpu.MiB
	// agentBytes leaves a monitoring agent room for a context, and not for work.
	agentBytes = 1024 * gpu.MiB
	// mpsServer is nvidia-cuda-mps-server, as the kernel shortens it.
	mpsServer = "nvidia-cuda-mps"
)

// agents embed DCGM, which may open a context. A program that only asks NVML,
// such as nvidia-smi or nvidia-persistenced, has none, and nvml.h lists only
// "processes with a compute context" or a graphics one.
var agents = []string{"nv-hostengine", "dcgm-exporter"}

// Stray is a process that uses a GPU's memory without a claim.
type Stray struct {
	PID, InstanceID int
	// Name and PodUID are empty if the node does not show them.
	Name, PodUID string
}

func (s Stray) String() string {
	text := fmt.Sprint("process ", s.PID)
	if s.Name != "" {
		text += fmt.Sprintf(" (%q)", s.Name)
	}
	if s.PodUID != "" {
		text += " of the pod with UID " + s.PodUID
	}
	return text
}

// Partition returns the one that the process runs in, if a layout has it.
func (s Stray) Partition(layout gpu.Layout) (gpu.Partition, bool) {
	i := slices.IndexFunc(layout.Instances, func(instance gpu.Instance) bool { return instance.ID == s.InstanceID })
	if i < 0 {
		return gpu.Partition{}, false
	}
	return layout.Instances[i].Partition, true
}

// Strays finds stray processes, whether or not usage is sampled.
type Strays struct {
	// HostRoot is where the node's / is mounted.
	HostRoot string
	Interval time.Duration
	// ClaimsOn returns those that hold a GPU.
	ClaimsOn func(uuid string) []record.Claim
	// Changed must not block.
	Changed func()

	// found holds a []Stray for each GPU's UUID.
	found sync.Map
}

// On returns a GPU's strays, and whether it has had its first chance to list them.
func (s *Strays) On(uuid string) (strays []Stray, looked bool) {
	found, looked := s.found.Load(uuid)
	strays, _ = found.([]Stray)
	return strays, looked
}

// Watch follows one GPU until ctx ends. While list fails, the last verdict stands.
func (s *Strays) Watch(ctx context.Context, uuid string, list func() ([]gpu.Context, error), layout func() gpu.Layout) {
	giveUp := func() {
		if _, looked := s.found.LoadOrStore(uuid, []Stray(nil)); !looked {
			s.Changed()
		}
	}
	defer time.AfterFunc(firstLookPatience, giveUp).Stop()
	search := straySearch{uuid: uuid, processes: processTable{hostRoot: s.HostRoot}}
	wait.UntilWithContext(ctx, func(context.Context) {
		contexts, err := list()
		if err != nil {
			klog.FromContext(ctx).V(1).Info("Cannot look for processes without a claim", "gpu", uuid, "cause", err)
			giveUp()
			return
		}
		strays := search.look(contexts, s.ClaimsOn(uuid), layout())
		if old, looked := s.found.Swap(uuid, strays); !looked || !slices.Equal(old.([]Stray), strays) {
			s.Changed()
		}
	}, s.Interval)
}

// straySearch is the memory between looks at one GPU.
type straySearch struct {
	uuid      string
	processes processTable
	looked    bool
	suspects  []Stray
}

// look wants to see a process twice, as one that is ending can no longer be
// traced to its claim. The first look cannot wait: the GPU is about to be offered.
func (s *straySearch) look(contexts []gpu.Context, claims []record.Claim, layout gpu.Layout) (strays []Stray) {
	processes := make([]gpu.Process, len(contexts))
	for i, c := range contexts {
		processes[i].PID = c.PID
	}
	held := claimHoldsOn(s.uuid, claims)
	var suspects []Stray
	for i, o := range s.processes.owners(processes) {
		c := contexts[i]
		suspect := Stray{PID: c.PID, InstanceID: c.InstanceID}
		partition, placed := suspect.Partition(layout)
		there := func(h claimHold) bool { return !placed || h.Use().Touches(partition) }
		if slices.ContainsFunc(held, func(h claimHold) bool { return h.owns(o) && (h.Admin || there(h)) }) {
			continue
		}
		name, _ := os.ReadFile(filepath.Join(s.processes.hostRoot, "proc", strconv.Itoa(c.PID), "comm"))
		suspect.Name = strings.TrimSpace(string(name))
		suspect.PodUID = o.innermostPod()
		if negligible(c, suspect.Name) || suspect.Name == mpsServer && slices.ContainsFunc(held, func(h claimHold) bool { return h.MPSDaemon != "" && there(h) }) {
			continue
		}
		suspects = append(suspects, suspect)
		if !s.looked || slices.ContainsFunc(s.suspects, func(earlier Stray) bool { return earlier.PID == c.PID }) {
			strays = append(strays, suspect)
		}
	}
	s.looked, s.suspects = true, suspects
	slices.SortStableFunc(strays, func(a, b Stray) int { return a.PID - b.PID })
	return strays
}

// negligible says that a context takes nothing that a claim would miss.
func negligible(c gpu.Context, name string) bool {
	switch memory := c.MemoryBytes; {
	case slices.Contains(agents, name):
		return memory.Value <= agentBytes
	case c.GraphicsOnly:
		return memory.Value <= displayBytes
	default:
		return memory.Known && memory.Value == 0
	}
}

type claimHold struct {
	record.Hold
	claim *record.Claim
}

func claimHoldsOn(uuid string, claims []record.Claim) (held []claimHold) {
	for i := range claims {
		for _, hold := range claims[i].AllHolds() {
			if hold.GPU == uuid {
				held = append(held, claimHold{hold, &claims[i]})
			}
		}
	}
	return held
}

// owns says whether a process is the claim's. It assumes so of one that cannot be traced.
func (h *claimHold) owns(o owner) bool {
	return !o.found && !h.Admin || slices.Contains(o.claims, h.claim.UID) ||
		slices.ContainsFunc(h.claim.Pods, func(pod record.Pod) bool { return slices.Contains(o.pods, pod.UID) })
}
