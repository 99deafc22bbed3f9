package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/internal/sim"
)

// scriptOf returns the first commands under a heading of a page in docs/tasks.
func (e *env) scriptOf(page, heading string) string {
	e.t.Helper()
	text, err := os.ReadFile("../docs/tasks/" + page)
	e.must(err)
	_, section, _ := strings.Cut(string(text), "\n## "+heading+"\n")
	_, script, _ := strings.Cut(section, "```sh\n")
	if script, _, _ = strings.Cut(script, "```"); script == "" {
		e.t.Fatalf("%s has no commands under %q", page, heading)
	}
	return script
}

// follow runs the commands of one task in docs/tasks/maintain-nodes.md, with onNode in place of its ssh.
func (e *env) follow(task string, node *cluster.Node, onNode func()) {
	e.t.Helper()
	script := e.scriptOf("maintain-nodes.md", task)
	if strings.Count(script, "\nssh ") != 1 {
		e.t.Fatalf("the task %q does not have one step on the node:\n%s", task, script)
	}
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, "ssh ") {
			onNode()
			continue
		}
		kubectl := e.KubectlCommand(e.ctx())
		shell := exec.CommandContext(e.ctx(), "timeout", fmt.Sprint(patience.Seconds()), "sh", "-uc", line)
		shell.Env = append(kubectl.Environ(), "NODE="+node.Name, "PATH="+filepath.Dir(kubectl.Path)+":"+os.Getenv("PATH"))
		if output, err := shell.CombinedOutput(); err != nil {
			e.t.Fatalf("%s%v\n%s", line, err, output)
		}
	}
}

// daemons names the plugin and kerf-mps pods that are not being deleted.
func (e *env) daemons() (names []string) {
	e.t.Helper()
	for _, component := range []string{"plugin", "mps"} {
		pods := e.kubectl("get", "pods", "--namespace", cluster.Namespace, "--selector=app.kubernetes.io/component="+component,
			"--output=go-template={{range .items}}{{if not .metadata.deletionTimestamp}}{{.metadata.name}} {{end}}{{end}}")
		names = append(names, strings.Fields(pods)...)
	}
	return names
}

func TestANodeIsMaintainedAsTheManualSays(t *testing.T) {
	e := own(t, cluster.Config{Nodes: []string{"H100-80GB:1@570"}})
	node := e.Nodes[0]
	values := []string{"controller.enabled=false", "plugin.nodeSelector.pool=gpu", "plugin.tolerations[0].key=mine", "plugin.extraArgs={--scan-interval=1s}"}
	e.must(e.Install(t.Context(), values...))
	e.kubectl("wait", "--for=condition=Established", "crd/gpupolicies.kerf.dev")

	t.Log("a new node serves in spite of a policy that no controller applies, and says so")
	e.apply(`{apiVersion: kerf.dev/v1alpha1, kind: GPUPolicy, metadata: {name: leftover}, spec: {withheld: true}}`)
	e.kubectl("label", "node", node.Name, "pool=gpu")
	server := workload{namespace: e.namespace("maintained"), name: "server", class: "mig.nvidia.com"}
	serving := func() []corev1.Pod {
		pods := e.awaitRunning(server.namespace, "app=server", 1)
		e.checkLogs(pods)
		return pods
	}
	e.apply(server.template(), server.replicaSet())
	pods := serving()
	// The plugin writes its status apart from its slices.
	e.eventually(func() error {
		status := e.gpuNode(node.Name).Status
		if planned := meta.FindStatusCondition(status.Conditions, v1alpha1.NodePlanned); planned == nil || planned.Reason != "PolicyNotApplied" || len(status.Notices) != 1 {
			return fmt.Errorf("the node says %v and %v", planned, status.Notices)
		}
		return nil
	})

	t.Log("the plugin outlasts its label, a taint and an upgrade")
	e.kubectl("wait", "node/"+node.Name, `--for=jsonpath={.metadata.labels.kerf\.dev/in-use}=true`)
	mps := e.daemons()[1]
	e.kubectl("delete", "gpupolicy", "leftover")
	e.kubectl("label", "node", node.Name, "pool-")
	e.kubectl("taint", "node", node.Name, "maintenance=true:NoSchedule")
	e.must(e.Install(t.Context(), append(values, "logLevel=1", "plugin.nodeSelector.pool=other")...))
	e.checkUndisturbed(pods)
	if daemons := e.daemons(); len(daemons) != 2 || daemons[1] != mps {
		t.Fatalf("the node has %v, and had %s", daemons, mps)
	}
	e.kubectl("label", "node", node.Name, "pool=other")
	e.kubectl("taint", "node", node.Name, "maintenance=true:NoExecute")
	e.follow("Work on a node", node, func() {
		e.must(node.Reboot(t.Context(), nil))
		// This node is back before the cluster has noticed that it was down.
		e.kubectl("wait", "pods", "--namespace", cluster.Namespace, "--selector=app.kubernetes.io/component=plugin",
			"--for=jsonpath={.status.containerStatuses[0].lastState.terminated}", "--timeout", patience.String())
	})
	e.kubectl("taint", "node", node.Name, "maintenance-")
	serving()

	t.Log("a reset and a driver upgrade")
	e.follow("Reset a GPU", node, func() {
		// The module unloads only if nothing has a GPU open.
		e.steer(node, func(m *sim.Machine) error { return errors.Join(m.UnloadDriver(), m.LoadDriver("570"), m.ResetGPU(0)) })
	})
	serving()
	e.follow("Upgrade NVIDIA's driver", node, func() {
		e.steer(node, func(m *sim.Machine) error { return errors.Join(m.UnloadDriver(), m.LoadDriver("580")) })
	})
	serving()
	for name, device := range e.devices(node.Name) {
		if version := *device.Attributes["driverVersion"].VersionValue; !strings.HasPrefix(version, "580.") {
			t.Fatalf("%s has the driver %s", name, version)
		}
	}

	t.Log("the plugin leaves after the last pod, and takes its GPUNode along")
	e.kubectl("label", "node", node.Name, "pool-")
	e.kubectl("drain", node.Name, "--ignore-daemonsets", "--timeout", patience.String())
	e.eventually(func() error {
		if left := e.kubectl("get", "gpunodes", "--output=name") + strings.Join(e.daemons(), " "); left != "" {
			return fmt.Errorf("left on the node: %s", left)
		}
		return nil
	})
}
