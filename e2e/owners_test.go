package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/internal/sim"
)

// The kubelet calls Prepare for the second allocation only after its own restart.
func TestAClaimThatIsAllocatedAnewUnderTheKubeletGetsItsNewGPU(t *testing.T) {
	e := use(t)
	node, team := e.Nodes[0], e.namespace("anew")
	whole := func(name string) workload {
		return workload{namespace: team, name: name, class: "gpu.nvidia.com", selector: `a.architecture == "Hopper" && a.index < 2`}
	}
	other, named := whole("other"), whole("named")
	// It ignores SIGTERM, and so outlives its deletion.
	pod := func(name string) string {
		return strings.NewReplacer("resourceClaimTemplateName", "resourceClaimName", "trap exit TERM;", "", "named-0", name).Replace(named.manifests()[1])
	}
	e.run(other)
	e.apply(named.claim(), pod("user"))
	e.awaitRunning(team, "app=named", 1)
	e.remove(other)

	e.must(e.Client.CoreV1().Pods(team).Delete(e.ctx(), "user", *metav1.NewDeleteOptions(0)))
	e.eventually(func() error {
		claim, err := e.Client.ResourceV1().ResourceClaims(team).Get(e.ctx(), "named", metav1.GetOptions{})
		if err == nil && claim.Status.Allocation != nil {
			return errors.New("the claim is still allocated")
		}
		return err
	})
	e.apply(pod("user"))
	e.checkLogs(e.awaitRunning(team, "app=named", 1))
	e.run(whole("third"))

	e.restartKubelet(node)
	e.apply(pod("second"))
	e.checkLogs(e.awaitRunning(team, "", 3))
	e.awaitTaints(node)
	e.kubectl("delete", "pods", "--all", "--namespace", team, "--grace-period=1")
}

func TestAGPUIsWithheldWhileAProcessWithoutAClaimUsesIt(t *testing.T) {
	e := use(t)
	node := e.Nodes[0]
	// The node's first process stands for one that somebody has started there.
	e.steer(node, func(m *sim.Machine) error { return m.Hold(0, sim.WholeGPU, sim.Process{PID: 1, MemoryMiB: 70 << 10}) })
	e.awaitTaints(node, fmt.Sprintf("kerf.dev/stray-process= on %d devices", devicesOfAnH100))
	e.eventually(func() error {
		if report, _ := e.Kerf(e.ctx(), "status"); !strings.Contains(report, "stray-process") && !strings.Contains(report, "process 1 ") {
			return errors.New(report)
		}
		return nil
	})
	e.awaitEvent("default", "StrayProcess", `process 1 ("`)
	e.steer(node, func(m *sim.Machine) error { return m.Release(0, 1) })
	e.awaitTaints(node)
}
