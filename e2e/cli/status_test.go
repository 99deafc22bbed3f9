package cli

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/internal/cli/status"
	"github.com/kerf-gpu/kerf/internal/fleet/installed"
	"github.com/kerf-gpu/kerf/internal/sim"
)

// The partitions of GPU 1 are (2/7 + 2/8) / 2 and (1/7 + 1/8) / 2 of it, and the first is half busy.
const standingStatus = `NODE    GPU  MODEL           SLICES            FORM    ALLOC  BUSY  HEALTH  HOLDERS
node-1  0    H100 80GB HBM3  ████████████████  whole   100%   90%   ok      research/train
node-1  1    H100 80GB HBM3  2g██1g··········  mig     40%    13%   ok      serving/chat, serving/embed
node-1  2    H100 80GB HBM3  ▒▒▒▒▒···········  shared  25%    10%   ok      research/notebook
node-1  3    H100 80GB HBM3  ················  -       0%     0%    ok
node-2  0    A100-SXM4-40GB  1g··············  mig     13%    ?     ok      serving/legacy
node-2  1    L4              ················  -       0%     0%    ok
█ held  ▒ shared  · free  × stranded

MODEL           GPUS  ALLOCATED   BUSY        FREE         STRANDED   EMPTY  UNHEALTHY
A100-SXM4-40GB  1     0.13 (13%)  ?           0.87 (87%)   0.00 (0%)  0      0
H100 80GB HBM3  4     1.65 (41%)  1.13 (28%)  2.35 (59%)   0.00 (0%)  1      0
L4              1     0.00 (0%)   0.00 (0%)   1.00 (100%)  0.00 (0%)  1      0
Total           6     1.79 (30%)  1.13 (19%)  4.21 (70%)   0.00 (0%)  2      0
Busy leaves out the GPUs in use that gave no figure: 1 of 4.
`

func awaitStandingStatus(t *testing.T) {
	t.Helper()
	eventually(t, func() error {
		r := kerf(t, "status").expect(t, 0)
		if diff := cmp.Diff(standingStatus, r.stderr+r.stdout); diff != "" {
			return errors.New(diff)
		}
		return nil
	})
}

func TestStatus(t *testing.T) {
	awaitStandingStatus(t)
	firstNode, _, _ := strings.Cut(standingStatus, "node-2")
	if readme, err := os.ReadFile("../../README.md"); err != nil || !strings.Contains(string(readme), firstNode+"```") {
		t.Errorf("the README does not show the first node of that output: %v", err)
	}
	for _, narrow := range [][]string{{"node-2"}, {"-l", "kubernetes.io/hostname=node-2"}} {
		var o status.Overview
		must(t, yaml.Unmarshal([]byte(kerf(t, append([]string{"status", "-o", "yaml"}, narrow...)...).expect(t, 0).stdout), &o))
		if len(o.Nodes) != 1 || o.Nodes[0].Name != "node-2" || o.Totals.GPUs != 2 {
			t.Errorf("%v: got %+v", narrow, o)
		}
	}
	kerf(t, "status", "node-9").expect(t, 1, `no node named "node-9"`)
	kerf(t, "status", "-l", "zone=nowhere").expect(t, 3, "No node with those labels")
	kerf(t, "status", "-l", "a b").expect(t, 2, "--selector takes node labels")
	kerf(t, "status", "--driver-name", "gpu.example.com").expect(t, 3, "No node publishes GPUs of gpu.example.com")
}

func TestStatusShowsAFault(t *testing.T) {
	machine, err := sim.Open(use(t).Nodes[0].HostPath("/var/lib/kerf-sim"))
	must(t, err)
	defer machine.Close()
	must(t, machine.RaiseXID(3, sim.WholeGPU, 119))
	eventually(t, func() error {
		output := kerf(t, "status").expect(t, 0).stdout
		for _, want := range []string{"////////////////", "UNAVAILABLE", "xid=119", "node-1 GPU 3: XID 119; the GPU needs a reset", "1.00 (17%)"} {
			if !strings.Contains(output, want) {
				return fmt.Errorf("no %q in:\n%s", want, output)
			}
		}
		return nil
	})
	must(t, machine.ResetGPU(3))
	awaitStandingStatus(t)
}

