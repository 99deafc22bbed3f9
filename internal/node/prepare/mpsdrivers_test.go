package prepare

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kerf-gpu/kerf/internal/sim/rootfs"
)

// interpose runs a line for the shell before each command to a daemon. The
// command is in $line.
func (n *mpsNode) interpose(script string) {
	program := filepath.Join(n.Root, rootfs.MPSControl)
	moved := filepath.Join(n.Root, "opt/moved", filepath.Base(program))
	n.t.Cleanup(func() { n.Must(os.Rename(moved, program)) })
	n.Must(errors.Join(os.MkdirAll(filepath.Dir(moved), 0o755), os.Rename(program, moved)))
	n.Must(os.WriteFile(program, fmt.Appendf(nil, "#!/bin/sh\n[ $# = 0 ] || exec %[1]s \"$@\"\nread -r line\n%s\necho \"$line\" | %[1]s\n", moved, script), 0o755))
}

func TestSharesAreMultiUserWhereTheDriverIs(t *testing.T) {
	for driver, multiUser := range map[string]bool{"535": false, "550": false, "615": true} {
		t.Run(driver, func(t *testing.T) {
			n := newMPSNodeOn(t, driver, "L4:2")
			share, asking := n.share("a", "0/mps", "4Gi", "125"), withMPS(n.claim("b", "1/gpu"), "GpuConfig", `"multiUser":true`)
			n.prepare(share)
			n.expectLimits(share, 0, 12.5, 4096)
			request, err := n.mpsDir.Read(string(share.UID))
			if n.Must(err); request.Daemons[0].MultiUser != multiUser {
				t.Errorf("the request is %+v", request)
			}
			hook := n.mpsDir.Home(n.homes()[0]).Hook()
			hooks := n.container([]string{"gpu.nvidia.com/claim=uid-a-0"}).Hooks.CreateRuntime
			if guarded := len(hooks) == 2 && hooks[1].Path == hook && exec.Command(hook).Run() == nil; guarded == multiUser {
				t.Errorf("the container has the hooks %v", hooks)
			}
			if multiUser {
				n.prepare(asking)
			} else {
				n.refuses(asking, "mpsConfig.multiUser", "driver "+driver, "mpsSupport is MultiUser")
			}
		})
	}
}

func TestALimitThatMPSDropsFailsTheClaim(t *testing.T) {
	for _, command := range []string{"set_default_active_thread_percentage", "set_default_device_pinned_mem_limit"} {
		t.Run(command, func(t *testing.T) {
			n := newMPSNode(t, "L4:1")
			n.Patience = 0
			n.interpose(fmt.Sprintf(`case $line in %s*) line=unheard_of; esac`, command))
			n.refuses(withMPS(n.claim("a", "0/gpu"), "GpuConfig", halfAndOneGi), "did not take a limit", command, "Unknown command")
			n.expectNoMPS("off")
		})
	}
}

func TestNoClientReachesADaemonBeforeItsLimits(t *testing.T) {
	n := newMPSNode(t, "L4:1")
	claim := withMPS(n.claim("a", "0/gpu"), "GpuConfig", `"defaultActiveThreadPercentage":50,"defaultPinnedDeviceMemoryLimit":"1500Mi"`)
	// A client that got in would fix the server's limits as they are then.
	n.interpose(fmt.Sprintf(`case $line in set_*) CUDA_MPS_PIPE_DIRECTORY=%s "$0" client >/dev/null 2>&1; esac`, n.mpsDir.Home("uid-a-0").Pipes()))
	n.prepare(claim)
	n.expectLimits(claim, 0, 50, 1500)
	old := n.servers()
	n.killDaemon()
	n.awaitDaemon(claim, old)
	n.expectLimits(claim, 0, 50, 1500)
}

func TestANodeWithoutMPSSaysSo(t *testing.T) {
	n := newMPSNode(t, "L4:1")
	n.restart(func() { n.Must(os.Remove(filepath.Join(n.Root, rootfs.MPSServer))) })
	n.refuses(withMPS(n.claim("a", "0/gpu"), "GpuConfig", ""), "nvidia-cuda-mps-server is in none of", "mpsSupport")
	n.prepare(n.claim("b", "0/gpu"))
}

func TestUnderSELinuxADaemonsDirectoriesAreForContainers(t *testing.T) {
	n := newMPSNode(t, "L4:1")
	selinux := filepath.Join(n.Root, "sys/fs/selinux")
	t.Cleanup(func() { n.Must(os.RemoveAll(selinux)) })
	n.Must(errors.Join(os.MkdirAll(selinux, 0o755), os.WriteFile(filepath.Join(selinux, "enforce"), []byte("1"), 0o644)))
	n.prepare(n.share("a", "0/mps", "1Gi", "100"))
	home := n.mpsDir.Home(n.homes()[0])
	// The sockets are made in staging, and take its label.
	for _, dir := range []string{home.Pipes(), home.SharedMemory(), filepath.Join(string(home), "staging")} {
		label := make([]byte, 100)
		size, err := unix.Getxattr(dir, "security.selinux", label)
		if n.Must(err); unix.ByteSliceToString(label[:size]) != "system_u:object_r:container_file_t:s0" {
			t.Errorf("%s has the label %q", dir, label[:size])
		}
	}
}
