package prepare

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/sharing"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/state"
)

// shareIn makes a share of GPU 0 that names a tenant.
func (n *node) shareIn(namespace string, tenant gpu.Tenant) *resourceapi.ResourceClaim {
	claim := n.share(namespace+strings.TrimPrefix(string(tenant), "@"), "0/mps", "1Gi", "100")
	claim.Namespace, claim.Spec.Devices = namespace, sharing.Confine(driver, tenant, claim.Spec.Devices, fleet.Classes{})
	n.Must(n.api.Tracker().Add(claim))
	return claim
}

func (n *mpsNode) sharedMemory() string { return n.mpsDir.Home(n.homes()[0]).SharedMemory() }

func TestAGPUsSharesBelongToOneTenant(t *testing.T) {
	n := newMPSNode(t, "L4:1")
	for name, group := range map[string]string{"a": "friends", "b": "friends", "c": ""} {
		n.Must(n.api.Tracker().Add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{sharing.GroupLabel: group}}}))
	}
	friends := gpu.GroupTenant("friends")
	a, b, c := n.shareIn("a", friends), n.shareIn("b", friends), n.shareIn("c", "c")
	n.prepare(a, b)
	_, err := n.Prepare(t.Context(), c)
	if conflict, ok := errors.AsType[*state.ConflictError](err); !ok || !conflict.Disagrees {
		t.Errorf("another namespace's share: got %v", err)
	}
	n.refuses(n.shareIn("c", friends), "does not have the label kerf.dev/mps-group=friends")

	// Without a supervisor, nothing clears the home.
	n.Must(os.WriteFile(filepath.Join(n.sharedMemory(), "secret"), nil, 0o600))
	left := n.homes()[0]
	n.stopSupervisor()
	n.unprepare(a, b)
	n.startSupervisor()
	n.prepare(c)
	if homes := n.homes(); len(homes) != 1 || homes[0] == left {
		t.Errorf("the homes are %v, and the last tenant's was %s", homes, left)
	}
	n.refuses(n.shareIn("a", "c"), "belong to one namespace")
	n.unprepare(c)
	n.expectNoMPS("off")
}

func TestSharesWhoseRecordsNameNoTenantGoOn(t *testing.T) {
	n := newMPSNode(t, "L4:1")
	a, b := n.shareIn("a", "a"), n.shareIn("b", "b")
	n.restart(func() {})
	for _, claim := range []*resourceapi.ResourceClaim{a, b} {
		r, err := n.read(claim)
		n.Must(err)
		r.claim.Holds[0].Tenant, r.claim.Holds[0].MPSDaemon = "", "of-the-gpu"
		n.Must(n.Reservations.Persist(r.claim))
	}
	n.restart(func() {})
	n.prepare(a, b)
	server := n.servers()
	late := n.shareIn("a", "late")
	n.refuses(late, "belong to one namespace")
	n.unprepare(b)
	n.prepare(late)
	n.expectServers(server)
	n.unprepare(a, late)
	n.expectNoMPS("off")
}

func podWithSharedMemory(sizeLimit, memoryLimit string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "pod", UID: "pod"}}
	container := corev1.Container{Resources: corev1.ResourceRequirements{
		Claims: []corev1.ResourceClaim{{Name: "gpu"}}, Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(memoryLimit)},
	}}
	if sizeLimit != "" {
		container.VolumeMounts = []corev1.VolumeMount{{Name: "shm", MountPath: "/dev/shm/"}}
		dir := &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory, SizeLimit: new(resource.MustParse(sizeLimit))}
		pod.Spec.Volumes = []corev1.Volume{{Name: "shm", VolumeSource: corev1.VolumeSource{EmptyDir: dir}}}
	}
	pod.Spec.Containers = []corev1.Container{container}
	return pod
}

func TestAPodBringsTheSharedMemoryThatItWouldHaveHad(t *testing.T) {
	for limits, want := range map[[2]string]int64{
		{"", "1Gi"}: 64 * gpu.MiB, {"128Mi", "0"}: 128 * gpu.MiB, {"1Gi", "256Mi"}: 256 * gpu.MiB, {"0", "256Mi"}: 256 * gpu.MiB, {"0", "0"}: unlimited,
	} {
		if got := ownSharedMemory(podWithSharedMemory(limits[0], limits[1])); got != want {
			t.Errorf("with the limits %q: got %d, want %d", limits, got, want)
		}
	}
}

func TestADaemonHasNoMoreSharedMemoryThanItsPods(t *testing.T) {
	n := newMPSNode(t, "L4:1")
	expectMiB := func(want int64) {
		t.Helper()
		var stat unix.Statfs_t
		n.Must(unix.Statfs(n.sharedMemory(), &stat))
		if got := int64(stat.Blocks) * stat.Bsize / gpu.MiB; got != want {
			t.Errorf("/dev/shm has %d MiB, want %d", got, want)
		}
	}
	n.Must(n.api.Tracker().Add(podWithSharedMemory("128Mi", "0")))
	sized, plain := n.share("sized", "0/mps", "1Gi", "100"), n.share("plain", "0/mps", "1Gi", "100")
	sized.Status.ReservedFor = []resourceapi.ResourceClaimConsumerReference{{Resource: "pods", Name: "pod", UID: "pod"}}
	n.prepare(sized)
	expectMiB(128)
	n.prepare(plain)
	expectMiB(192)
	n.unprepare(sized)
	expectMiB(64)
	n.unprepare(plain)
	n.expectNoMPS("off")
}
