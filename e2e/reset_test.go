package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/sim"
)

func TestAfterAResetAContainerGetsItsPartitionAgainOrDoesNotStart(t *testing.T) {
	e := use(t)
	node := e.Nodes[0]
	w := workload{namespace: e.namespace("reset"), name: "worker", class: "mig.nvidia.com", selector: firstH100 + ` && a.profile == "4g.40gb"`}
	e.apply(w.workers("--busy=50")...)
	pod := e.awaitRunning(w.namespace, "", 1)[0]
	awaitWork := func(restarts int32) {
		e.eventually(func() error {
			status, g := e.pods(w.namespace, "")[0].Status.ContainerStatuses[0], e.gpus(node)[0]
			if status.State.Running == nil || status.RestartCount < restarts || len(g.Processes) != 1 {
				return fmt.Errorf("the container is %v, and the GPU has the processes %v", status.State, g.Processes)
			}
			if instance := g.Instance(g.Processes[0].Instance); instance == nil || instance.Profile != "4g.40gb" {
				t.Fatalf("the container works on %v, not on its partition", instance)
			}
			return nil
		})
	}
	awaitWork(0)

	// The plugin is held up, so the kubelet wins the race.
	e.steer(node, func(m *sim.Machine) error {
		return errors.Join(m.Inject(sim.Fault{Call: "DeviceSetMigMode", GPUs: []int{0}, Hang: true}), m.ResetGPU(0))
	})
	e.eventually(func() error {
		status := e.pods(w.namespace, "")[0].Status.ContainerStatuses[0]
		if states := fmt.Sprint(status.State.String(), status.LastTerminationState.String()); !strings.Contains(states, "partition is gone") {
			return fmt.Errorf("the container was not refused: %s", states)
		}
		return nil
	})

	// Somebody else's partition takes the room and the ID.
	var foreign sim.Instance
	e.steer(node, func(m *sim.Machine) (err error) {
		if err = m.SetMIG(0, true); err == nil {
			foreign, err = m.CreateInstance(0, "3g.40gb", 0)
		}
		return errors.Join(err, m.ClearFaults())
	})
	e.awaitHealth(pod, corev1.ResourceHealthStatusUnhealthy, "the device is gone")

	e.steer(node, func(m *sim.Machine) error { return m.DestroyInstance(0, foreign.ID) })
	awaitWork(2)
	e.awaitHealth(pod, corev1.ResourceHealthStatusHealthy, "")
	// The plugin took MIG mode to be the other client's, and would leave it on.
	e.kubectl("delete", "pod", "--namespace", w.namespace, pod.Name)
	e.steer(node, func(m *sim.Machine) error { return m.ResetGPU(0) })
}
