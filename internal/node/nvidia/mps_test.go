package nvidia_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/internal/node/nvidia"
	"github.com/kerf-gpu/kerf/internal/sim/rootfs"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

func TestTheControlProgramSaysWhetherItIsMultiUser(t *testing.T) {
	for driver, multiUser := range map[string]bool{"535": false, "550": false, "580": true, "615": true} {
		t.Run(driver, func(t *testing.T) {
			m := simtest.NewOn(t, driver, "L4:1")
			root, err := nvidia.FindRoot(m.Root, "/")
			m.Must(err)
			want := nvidia.MPS{Control: filepath.Join(m.Root, rootfs.MPSControl), Server: filepath.Join(m.Root, rootfs.MPSServer), MultiUser: multiUser}
			if got, err := root.MPS(t.Context()); got != want || err != nil {
				t.Errorf("got %+v and %v, want %+v", got, err, want)
			}
		})
	}
}

func TestAnIncompleteMPSIsNamed(t *testing.T) {
	for name, tc := range map[string]struct{ path, content, want string }{
		"no control program": {rootfs.MPSControl, "", "nvidia-cuda-mps-control is in none of"},
		"no server":          {rootfs.MPSServer, "", "nvidia-cuda-mps-server is in none of"},
		"no CUDA":            {"usr/lib64/libcuda.so.1", "", "needs libcuda.so.1"},
		"a missing library":  {rootfs.MPSControl, "#!/bin/sh\necho no libc\nexit 127", `does not run: exit status 127: "no libc"`},
	} {
		t.Run(name, func(t *testing.T) {
			m := simtest.New(t, "L4:1")
			path := filepath.Join(m.Root, tc.path)
			if m.Must(os.Remove(path)); tc.content != "" {
				m.Must(os.WriteFile(path, []byte(tc.content), 0o755))
			}
			root, err := nvidia.FindRoot(m.Root, "/")
			m.Must(err)
			if _, err := root.MPS(t.Context()); err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %v, want %q", err, tc.want)
			}
		})
	}
}