func TestStatusKeepsAGPUThatWasLostBeforeThePluginStarted(t *testing.T) {
	machine, err := sim.Open(use(t).Nodes[1].HostPath("/var/lib/kerf-sim"))
	must(t, err)
	defer machine.Close()
	must(t, machine.LoseGPU(1))
	kubectl(t, "delete", "pods", "--namespace", cluster.Namespace, "--selector", installed.PluginLabels, "--field-selector=spec.nodeName=node-2")
	eventually(t, func() error {
		r := kerf(t, "status", "node-2", "-o", "json")
		if r.code != 0 {
			return errors.New(r.stderr)
		}
		o := decode[status.Overview](t, r)
		if got := o.Totals; got.GPUs != 2 || got.Unhealthy != 1 || got.Unavailable != 1 || o.Nodes[0].GPUs[1].Index != 1 || !o.Nodes[0].GPUs[1].Unreadable {
			return errors.New(r.stdout)
		}
		return nil
	})
	must(t, machine.RestoreGPU(1))
	awaitStandingStatus(t)
}

func TestStatusCountsNothingFreeOnACordonedNode(t *testing.T) {
	t.Cleanup(func() { kubectl(t, "uncordon", "node-2") })
	kubectl(t, "cordon", "node-2")
	got := decode[status.Overview](t, kerf(t, "status", "node-2", "-o", "json").expect(t, 0)).Totals
	if got.Free != 0 || got.Empty != 0 || math.Abs(got.Allocated+got.Unavailable-2) > 1e-5 {
		t.Errorf("got %+v", got)
	}
}

func TestReadersGetWhatTheyMayRead(t *testing.T) {
	for _, command := range [][]string{{"status"}, {"devices"}, {"explain", "train"}, {"top"}, {"report", "-o", filepath.Join(t.TempDir(), "fleet.html")}} {
		r := kerf(t, append(command, "--as=stranger")...).expect(t, 1, "is forbidden", `"stranger"`, "administrator")
		if strings.Count(r.stderr, "\n") != 1 || r.stdout != "" {
			t.Errorf("%s: want one line, got %q and %q", command[0], r.stdout, r.stderr)
		}
	}
	apply(t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: claims-only}, rules: [{apiGroups: [resource.k8s.io], resources: ["*"], verbs: [list]}]}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: claims-only},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: claims-only}, subjects: [{kind: User, name: guest}]}`)
	awaitRight(t, use(t), "guest", "resource.k8s.io", "resourceslices")
	kerf(t, "status", "--as=guest").expect(t, 0, "research/train", "Warning: how busy the GPUs are is unknown", "Warning: health may rest on the devices' taints alone")
}

func TestAsAPluginOfKubectl(t *testing.T) {
	repo, err := cluster.RepoRoot()
	must(t, err)
	dir := t.TempDir()
	for _, name := range []string{"kubectl-kerf", "kubectl_complete-kerf"} {
		must(t, os.Symlink(filepath.Join(repo, "bin", "kerf"), filepath.Join(dir, name)))
	}
	for args, want := range map[string]string{
		"kerf status node-2":         "serving/legacy",
		"kerf status --help":         "  kubectl kerf status node-1 node-2",
		"__complete kerf status no":  "node-1\nnode-2\n",
		"__complete kerf top -n res": "research\n",
	} {
		// Completion gives up on a slow API server.
		eventually(t, func() error {
			command := use(t).KubectlCommand(t.Context(), strings.Fields(args)...)
			command.Env = append(command.Env, "PATH="+dir)
			output, err := command.CombinedOutput()
			if err != nil || !strings.Contains(string(output), want) {
				return errors.Join(err, fmt.Errorf("kubectl %s: want %q, got:\n%s", args, want, output))
			}
			return nil
		})
	}
	// script gives it a terminal.
	for environment, coloured := range map[string]bool{"NO_COLOR=": true, "NO_COLOR=1": false} {
		command := exec.CommandContext(t.Context(), "script", "--quiet", "--command", "bin/kerf status", os.DevNull)
		command.Dir, command.Env = repo, append(os.Environ(), "KUBECONFIG="+use(t).Kubeconfig(), "TERM=xterm", environment)
		if output, err := command.Output(); err != nil || !strings.Contains(string(output), "node-1") || strings.Contains(string(output), "\x1b[32m") != coloured {
			t.Errorf("on a terminal with %s: %v:\n%q", environment, err, output)
		}
	}
}
