package preflight

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/kerf-gpu/kerf/internal/testcheck"
)

// listen takes a path relative to the working directory, which keeps it short enough for a socket.
func listen(t *testing.T, path string) *net.UnixListener {
	t.Helper()
	testcheck.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	testcheck.Must(t, err)
	listener.SetUnlinkOnClose(false)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func TestRivals(t *testing.T) {
	const plugins = "var/lib/kubelet/device-plugins/"
	for name, test := range map[string]struct {
		live, dead []string
		process    string
		want       []Kind
	}{
		"neighbours and leftovers": {
			live:    []string{plugins + "kubelet.sock", plugins + "nvidia.com_hostdev.sock", "registry/compute-domain.nvidia.com-reg.sock", "registry/kerf-gpu.nvidia.com.sock"},
			dead:    []string{plugins + "nvidia-gpu.sock", "registry/gpu.nvidia.com-reg.sock"},
			process: "nvidia-persiste",
		},
		"device plugin":       {live: []string{plugins + "nvidia-mig-1g.10gb.sock"}, want: []Kind{DevicePlugin}},
		"GKE's device plugin": {live: []string{plugins + "nvidiaGPU-1700000000.sock"}, want: []Kind{DevicePlugin}},
		"DRA driver":          {live: []string{"registry/gpu.nvidia.com-reg.sock"}, want: []Kind{DRADriver}},
		"MIG manager":         {process: "nvidia-mig-mana", want: []Kind{MIGManager}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			for _, path := range test.live {
				listen(t, path)
			}
			for _, path := range test.dead {
				testcheck.Must(t, listen(t, path).Close())
			}
			testcheck.Must(t, os.MkdirAll("proc/7", 0o700))
			testcheck.Must(t, os.WriteFile("proc/7/comm", []byte(test.process+"\n"), 0o600))
			var got []Kind
			for _, obstacle := range (Node{HostRoot: ".", RegistryDir: "registry"}).Rivals() {
				got = append(got, obstacle.Kind)
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

type runtime struct {
	runtimeapi.UnimplementedRuntimeServiceServer
	config string
}

func (r *runtime) Status(context.Context, *runtimeapi.StatusRequest) (*runtimeapi.StatusResponse, error) {
	return &runtimeapi.StatusResponse{Info: map[string]string{"config": r.config}}, nil
}

func TestOnlyARuntimeThatSaysSoLacksCDI(t *testing.T) {
	for config, want := range map[string]int{`{"enableCDI":false}`: 1, `{"enableCDI":true}`: 0, `{}`: 0, ``: 0} {
		t.Chdir(t.TempDir())
		server := grpc.NewServer()
		runtimeapi.RegisterRuntimeServiceServer(server, &runtime{config: config})
		listener := listen(t, "run/containerd/containerd.sock")
		go func() { _ = server.Serve(listener) }()
		if got := (Node{HostRoot: "."}).Runtime(t.Context()).Obstacles(); len(got) != want {
			t.Errorf("%s: got %v", config, got)
		}
		server.Stop()
	}
}
