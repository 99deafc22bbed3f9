package usage

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/kerf-gpu/kerf/internal/claimspec"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// owner is what the node knows of a process.
type owner struct {
	found bool
	// pods has the UIDs in its cgroup, of which there are several if the node itself runs in a pod.
	pods      []string
	container string
	// claims has the UIDs of the claims that its container was given.
	claims []string
}

var (
	// The systemd driver writes a UID with underscores, and cgroupfs with dashes.
	podPattern       = regexp.MustCompile(`pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12})`)
	containerPattern = regexp.MustCompile(`[0-9a-f]{64}`)
)

// processTable looks a process up once, and remembers it while it stays on the GPU.
type processTable struct {
	hostRoot       string
	withContainers bool
	known          map[int]owner
}

func (t *processTable) owners(processes []gpu.Process) []owner {
	owners, known := make([]owner, len(processes)), make(map[int]owner, len(processes))
	for i, process := range processes {
		if owners[i] = t.known[process.PID]; !owners[i].found {
			owners[i] = t.lookUp(process.PID)
		}
		known[process.PID] = owners[i]
	}
	t.known = known
	return owners
}

func (t *processTable) lookUp(pid int) owner {
	dir := filepath.Join(t.hostRoot, "proc", strconv.Itoa(pid))
	cgroups, err := os.ReadFile(filepath.Join(dir, "cgroup"))
	if err != nil {
		return owner{}
	}
	o := owner{found: true, claims: claimspec.Marked(dir)}
	for line := range strings.Lines(string(cgroups)) {
		for _, match := range podPattern.FindAllStringSubmatch(line, -1) {
			o.pods = append(o.pods, strings.Clone(strings.ReplaceAll(match[1], "_", "-")))
		}
		if len(o.pods) > 0 {
			if ids := containerPattern.FindAllString(line, -1); t.withContainers && len(ids) > 0 {
				o.container = t.containerName(ids[len(ids)-1])
			}
			break
		}
	}
	return o
}

// containerName reads the name of the link that the kubelet makes for a
// container's log: POD_NAMESPACE_CONTAINER-ID.log.
func (t *processTable) containerName(id string) string {
	links, _ := os.ReadDir(filepath.Join(t.hostRoot, "var/log/containers"))
	for _, link := range links {
		if name, ok := strings.CutSuffix(link.Name(), "-"+id+".log"); ok {
			return name[strings.LastIndexByte(name, '_')+1:]
		}
	}
	return ""
}
