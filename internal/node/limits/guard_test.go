package limits

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	oci "github.com/opencontainers/runtime-spec/specs-go"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/claimspec"
	"github.com/kerf-gpu/kerf/internal/node/containers"
	"github.com/kerf-gpu/kerf/internal/node/record"
	"github.com/kerf-gpu/kerf/internal/node/startcheck"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

// node has one GPU of 40,000 MiB, and a proc tree of its own. It notes all that is done to it.
type node struct {
	t      *testing.T
	root   string
	mode   v1alpha1.MemoryLimits
	claims []record.Claim
	// reads counts the calls of ClaimsOn.
	reads    int
	contexts []gpu.Context
	names    map[string]string
	enforcer *Enforcer
	guard    *Guard

	cgroups  bool
	mpsErr   error
	overruns []Overrun

	mu   sync.Mutex
	done []string
}

func newNode(t *testing.T) *node {
	n := &node{t: t, root: t.TempDir(), mode: v1alpha1.MemoryLimitsEnforce, names: map[string]string{}}
	n.enforcer = &Enforcer{
		Host: containers.Host(n.root), ClaimsOn: func(string) []record.Claim { n.reads++; return n.claims },
		Revision: func() uint64 { return uint64(crc32.ChecksumIEEE(fmt.Append(nil, n.claims))) },
		Mode:     func(string) v1alpha1.MemoryLimits { return n.mode },
		Kill:     func(m containers.Membership) error { return n.note("kill %s", n.names[m.ID]) },
		Report: func(o Overrun) {
			n.overruns = append(n.overruns, o)
			_ = n.note("%s %s/%s", o.Outcome, o.Pod, o.Container)
		},
	}
	n.guard = n.enforcer.Guard(func() *gpu.GPU { return &gpu.GPU{UUID: "a", MemoryBytes: 40000 * gpu.MiB} }, n)
	n.write("sys/fs/cgroup/cgroup.controllers", "")
	return n
}

func (n *node) note(format string, args ...any) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.done = append(n.done, fmt.Sprintf(format, args...))
	return nil
}

func (n *node) LimitsCgroups() bool { return n.cgroups }

func (n *node) LimitCgroup(dir string, bytes int64) error {
	return n.note("limit %s to %d", n.names[filepath.Base(dir)], bytes/gpu.MiB)
}

func (n *node) EndMPSClients(_ context.Context, _ string, pids []int) error {
	return errors.Join(n.note("end clients %v", pids), n.mpsErr)
}

func (n *node) write(path, content string) {
	path = filepath.Join(n.root, path)
	testcheck.Must(n.t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)))
}

func uidOf(name string) string {
	return fmt.Sprintf("%08x-0000-4000-8000-0123456789ab", crc32.ChecksumIEEE([]byte(name)))
}

func holdOf(terms record.MemoryTerms, mebibytes int64) record.Hold {
	return record.Hold{GPU: "a", Form: string(gpu.Shared), Memory: terms, Grant: record.Grant{MemoryBytes: mebibytes * gpu.MiB}}
}

func stated(mebibytes int64) record.Hold { return holdOf(record.MemoryStated, mebibytes) }

func unstated() record.Hold { return holdOf(record.MemoryUnstated, 1000) }

// claim makes one in the namespace team, for the pod of the same name.
func (n *node) claim(name string, holds ...record.Hold) *record.Claim {
	n.claims = append(n.claims, record.Claim{UID: name, Namespace: "team", Name: name, Holds: holds, Pods: []record.Pod{{Name: name, UID: uidOf(name)}}})
	return &n.claims[len(n.claims)-1]
}

// run starts a process in the container POD/NAME, or NAMESPACE:POD/NAME. Its shares are
// given as CLAIM and the hold's index, as in a0. It returns the container's log link.
func (n *node) run(container string, mebibytes int64, shares ...string) string {
	namespace, rest, elsewhere := strings.Cut(container, ":")
	if !elsewhere {
		namespace, rest = "team", container
	}
	pod, name, _ := strings.Cut(rest, "/")
	pid, id := len(n.contexts)+1, fmt.Sprintf("%064x", crc32.ChecksumIEEE([]byte(container)))
	cgroup := "/kubepods/pod" + uidOf(pod) + "/" + id
	n.write(fmt.Sprintf("proc/%d/cgroup", pid), "0::"+cgroup+"\n")
	n.write("sys/fs/cgroup"+cgroup+"/cgroup.procs", "")
	var mounts strings.Builder
	for _, share := range shares {
		for _, marker := range []string{share[:1], claimspec.ShareMarker(share[:1], 0, int(share[1]-'0'))} {
			fmt.Fprintf(&mounts, "9 8 0:5 /null /dev/kerf/%s ro - tmpfs tmpfs rw\n", marker)
		}
	}
	n.write(fmt.Sprintf("proc/%d/mountinfo", pid), mounts.String())
	link := filepath.Join(n.root, "var/log/containers", fmt.Sprintf("%s_%s_%s-%s.log", pod, namespace, name, id))
	if n.names[id] == "" {
		log := fmt.Sprintf("/var/log/pods/%s_%s_%s/%s/0.log", namespace, pod, uidOf(pod), name)
		testcheck.Must(n.t, errors.Join(os.MkdirAll(filepath.Dir(link), 0o755), os.Symlink(log, link)))
	}
	n.names[id] = container
	n.contexts = append(n.contexts, gpu.Context{PID: pid, MemoryBytes: gpu.Measured(float64(mebibytes * gpu.MiB))})
	return link
}

