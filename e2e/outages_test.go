package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/e2e/rig"
	"github.com/kerf-gpu/kerf/internal/node/mps"
)

// putOnSmallDisk makes a path a link to 32 MiB in a mount namespace that ends with the test.
func putOnSmallDisk(r *rig.Rig, path string) {
	dir := filepath.Join(r.Dir, "disk")
	r.Must(errors.Join(os.Mkdir(dir, 0o755), os.MkdirAll(filepath.Dir(path), 0o755)))
	holder := exec.Command("sh", "-c", `mount -t tmpfs -o size=32m disk "$0" && mkdir "$0/files" && exec sleep 3600`, dir)
	holder.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	r.Must(os.Symlink(fmt.Sprintf("/proc/%d/root%s/files", r.Launch(holder).Process.Pid, dir), path))
	r.Eventually(func() error {
		_, err := os.Stat(path)
		return err
	})
}

func TestANodeThatCannotPrepareOffersNothingUntilItCan(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "H100-80GB:1")
	slices := func(path string) []string {
		return []string{"get", "resourceslices", "--output=jsonpath=x{" + path + "}x"}
	}
	taints := slices(".items[*].spec.devices[*].taints[*].value")
	healthy := []string{"get", "gpunode", rig.Node, `--output=jsonpath={.status.conditions[?(@.type=="Healthy")]['status', 'message']}`}
	putOnSmallDisk(r, r.StateDir())
	port, daemons := newProbed(r), mps.Directory(filepath.Join(r.Dir, "mps"))
	flags := []string{"--http-address", port.address, "--scan-interval=200ms", "--retry-for=200ms", "--mps-dir", string(daemons)}
	plugin := r.Start(flags...)
	port.await("/readyz", http.StatusOK, "")
	g := r.GPUs()[0]
	held := r.Allocate([]string{rig.DeviceName(g, "1g.10gb@6")})
	r.Must(plugin.Prepare(t.Context(), held))

	t.Log("without kerf-mps there are no MPS shares, and no device runs MPS")
	if offered := r.Kubectl("get", "resourceslices", "--output=yaml"); strings.Contains(offered, rig.DeviceName(g, "mps")) || strings.Contains(offered, "MultiUser") || strings.Contains(offered, "SingleUser") {
		t.Error("MPS is on offer")
	}

	t.Log("a full disk taints every device, also after a restart, and claims still end")
	filler, err := os.Create(filepath.Join(r.StateDir(), "filler"))
	r.Must(err)
	_, _ = io.Copy(filler, strings.NewReader(strings.Repeat("x", 32<<20)))
	r.Must(filler.Close())
	awaitOutput(r, "x"+strings.TrimSpace(strings.Repeat("disk ", devicesOfAnH100))+"x", taints...)
	awaitOutput(r, "False the disk of "+r.StateDir()+" is full", healthy...)
	plugin.Kill()
	plugin = r.Start(flags...)
	port.await("/readyz", http.StatusServiceUnavailable, "is full")
	r.Must(plugin.Unprepare(t.Context(), held))
	r.Must(os.Remove(filler.Name()))
	awaitOutput(r, "xx", taints...)
	awaitOutput(r, "True", healthy...)

	t.Log("a Node that registers again owns the slices")
	r.Kubectl("delete", "node", rig.Node)
	node, err := r.Client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: rig.Node}}, metav1.CreateOptions{})
	r.Must(err)
	r.Eventually(func() error {
		list, err := r.Client.ResourceV1().ResourceSlices().List(t.Context(), metav1.ListOptions{})
		r.Must(err)
		owned := 0
		for _, slice := range list.Items {
			if slice.OwnerReferences[0].UID == node.UID {
				owned++
			} else {
				// This API server has no garbage collector.
				r.Kubectl("delete", "resourceslice", slice.Name, "--ignore-not-found")
			}
		}
		if owned != 2 {
			return fmt.Errorf("the new Node owns %d slices, want 2", owned)
		}
		return nil
	})

	t.Log("a failure that no check finds takes its form off offer, until a claim succeeds")
	share := r.AllocateShare(g, 4, "pod")
	inTheWay := filepath.Join(r.StateDir(), "claims", string(share.UID)+".json", "directory")
	r.Must(os.MkdirAll(inTheWay, 0o755))
	if plugin.Prepare(t.Context(), share) == nil {
		t.Fatal("a claim was prepared without its record")
	}
	awaitOutput(r, "xfailedx", taints...)
	awaitOutput(r, share.Name, "get", "gpunode", rig.Node, "--output=jsonpath={.status.unservable}")
	r.Must(os.RemoveAll(filepath.Join(r.StateDir(), "claims")))
	r.Must(plugin.Prepare(t.Context(), share))
	awaitOutput(r, "xx", taints...)
}
