package schedulerrig

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/e2e/controllerrig"
	"github.com/kerf-gpu/kerf/e2e/harness"
)

// What each node has beside its GPUs.
const (
	NodeCPUMilli  = 96_000
	NodeMemoryMiB = 1 << 20
)

// Boards are the slices of one kind of node.
type Boards []resourceapi.ResourceSlice

// Discover has the real plugin describe simulated boards, such as "H100-80GB:8".
func Discover(t testing.TB, gpus string) (boards Boards) {
	t.Helper()
	root := filepath.Join(t.TempDir(), "driver")
	harness.Run(t, "bin/kerf-sim", "init", "--root", root, "--gpus", gpus)
	for _, document := range strings.Split(harness.Run(t, "bin/kerf-plugin", "discover", "--driver-root", root, "--node-name", "model"), "---\n")[1:] {
		var slice resourceapi.ResourceSlice
		must(t, yaml.Unmarshal([]byte(document), &slice))
		boards = append(boards, slice)
	}
	return boards
}

// Device is a published device, in short.
type Device struct {
	Name string
	GPU  int
	// Kind is a partition's profile, or else the device's type.
	Kind string
	// Slices has a bit for each memory slice that the device uses.
	Slices uint8
}

// Devices lists the devices in the published order.
func (b Boards) Devices() (devices []Device) {
	for _, slice := range b {
		for _, published := range slice.Spec.Devices {
			a := published.Attributes
			device := Device{Name: published.Name, GPU: int(*a["index"].IntValue), Kind: *a["type"].StringValue, Slices: 0xff}
			if profile, ok := a["profile"]; ok {
				device.Kind, device.Slices = *profile.StringValue, uint8((1<<*a["placementSize"].IntValue-1)<<*a["placementStart"].IntValue)
			}
			devices = append(devices, device)
		}
	}
	return devices
}

// Nodes returns node-0000, node-0001 and so on.
func Nodes(count int) []*corev1.Node {
	nodes := make([]*corev1.Node, count)
	for i := range nodes {
		name := fmt.Sprintf("node-%04d", i)
		resources := requests(NodeCPUMilli, NodeMemoryMiB)
		resources[corev1.ResourcePods] = resource.MustParse("110")
		nodes[i] = &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
			Status:     corev1.NodeStatus{Capacity: resources, Allocatable: resources},
		}
	}
	return nodes
}

func requests(cpuMilli, memoryMiB int64) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(cpuMilli, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(memoryMiB<<20, resource.BinarySI),
	}
}

// AddNodes creates nodes that each have the boards, with UUIDs of their own.
func (r *Rig) AddNodes(t testing.TB, boards Boards, nodes ...*corev1.Node) {
	t.Helper()
	Each(t, nodes, func(ctx context.Context, node *corev1.Node) error {
		if _, err := r.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{}); err != nil {
			return err
		}
		for _, slice := range boards.On(node.Name) {
			if _, err := r.Client.ResourceV1().ResourceSlices().Create(ctx, slice, metav1.CreateOptions{}); err != nil {
				return err
			}
		}
		return nil
	})
}

// On returns the slices as a node would publish them, with UUIDs of its own.
func (b Boards) On(node string) (slices []*resourceapi.ResourceSlice) {
	for _, model := range b {
		slices = append(slices, moved(model.DeepCopy(), node))
	}
	return slices
}

func moved(slice *resourceapi.ResourceSlice, node string) *resourceapi.ResourceSlice {
	slice.Name = strings.TrimSuffix(slice.Name, slice.Spec.Pool.Name) + node
	slice.Spec.NodeName, slice.Spec.Pool.Name = &node, node
	for _, device := range slice.Spec.Devices {
		for _, key := range []resourceapi.QualifiedName{"uuid", "parentUUID"} {
			if value := device.Attributes[key].StringValue; *value != "" {
				*value = controllerrig.UUID(node, int(*device.Attributes["index"].IntValue))
			}
		}
		group := device.Attributes["nvlinkGroup"].StringValue
		*group = "GPU-" + uuid.NewSHA1(uuid.Nil, []byte(node+*group)).String()
	}
	return slice
}

// RemoveNodes deletes every node and slice.
func (r *Rig) RemoveNodes(t testing.TB) {
	t.Helper()
	ctx := context.WithoutCancel(t.Context())
	must(t, r.Client.ResourceV1().ResourceSlices().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	must(t, r.Client.CoreV1().Nodes().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
}