func (n *node) expectDone(want ...string) {
	n.t.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	if diff := cmp.Diff(want, n.done); diff != "" {
		n.t.Error(diff)
	}
	n.done = nil
}

func (n *node) look(want ...string) {
	n.t.Helper()
	n.guard.Look(n.t.Context(), n.contexts)
	n.expectDone(want...)
}

func TestWhoIsStopped(t *testing.T) {
	for name, c := range map[string]struct {
		arrange func(*node)
		stopped []string
	}{
		"nobody at the allowance": {func(n *node) { n.run("a/x", 4640, "a0") }, nil},
		"one above it, and not its larger neighbour": {func(n *node) {
			n.claim("b", stated(20000))
			n.run("a/x", 4641, "a0")
			n.run("b/x", 20000, "b0")
		}, []string{"a/x"}},
		"several processes, one of which hides its markers": {func(n *node) {
			n.run("a/x", 2000)
			n.run("a/x", 2000, "a0")
			n.run("a/x", 2000, "a0")
		}, []string{"a/x"}},
		"the largest of those on one share, which joined later": {func(n *node) {
			n.run("a/x", 2000, "a0")
			n.run("late/x", 3000, "a0")
		}, []string{"late/x"}},
		"as many as it takes": {func(n *node) {
			n.run("a/x", 4000, "a0")
			n.run("a/y", 4001, "a0")
			n.run("a/z", 4002, "a0")
		}, []string{"a/z", "a/y"}},
		"one of a pod's two requests": {func(n *node) {
			n.claim("b", stated(20000), stated(1000))
			n.run("b/x", 9000, "b0")
			n.run("b/y", 2000, "b1")
		}, []string{"b/y"}},
		"nobody within the sum of two shares": {func(n *node) {
			n.claim("b", stated(3000), stated(3000))
			n.run("b/x", 6000, "b0", "b1")
		}, nil},
		"the one with fewer shares": {func(n *node) {
			n.claim("b", stated(1000), stated(10000))
			n.run("b/x", 8000, "b0", "b1")
			n.run("b/y", 5000, "b0")
		}, []string{"b/y"}},
		"one with a claim's earlier share": {func(n *node) {
			n.claims[0] = n.claims[0].Retired(time.Now())
			n.claims[0].Generation, n.claims[0].Holds = 1, []record.Hold{stated(9000)}
			n.run("a/x", 5000, "a0")
		}, []string{"a/x"}},
		"nobody for a process that has ended": {func(n *node) {
			n.run("a/x", 9000, "a0")
			testcheck.Must(n.t, os.RemoveAll(n.root+"/proc/1"))
		}, nil},
		"nobody outside a container": {func(n *node) {
			n.run("a/x", 9000, "a0")
			n.write("proc/1/cgroup", "0::/system.slice/x.service\n")
		}, nil},
		"nobody whose pod is unknown": {func(n *node) { testcheck.Must(n.t, os.Remove(n.run("late/x", 9000, "a0"))) }, nil},
		"nobody without a marker":     {func(n *node) { n.run("a/x", 9000) }, nil},
		"nobody for another namespace's marker": {func(n *node) {
			n.run("a/x", 4000, "a0")
			n.run("other:b/x", 3000, "a0")
		}, nil},
		"nobody for a marker of another pod's own claim": {func(n *node) {
			n.claims[0].OwnedByPod = true
			n.run("a/x", 4000, "a0")
			n.run("b/x", 3000, "a0")
		}, nil},
		"nobody with a record of an earlier release": {func(n *node) {
			n.claim("b", holdOf("", 1000))
			n.run("b/x", 30000, "b0")
			n.run("b/y", 9000, "a0", "b0")
		}, nil},
		"no unlimited share within what is promised to nobody": {func(n *node) {
			n.claim("b", unstated())
			n.run("b/x", 36640, "b0")
		}, nil},
		"the largest unlimited share beyond that": {func(n *node) {
			n.claim("b", unstated())
			n.claim("c", unstated())
			n.run("a/x", 100, "a0")
			n.run("b/x", 17000, "b0")
			n.run("c/x", 20000, "c0")
		}, []string{"c/x"}},
		"no unlimited share for a neighbour's overrun": {func(n *node) {
			n.claim("b", unstated())
			n.run("a/x", 9000, "a0")
			n.run("b/x", 30000, "b0")
		}, []string{"a/x"}},
		"no unlimited share within what was counted for it": {func(n *node) {
			n.claim("b", stated(34000), unstated(), unstated())
			n.run("b/x", 1600, "b1")
			n.run("b/y", 1600, "b2")
		}, nil},
		"nobody while the plan is awaited": {func(n *node) {
			n.mode = ""
			n.run("a/x", 9000, "a0")
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.claim("a", stated(4000))
			c.arrange(n)
			var want []string
			for _, container := range c.stopped {
				want = append(want, "kill "+container, "stopped "+container)
			}
			n.look(want...)
			// The driver still lists those that were stopped.
			n.look()
		})
	}
}

