package schedulerrig

import (
	"bytes"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/controllerrig"
)

// Program is a scheduler's path in the checkout.
type Program string

// The schedulers.
const (
	Kerf  Program = "bin/kerf-scheduler"
	Stock Program = ".local/tools/kubernetes/kube-scheduler"
)

// Scheduler is a running scheduler.
type Scheduler struct {
	t       testing.TB
	process *exec.Cmd
	server  rest.Interface
}

// Via sends the scheduler's requests through a proxy, which can make it lag.
func (i Installed) Via(t testing.TB, proxy *controllerrig.Proxy) Installed {
	t.Helper()
	handler, err := proxy.Handler(i.Account)
	must(t, err)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return Installed{Config: i.Config, Account: &rest.Config{Host: server.URL}}
}

// Run starts a scheduler that needs no lease, and waits until it has read the
// cluster. It is killed when the test ends.
func (i Installed) Run(t testing.TB, program Program, flags ...string) *Scheduler {
	t.Helper()
	root, err := cluster.RepoRoot()
	must(t, err)
	free, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	address := free.Addr().(*net.TCPAddr)
	must(t, free.Close())

	var log bytes.Buffer
	process := exec.CommandContext(t.Context(), filepath.Join(root, string(program)), append(flags,
		"--config="+i.write(t), "--leader-elect=false", "--bind-address="+address.IP.String(), fmt.Sprint("--secure-port=", address.Port),
		"--authorization-always-allow-paths=/readyz,/metrics")...)
	process.Stderr, process.SysProcAttr = &log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, process.Start())
	t.Cleanup(func() {
		_ = process.Wait() // It has been killed, or waited for already.
		if strings.Contains(log.String(), "is forbidden: User") {
			t.Error("the chart's role lacks a permission")
		}
		if t.Failed() {
			t.Logf("%s logged:\n%.20000s", program, &log)
		}
	})
	// The scheduler makes up its certificate as it starts.
	client := kubernetes.NewForConfigOrDie(&rest.Config{Host: "https://" + address.String(), QPS: -1, TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
	s := &Scheduler{t: t, process: process, server: client.RESTClient()}
	eventually(t, func() error {
		if s.stat().State == "Z" {
			t.Fatalf("%s exited", program)
		}
		return s.server.Get().AbsPath("/readyz").Do(t.Context()).Error()
	})
	return s
}

// write returns the path of the configuration, with the account added.
func (i Installed) write(t testing.TB) string {
	dir := t.TempDir()
	kubeconfig, path := filepath.Join(dir, "kubeconfig"), filepath.Join(dir, "config.yaml")
	must(t, clientcmd.WriteToFile(api.Config{
		CurrentContext: "rig",
		Contexts:       map[string]*api.Context{"rig": {Cluster: "rig", AuthInfo: "rig"}},
		Clusters:       map[string]*api.Cluster{"rig": {Server: i.Account.Host, CertificateAuthorityData: i.Account.CAData}},
		AuthInfos:      map[string]*api.AuthInfo{"rig": {Token: i.Account.BearerToken}},
	}, kubeconfig))
	var config unstructured.Unstructured
	must(t, yaml.Unmarshal([]byte(i.Config), &config))
	must(t, unstructured.SetNestedField(config.Object, kubeconfig, "clientConnection", "kubeconfig"))
	text, err := config.MarshalJSON()
	must(t, err)
	must(t, os.WriteFile(path, text, 0o600))
	return path
}

// Kill ends the scheduler as a crash would.
func (s *Scheduler) Kill() {
	s.t.Helper()
	must(s.t, s.process.Process.Kill())
	_ = s.process.Wait() // It reports the signal.
}

// Frozen stops the scheduler for a while, so that it then meets all news at once.
func (s *Scheduler) Frozen(meanwhile func()) {
	s.t.Helper()
	must(s.t, s.process.Process.Signal(syscall.SIGSTOP))
	meanwhile()
	must(s.t, s.process.Process.Signal(syscall.SIGCONT))
}

func (s *Scheduler) proc() procfs.Proc {
	proc, err := procfs.NewProc(s.process.Process.Pid)
	must(s.t, err)
	return proc
}

func (s *Scheduler) stat() procfs.ProcStat {
	stat, err := s.proc().Stat()
	must(s.t, err)
	return stat
}

// CPU is the time that the scheduler has used so far, in user and kernel mode.
func (s *Scheduler) CPU() time.Duration {
	return time.Duration(s.stat().CPUTime() * float64(time.Second))
}

// PeakMiB is the most memory that the scheduler has had resident.
func (s *Scheduler) PeakMiB() int {
	status, err := s.proc().NewStatus()
	must(s.t, err)
	return int(status.VmHWM >> 20)
}

// Count adds up the series of a metric that have a label, such as `path="fast"`.
func (s *Scheduler) Count(metric, label string) (total int) {
	s.t.Helper()
	text, err := s.server.Get().AbsPath("/metrics").DoRaw(s.t.Context())
	must(s.t, err)
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); strings.HasPrefix(line, metric) && strings.Contains(line, label) {
			value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
			must(s.t, err)
			total += int(value)
		}
	}
	return total
}

// Attempts counts kerf-scheduler's attempts on a path: "fast" or "upstream".
func (s *Scheduler) Attempts(path string) int {
	return s.Count("kerf_scheduler_attempts_total", fmt.Sprintf("path=%q", path))
}

// Disagreements counts the times that upstream's allocator refused the fast path's choice.
func (s *Scheduler) Disagreements() int {
	return s.Count("kerf_scheduler_disagreements_total", "")
}
