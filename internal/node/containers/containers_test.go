package containers

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/internal/testcheck"
)

const podUID = "01234567-0000-4000-8000-0123456789ab"

var (
	ownID = strings.Repeat("a", 64)
	fill  = strings.NewReplacer("POD", "pod"+podUID, "SLICE", "pod"+strings.ReplaceAll(podUID, "-", "_")+".slice", "ID", ownID, "OTHER", strings.Repeat("b", 64))
)

func write(t *testing.T, h Host, path, content string) {
	path = filepath.Join(string(h), fill.Replace(path))
	testcheck.Must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(fill.Replace(content)), 0o644)))
}

func TestAProcessLeadsToItsContainersOwnCgroup(t *testing.T) {
	for name, c := range map[string]struct{ cgroups, dir string }{
		"cgroupfs":                {"0::/kubepods/POD/ID\n", "kubepods/POD/ID"},
		"systemd":                 {"0::/kubepods.slice/kubepods-SLICE/cri-containerd-ID.scope\n", "kubepods.slice/kubepods-SLICE/cri-containerd-ID.scope"},
		"a cgroup of its own":     {"0::/kubepods/POD/ID/docker/OTHER\n", "kubepods/POD/ID"},
		"a node in a container":   {"0::/docker/OTHER/kubepods/POD/ID\n", "docker/OTHER/kubepods/POD/ID"},
		"seen from a namespace":   {"0::/../../../burstable/POD/ID\n", "kubepods/burstable/POD/ID"},
		"a hybrid tree":           {"4:memory:/kubepods/POD/ID\n0::/kubepods/POD/ID\n", "unified/kubepods/POD/ID"},
		"v2 that the runtime has": {"4:memory:/kubepods/POD/ID\n0::/system.slice/containerd.service\n", ""},
		"v1 alone":                {"4:memory:/kubepods/POD/ID\n", ""},
	} {
		h := Host(t.TempDir())
		write(t, h, "proc/7/cgroup", c.cgroups)
		write(t, h, "sys/fs/cgroup/unified/system.slice/containerd.service/cgroup.procs", "")
		write(t, h, "sys/fs/cgroup/"+c.dir+"/cgroup.procs", "")
		if strings.HasPrefix(c.cgroups, "0::") {
			write(t, h, "sys/fs/cgroup/cgroup.controllers", "")
		}
		m, err := h.Membership(7)
		testcheck.Must(t, err)
		dir, err := h.Cgroup(m)
		if dir = strings.TrimPrefix(dir, string(h)+"/sys/fs/cgroup/"); m.ID != ownID || m.Pod() != podUID || dir != fill.Replace(c.dir) || (err == nil) != (c.dir != "") {
			t.Errorf("%s: got %+v in %q, %v", name, m, dir, err)
		}
	}
}

func TestAContainersProcessesLeaveOutItsMonitorAndItsSiblings(t *testing.T) {
	h := Host(t.TempDir())
	write(t, h, "proc/1/cgroup", "0::/SLICE/crio-ID.scope/container\n")
	write(t, h, "proc/2/cgroup", "0::/SLICE/crio-ID.scope\n")
	write(t, h, "proc/3/cgroup", "0::/SLICE/crio-conmon-ID.scope\n")
	write(t, h, "proc/4/cgroup", "0::/SLICE/crio-OTHER.scope\n")
	m, err := h.Membership(1)
	testcheck.Must(t, err)
	if pids, err := h.Processes(m); err != nil || !slices.Equal(pids, []int{1, 2}) {
		t.Errorf("got %v, %v", pids, err)
	}
	if pids, err := h.Processes(Membership{}); err != nil || len(pids) > 0 {
		t.Errorf("no container has %v, %v", pids, err)
	}
}