func TestAPIDThatChangesHandsIsTracedAgain(t *testing.T) {
	n := newNode(t)
	n.claim("a", stated(4000))
	n.claim("b", stated(20000))
	n.run("a/x", 100, "a0")
	n.look()
	n.contexts = nil
	n.run("b/x", 9000, "b0")
	n.look()
}

func TestReportStopsNothingAndSaysSoOnce(t *testing.T) {
	n := newNode(t)
	n.mode = v1alpha1.MemoryLimitsReport
	n.claim("a", stated(4000))
	n.run("a/x", 5000, "a0")
	n.look("reported a/x")
	n.look()
	n.mode = v1alpha1.MemoryLimitsEnforce
	n.look("kill a/x", "stopped a/x")
	for i, outcome := range []string{"memoryLimits: Report", "was stopped"} {
		for _, want := range []string{"uses 5000 MiB", "claim a has 4000 MiB, plus 640 MiB", outcome} {
			if got := n.overruns[i].String(); !strings.Contains(got, want) {
				t.Errorf("%q lacks %q", got, want)
			}
		}
	}
}

func TestAnMPSClientIsKilledOnlyOnceItsWorkHasEnded(t *testing.T) {
	n := newNode(t)
	n.claim("a", stated(4000)).Holds[0].MPSDaemon = "daemon"
	n.run("a/x", 3000, "a0")
	n.run("b/x", 3000)
	n.run("a/x", 3000, "a0")
	n.mpsErr = errors.New("no answer")
	n.look("end clients [1 3]", "failed a/x")
	n.look("end clients [1 3]")
	n.mpsErr = nil
	n.look("end clients [1 3]", "kill a/x", "stopped a/x")
}

func TestCgroupLimitsFollowThePolicy(t *testing.T) {
	n := newNode(t)
	n.cgroups = true
	n.claim("a", stated(39900), unstated())
	n.run("a/x", 100, "a0")
	n.run("a/y", 100, "a1")
	n.look("limit a/x to 40000")
	n.look()
	n.mode = v1alpha1.MemoryLimitsReport
	n.look("limit a/x to 0")
	n.look()
}

func TestTheHookHasAContainerLimitedBeforeItStarts(t *testing.T) {
	n := newNode(t)
	n.claim("a", stated(4000), stated(1000), stated(9000))
	n.run("a/x", 0)
	dir := filepath.Join(n.root, strings.Repeat("deep", 30))
	spec := oci.Spec{Process: &oci.Process{Env: []string{"NVIDIA_GPU_MEMORY_LIMIT=30000"}}}
	for hold := range 2 {
		spec.Mounts = append(spec.Mounts, oci.Mount{Destination: startcheck.MarkerDir + claimspec.ShareMarker("a", 0, hold)})
	}
	config, err := json.Marshal(spec)
	state, unwritten := json.Marshal(oci.State{Pid: 1, Bundle: n.root})
	hook, unmade := startcheck.Check{UUID: "a", Socket: filepath.Join(dir, startcheck.SocketName)}.Hook(dir)
	testcheck.Must(t, errors.Join(err, unwritten, unmade, os.Mkdir(dir, 0o700)))
	n.write("config.json", string(config))
	announce := func() error { return startcheck.Announce(hook.Args[1], bytes.NewReader(state)) }
	if announce() == nil {
		t.Error("the hook was heard with no plugin")
	}

	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- n.enforcer.ServeStarts(ctx, dir) }()
	testcheck.Must(t, wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return announce() == nil, nil }))
	n.expectDone("limit a/x to 5640")
	n.guard.Close()
	testcheck.Must(t, announce())
	n.expectDone()
	cancel()
	testcheck.Must(t, <-ended)
}

func TestClaimsAreReadAgainOnlyOnceTheyChange(t *testing.T) {
	n := newNode(t)
	n.claim("a", stated(4000))
	n.run("b/x", 9000, "b0")
	n.look()
	n.look()
	n.claim("b", stated(4000))
	n.look("kill b/x", "stopped b/x")
	if n.reads != 2 {
		t.Errorf("three looks, with one change between them, read the claims %d times", n.reads)
	}
}
