package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/internal/sim"
)

// steer acts on a node's simulated GPUs.
func (e *env) steer(node *cluster.Node, act func(*sim.Machine) error) {
	e.t.Helper()
	machine, err := sim.Open(node.HostPath("/var/lib/kerf-sim"))
	e.must(err)
	e.must(errors.Join(act(machine), machine.Close()))
}

func (e *env) gpus(node *cluster.Node) (gpus []sim.GPU) {
	e.t.Helper()
	e.steer(node, func(machine *sim.Machine) error {
		snapshot, err := machine.Snapshot()
		gpus = snapshot.GPUs
		return err
	})
	return gpus
}

// hardware describes every GPU from the simulator's own state.
func (e *env) hardware() (lines []string) {
	e.t.Helper()
	for _, node := range e.Nodes {
		for _, g := range e.gpus(node) {
			line := fmt.Sprintf("%s/%d mig=%t/%t %s %s", node.Name, g.Index, g.MIG, g.PendingMIG, g.TimeSlice, g.ComputeMode)
			for _, instance := range g.Instances {
				line += fmt.Sprintf(" %s@%d", instance.Profile, instance.Start)
			}
			lines = append(lines, line)
		}
	}
	return lines
}

// leftovers lists the files that claims and carving have put on the nodes.
func (e *env) leftovers() (files []string) {
	state := "/var/lib/kubelet/plugins/" + driver + "/kerf/"
	for _, node := range e.Nodes {
		for _, dir := range []string{"/var/run/cdi", state + "claims", state + "gpus"} {
			e.must(filepath.WalkDir(node.HostPath(dir), func(path string, entry fs.DirEntry, err error) error {
				if err == nil && !entry.IsDir() {
					files = append(files, path)
				}
				return err
			}))
		}
	}
	return files
}

