package schedulerrig

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/e2e/controllerrig"
	"github.com/kerf-gpu/kerf/e2e/harness"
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
	*harness.Process
	t      testing.TB
	server rest.Interface
}

// Via sends the scheduler's requests through a proxy, which can make it lag.
func (i Installed) Via(t testing.TB, proxy *controllerrig.Proxy) Installed {
	t.Helper()
	handler, err := proxy.Handler(i.Account)
	must(t, err)
	return i.behind(t, handler)
}

func (i Installed) behind(t testing.TB, proxy http.Handler) Installed {
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	return Installed{Config: i.Config, Account: &rest.Config{Host: server.URL}}
}

// BindingAtMost sends the scheduler's requests through a proxy, in which any further binding hangs until the test ends.
func (i Installed) BindingAtMost(t testing.TB, pods int64) Installed {
	t.Helper()
	forward, err := new(controllerrig.Proxy).Handler(i.Account)
	must(t, err)
	var bindings atomic.Int64
	return i.behind(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/binding") && bindings.Add(1) > pods {
			<-t.Context().Done()
			return
		}
		forward.ServeHTTP(w, r)
	}))
}

// Run starts a scheduler that needs no lease, and waits until it has read the
// cluster. It is killed when the test ends.
func (i Installed) Run(t testing.TB, program Program, flags ...string) *Scheduler {
	t.Helper()
	address := harness.FreeAddress(t)
	flags = append(flags,
		"--config="+i.write(t), "--leader-elect=false", "--bind-address="+address.IP.String(), fmt.Sprint("--secure-port=", address.Port),
		"--authorization-always-allow-paths=/readyz,/metrics")
	process := harness.Start(t, string(program), flags, func(log string) {
		if strings.Contains(log, "is forbidden: User") {
			t.Error("the chart's role lacks a permission")
		}
		if t.Failed() {
			t.Logf("%s logged:\n%.20000s", program, log)
		}
	})
	// The scheduler makes up its certificate as it starts.
	client := kubernetes.NewForConfigOrDie(&rest.Config{Host: "https://" + address.String(), QPS: -1, TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
	s := &Scheduler{Process: process, t: t, server: client.RESTClient()}
	eventually(t, func() error {
		if s.Exited() {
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

// Count adds up the series of a metric that have a label, such as `path="fast"`.
func (s *Scheduler) Count(metric, label string) int {
	s.t.Helper()
	text, err := s.server.Get().AbsPath("/metrics").DoRaw(s.t.Context())
	must(s.t, err)
	return harness.Sum(s.t, text, metric, label)
}

// Attempts counts kerf-scheduler's attempts on a path: "fast" or "upstream".
func (s *Scheduler) Attempts(path string) int {
	return s.Count("kerf_scheduler_attempts_total", fmt.Sprintf("path=%q", path))
}

// Disagreements counts the times that upstream's allocator refused the fast path's choice.
func (s *Scheduler) Disagreements() int {
	return s.Count("kerf_scheduler_disagreements_total", "")
}
