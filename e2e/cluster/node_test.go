package cluster

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestNodes(t *testing.T) {
	c := start(t, Config{Nodes: []string{"L4:1", "A100-40GB:4+mig,L4:2"}})
	node := c.Nodes[1]
	runWebServer(t, c.Nodes[0], "client")
	server := runWebServer(t, node, "server")
	serverAddress := net.JoinHostPort(server.Status.PodIP, "80")

	t.Run("are labelled with their boards", func(t *testing.T) {
		awaitOutput(t, c, "node/node-2\n", "get", "nodes", "--selector=kerf.dev/simulated-gpus=A100-40GB.4.mig_L4.2", "--output=name")
	})

	t.Run("serve logs", func(t *testing.T) {
		awaitOutput(t, c, "server\n", "logs", "server")
	})

	t.Run("carry traffic between pods, also through a Service", func(t *testing.T) {
		serviceIP, err := c.Kubectl(t.Context(), "expose", "pod", "server", "--port=80", "--output=jsonpath={.spec.clusterIP}")
		must(t, err)
		for _, host := range []string{server.Status.PodIP, serviceIP} {
			awaitOutput(t, c, "server\n", "exec", "client", "--", "timeout", "2", "wget", "-qO-", "http://"+host)
		}
	})

	t.Run("let the API server reach a Service", func(t *testing.T) {
		awaitOutput(t, c, "server\n", "get", "--raw", "/api/v1/namespaces/default/services/server:80/proxy/")
	})

	t.Run("can be cut off from the API server", func(t *testing.T) {
		must(t, node.Disconnect())
		if node.checkAPIService(t.Context()) == nil {
			t.Error("a disconnected node reached the API server")
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := c.ControlPlane().DialContext(ctx, "tcp", serverAddress); err == nil {
			t.Error("the control plane reached a pod on a disconnected node")
		}
		must(t, c.Nodes[0].AwaitReady(t.Context()))
		must(t, node.Reconnect())
		must(t, node.AwaitReady(t.Context()))
	})

	t.Run("keep their pods when the kubelet restarts", func(t *testing.T) {
		kubelet, httpd := pidOf(t, node, "kubelet"), pidOf(t, node, "httpd")
		must(t, node.RestartKubelet(t.Context()))
		if pidOf(t, node, "kubelet") == kubelet {
			t.Error("the kubelet is still the same process")
		}
		if pidOf(t, node, "httpd") != httpd {
			t.Error("the pod was restarted")
		}
	})

	t.Run("keep /var/lib and lose /run in a reboot", func(t *testing.T) {
		_, err := node.Run(t.Context(), "touch", "/var/lib/kept", "/var/run/lost")
		must(t, err)
		must(t, unix.Access(node.HostPath("/var/run/lost"), unix.F_OK))

		must(t, node.Reboot(t.Context(), func() error {
			return os.Rename(node.HostPath("/var/lib/kept"), node.HostPath("/var/lib/renamed"))
		}))
		must(t, node.AwaitReady(t.Context()))

		_, err = node.Run(t.Context(), "test", "-e", "/var/lib/renamed")
		must(t, err)
		if _, err := os.Stat(node.HostPath("/var/run/lost")); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a file in /var/run survived: %v", err)
		}
		awaitOutput(t, c, "1", "get", "pod", "server", "--output=jsonpath={.status.containerStatuses[0].restartCount}")
	})
}

func pidOf(t *testing.T, node *Node, program string) string {
	t.Helper()
	pid, err := node.Run(t.Context(), "busybox", "pidof", program)
	must(t, err)
	return pid
}
