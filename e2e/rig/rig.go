// Package rig runs the real kerf-plugin as a plain process, on simulated GPUs
// and a real API server. The test plays the kubelet and the scheduler, so it
// can time a call, or kill the plugin in the middle of one.
package rig

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/harness"
	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

// The names of the driver, the node and the claims' namespace.
const (
	Driver    = "gpu.nvidia.com"
	Node      = "node"
	Namespace = metav1.NamespaceDefault
)

// Rig is one node without a kubelet.
type Rig struct {
	Cluster *cluster.Cluster
	// Client has no rate limit.
	Client  kubernetes.Interface
	Machine *sim.Machine
	// Dir holds the node's files.
	Dir string

	tb  testing.TB
	bin string
}

// New starts an API server with Kerf's CRDs, and builds the node's GPUs as
// those of a cluster's first node. It starts no plugin.
func New(tb testing.TB, gpus string) *Rig {
	tb.Helper()
	r := &Rig{tb: tb}
	root, err := cluster.RepoRoot()
	r.Must(err)
	r.bin = filepath.Join(root, "bin")
	// The test's own directory has too long a path for sockets.
	r.Dir, err = os.MkdirTemp("", "kerf-rig-") //nolint:usetesting // See above.
	r.Must(err)
	config := cluster.Config{Dir: filepath.Join(r.Dir, "cluster"), APIServerOnly: true}
	tb.Cleanup(func() {
		r.Must(cluster.Down(context.Background(), config.Dir))
		r.Must(os.RemoveAll(r.Dir))
	})
	r.Cluster, err = cluster.Start(tb.Context(), config)
	r.Must(err)
	r.Client = r.Cluster.Client
	r.Kubectl("create", "--filename=helm/kerf/files/crds")
	// kubectl wait fails at once on a CRD whose conditions are still null.
	r.Eventually(func() error {
		_, err := r.Cluster.Kubectl(tb.Context(), "wait", "--for=condition=Established", "--filename=helm/kerf/files/crds")
		return err
	})
	_, err = r.Client.CoreV1().Nodes().Create(tb.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: Node}}, metav1.CreateOptions{})
	r.Must(err)

	// Dir is the node's root, where the plugin looks for processes too.
	r.Must(os.Symlink("/proc", filepath.Join(r.Dir, "proc")))
	hardware, err := cluster.ParseHardware(gpus, 0)
	r.Must(err)
	r.Machine, err = sim.Init(sim.Config{Root: filepath.Join(r.Dir, "driver"), Boards: hardware.Boards, Driver: hardware.Driver, Products: r.bin})
	r.Must(err)
	tb.Cleanup(func() { r.Must(r.Machine.Close()) })
	return r
}

// Must ends the test on an error.
func (r *Rig) Must(err error) {
	r.tb.Helper()
	testcheck.Must(r.tb, err)
}

// FreeAddress returns a loopback address on which nothing listens.
func (r *Rig) FreeAddress() string {
	r.tb.Helper()
	return harness.FreeAddress(r.tb).String()
}

// Kubectl runs kubectl in the checkout's root.
func (r *Rig) Kubectl(args ...string) string {
	r.tb.Helper()
	output, err := r.Cluster.Kubectl(r.tb.Context(), args...)
	r.Must(err)
	return output
}

// GPUs returns the simulator's own state.
func (r *Rig) GPUs() []sim.GPU {
	r.tb.Helper()
	snapshot, err := r.Machine.Snapshot()
	r.Must(err)
	return snapshot.GPUs
}

// DeviceName spells out a GPU's device: "gpu", "shared", or a partition such
// as "1g.10gb@6". It shares no code with the plugin.
func DeviceName(g sim.GPU, device string) string {
	label := strings.NewReplacer(":", "-", ".", "-", "+", "-").Replace
	name := "gpu-" + label(g.PCIBusID)
	if profile, start, ok := strings.Cut(device, "@"); ok {
		return fmt.Sprintf("%s-mig-%s-%d-at-%s", name, label(profile), g.Board().ProfileNamed(profile).ID, start)
	}
	if device == "gpu" {
		return name
	}
	return name + "-" + device
}