// clear deletes all workloads, and waits until the nodes are as they were.
func (e *env) clear() {
	e.t.Helper()
	e.kubectl("delete", "namespaces", "--wait=false", "--selector=kubernetes.io/metadata.name notin (default,kube-system,kube-public,kube-node-lease,kerf-system)")
	for _, pod := range e.pods("", "") {
		// The namespace controller would get to it only after some seconds.
		_ = e.Client.CoreV1().Pods(pod.Namespace).Delete(e.ctx(), pod.Name, metav1.DeleteOptions{})
	}
	e.eventually(func() error {
		claims, err := e.Client.ResourceV1().ResourceClaims("").List(e.ctx(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		if pods := e.pods("", ""); len(pods)+len(claims.Items) > 0 {
			return fmt.Errorf("%d pods and %d claims are left", len(pods), len(claims.Items))
		}
		if diff := cmp.Diff(e.resting, e.hardware()); diff != "" {
			return fmt.Errorf("the GPUs are not as they were:\n%s", diff)
		}
		if files := e.leftovers(); len(files) > 0 {
			return fmt.Errorf("files are left: %v", files)
		}
		return nil
	})
}

// allocated returns what the scheduler gave to one of a pod's containers.
func (e *env) allocated(pod *corev1.Pod, container *corev1.Container) (results []resourceapi.DeviceRequestAllocationResult) {
	e.t.Helper()
	add := func(claimName, request string) {
		claim, err := e.Client.ResourceV1().ResourceClaims(pod.Namespace).Get(e.ctx(), claimName, metav1.GetOptions{})
		e.must(err)
		for _, result := range claim.Status.Allocation.Devices.Results {
			if result.Driver == driver && (request == "" || strings.Split(result.Request, "/")[0] == request) {
				results = append(results, result)
			}
		}
	}
	if status := pod.Status.ExtendedResourceClaimStatus; status != nil {
		add(status.ResourceClaimName, "")
	}
	for _, used := range container.Resources.Claims {
		name := pod.Spec.ResourceClaims[0].ResourceClaimName
		if name == nil {
			name = pod.Status.ResourceClaimStatuses[0].ResourceClaimName
		}
		add(*name, used.Request)
	}
	return results
}

// view is what a container sees: UUIDs in nvidia-smi -L, and GPU and capability nodes.
type view struct {
	UUIDs        []string
	Nodes        []string
	Capabilities int
}

// entitled works out a container's view from its allocation and the simulator's state.
func (e *env) entitled(pod *corev1.Pod, container *corev1.Container) (v view) {
	e.t.Helper()
	node := e.Nodes[slices.IndexFunc(e.Nodes, func(n *cluster.Node) bool { return n.Name == pod.Spec.NodeName })]
	gpus := e.gpus(node)
	uuids, nodes := map[string]bool{}, map[string]bool{}
	for _, result := range e.allocated(pod, container) {
		attributes := e.device(node.Name, result.Device).Attributes
		g := gpus[slices.IndexFunc(gpus, func(g sim.GPU) bool { return g.UUID == *attributes["parentUUID"].StringValue })]
		uuids[g.UUID], nodes[fmt.Sprint("/dev/nvidia", g.Minor)] = true, true
		if *attributes["type"].StringValue == "monitor" && g.Board().HasMIG() {
			for _, partition := range g.MIGDevices() {
				uuids[partition.Compute.UUID] = true
			}
			v.Capabilities = 1
		}
		if profile, ok := attributes["profile"]; ok {
			i := slices.IndexFunc(g.Instances, func(i sim.Instance) bool {
				return i.Profile == *profile.StringValue && int64(i.Start) == *attributes["placementStart"].IntValue
			})
			if i < 0 {
				e.t.Fatalf("pod %s runs, but %s has not been carved", pod.Name, result.Device)
			}
			uuids[g.Instances[i].Compute[0].UUID] = true
			v.Capabilities += 2
		}
	}
	if len(uuids) == 0 {
		e.t.Fatalf("container %s of pod %s has no GPU", container.Name, pod.Name)
	}
	v.UUIDs, v.Nodes = slices.Sorted(maps.Keys(uuids)), slices.Sorted(maps.Keys(nodes))
	return v
}

var (
	uuidPattern = regexp.MustCompile(`(GPU|MIG)-[-0-9a-f]{36}`)
	nodePattern = regexp.MustCompile(`/dev/nvidia\d+`)
)

func matches(pattern *regexp.Regexp, text string) []string {
	return slices.Sorted(slices.Values(pattern.FindAllString(text, -1)))
}

// lookInside returns what a container sees now.
func (e *env) lookInside(pod *corev1.Pod, container *corev1.Container) view {
	e.t.Helper()
	var output string
	e.eventually(func() (err error) {
		output, err = e.Kubectl(e.ctx(), "exec", "--namespace", pod.Namespace, pod.Name, "--container", container.Name, "--", "sh", "-c", "nvidia-smi -L && find /dev -type c")
		// A kubelet that has just started does not know its pods yet. The command itself has one try.
		if strings.Contains(fmt.Sprint(err), "command terminated") {
			e.t.Fatal(err)
		}
		return err
	})
	return view{matches(uuidPattern, output), matches(nodePattern, output), strings.Count(output, "/dev/nvidia-caps/")}
}

// checkInside looks around in each container now.
func (e *env) checkInside(pods []corev1.Pod) {
	e.t.Helper()
	for _, pod := range pods {
		for _, container := range pod.Spec.Containers {
			got := e.lookInside(&pod, &container)
			if diff := cmp.Diff(e.entitled(&pod, &container), got); diff != "" {
				e.t.Errorf("%s/%s, container %s:\n%s", pod.Namespace, pod.Name, container.Name, diff)
			}
		}
	}
}

// checkLogs reads the nvidia-smi -L that each pod ran as it started, which is quicker.
func (e *env) checkLogs(pods []corev1.Pod) {
	e.t.Helper()
	for _, pod := range pods {
		want := e.entitled(&pod, &pod.Spec.Containers[0]).UUIDs
		e.eventually(func() error {
			logs, err := e.Client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(e.ctx())
			if err == nil && !slices.Equal(want, matches(uuidPattern, string(logs))) {
				return fmt.Errorf("pod %s printed %q, want %v", pod.Name, logs, want)
			}
			return err
		})
	}
}