// Allocate creates a claim that has been given the named devices, whether or
// not they are free. A monitor device gets admin access.
func (r *Rig) Allocate(devices []string, configs ...resourceapi.DeviceAllocationConfiguration) *resourceapi.ResourceClaim {
	r.tb.Helper()
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{GenerateName: "claim-"}}
	allocation := &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{Config: configs}}
	for i, device := range devices {
		request := fmt.Sprint("r", i)
		claim.Spec.Devices.Requests = append(claim.Spec.Devices.Requests, resourceapi.DeviceRequest{
			Name: request, Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: Driver},
		})
		result := resourceapi.DeviceRequestAllocationResult{Request: request, Driver: Driver, Pool: Node, Device: device}
		if strings.HasSuffix(device, "-shared") {
			result.ShareID = new(uuid.NewUUID())
		}
		if strings.HasSuffix(device, "-monitor") {
			result.AdminAccess = new(true)
			claim.Spec.Devices.Requests[i].Exactly.AdminAccess = new(true)
		}
		allocation.Devices.Results = append(allocation.Devices.Results, result)
	}
	return r.create(claim, resourceapi.ResourceClaimStatus{Allocation: allocation})
}

// AllocateShare creates a pod's own claim, which has been given one of a GPU's equal shares.
func (r *Rig) AllocateShare(g sim.GPU, shares int64, pod types.UID) *resourceapi.ResourceClaim {
	r.tb.Helper()
	name := "pod-" + string(pod)
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "claim-", OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: name, UID: pod}},
	}}
	claim.Spec.Devices.Requests = []resourceapi.DeviceRequest{{Name: "r0", Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: Driver}}}
	result := resourceapi.DeviceRequestAllocationResult{
		Request: "r0", Driver: Driver, Pool: Node, Device: DeviceName(g, "shared"), ShareID: new(uuid.NewUUID()),
		ConsumedCapacity: map[resourceapi.QualifiedName]resource.Quantity{
			"compute": *resource.NewQuantity(1000/shares, resource.DecimalSI),
			"memory":  *resource.NewQuantity(int64(g.Board().MemoryMiB)/shares<<20, resource.BinarySI),
		},
	}
	return r.create(claim, resourceapi.ResourceClaimStatus{
		Allocation:  &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{Results: []resourceapi.DeviceRequestAllocationResult{result}}},
		ReservedFor: []resourceapi.ResourceClaimConsumerReference{{Resource: "pods", Name: name, UID: pod}},
	})
}

func (r *Rig) create(claim *resourceapi.ResourceClaim, status resourceapi.ResourceClaimStatus) *resourceapi.ResourceClaim {
	r.tb.Helper()
	claims := r.Client.ResourceV1().ResourceClaims(Namespace)
	claim, err := claims.Create(r.tb.Context(), claim, metav1.CreateOptions{})
	r.Must(err)
	claim.Status = status
	claim, err = claims.UpdateStatus(r.tb.Context(), claim, metav1.UpdateOptions{})
	r.Must(err)
	return claim
}

// Delete removes a claim from the API server.
func (r *Rig) Delete(claim *resourceapi.ResourceClaim) {
	r.tb.Helper()
	r.Must(r.Client.ResourceV1().ResourceClaims(Namespace).Delete(r.tb.Context(), claim.Name, metav1.DeleteOptions{}))
}

// Eventually repeats a check until it passes. The limit only ends a test that has failed.
func (r *Rig) Eventually(check func() error) {
	r.tb.Helper()
	deadline := time.Now().Add(2 * time.Minute)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			r.tb.Fatal(err)
		}
		time.Sleep(5 * time.Millisecond)
	}
}
