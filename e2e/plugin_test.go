package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kerf-gpu/kerf/e2e/rig"
	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
	"github.com/kerf-gpu/kerf/internal/sim"
)

// probed is a plugin's HTTP port.
type probed struct {
	*rig.Rig
	address string
}

func newProbed(r *rig.Rig) probed {
	return probed{r, r.FreeAddress()}
}

// await waits until a path answers with a status and some text.
func (p probed) await(path string, status int, text string) {
	p.Eventually(func() error { return p.ask(path, status, text) })
}

func (p probed) ask(path string, status int, text string) error {
	response, err := http.Get("http://" + p.address + path)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != status || !strings.Contains(string(body), text) {
		return fmt.Errorf("%s answers %d %.300q, want %d %q", path, response.StatusCode, body, status, text)
	}
	return err
}

// awaitMIGOff waits because Unprepare leaves a slow clean-up to the background.
func (p probed) awaitMIGOff(index int) {
	p.Eventually(func() error {
		if g := p.GPUs()[index]; g.MIG {
			return fmt.Errorf("the GPU is left with %v", g.Instances)
		}
		return nil
	})
}

func awaitMetric(r *rig.Rig, scraper *rig.Scraper, text string) (metrics string) {
	r.Eventually(func() error {
		body, err := scraper.Get("/metrics")
		if metrics = string(body); err == nil && !strings.Contains(metrics, text) {
			return fmt.Errorf("the metrics lack %s", text)
		}
		return err
	})
	return metrics
}

func awaitOutput(r *rig.Rig, text string, args ...string) {
	r.Eventually(func() error {
		if output := r.Kubectl(args...); !strings.Contains(output, text) {
			return fmt.Errorf("kubectl %v does not print %q", args, text)
		}
		return nil
	})
}

func TestThePluginAsAProcess(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "H100-80GB:2")
	port := newProbed(r)
	scraper := r.NewScraper()
	flags := []string{"--http-address", port.address, "--https-address", scraper.Address, "--scan-interval=200ms", "--gpu-deadline=2s"}
	first := r.Start(flags...)
	port.await("/readyz", http.StatusOK, "")

	t.Log("metrics need TLS, and a token that has the right and that the API server would refuse")
	awaitMetric(r, scraper, "kerf_gpu_info")
	port.await("/metrics", http.StatusNotFound, "over TLS")
	port.await("/usage", http.StatusNotFound, "over TLS")
	r.Kubectl("create", "serviceaccount", "tenant")
	for token, want := range map[string]string{
		"":                 "401",
		r.Token("scraper"): "401",
		r.Token("tenant", "--audience="+report.Audience): "403",
	} {
		caller := *scraper
		caller.Token = token
		for _, path := range []string{"/metrics", report.Path} {
			r.Eventually(func() error {
				_, err := caller.Get(path)
				switch answer := fmt.Sprint(err); {
				// These are no verdict: the review was too slow, or was not made.
				case strings.Contains(answer, "answers 503"), strings.Contains(answer, "answers 429"):
					return err
				case !strings.Contains(answer, "answers "+want):
					t.Errorf("got %v, want %s", err, want)
				}
				return nil
			})
		}
	}
	replayed := rest.AnonymousClientConfig(r.Cluster.RESTConfig)
	replayed.BearerToken = scraper.Token
	if _, err := kubernetes.NewForConfigOrDie(replayed).Discovery().ServerGroups(); !apierrors.IsUnauthorized(err) {
		t.Errorf("the API server answers the scraper's token with %v", err)
	}

	t.Log("a slice that the server rejects shows in readiness, an Event and a metric")
	r.Kubectl("create", "--filename=e2e/testdata/refuse-slices.yaml")
	r.Eventually(func() error {
		r.Kubectl("delete", "resourceslices", "--all")
		if !strings.Contains(r.Kubectl("get", "events", "--field-selector=reason=PublishFailed"), "no slices today") {
			return errors.New("no Event says that publishing failed")
		}
		return nil
	})
	port.await("/readyz", http.StatusServiceUnavailable, "no slices today")
	if metrics := awaitMetric(r, scraper, "kerf_plugin_publish_errors_total"); strings.Contains(metrics, "kerf_plugin_publish_errors_total 0") {
		t.Error("no error was counted")
	}
	r.Kubectl("delete", "--filename=e2e/testdata/refuse-slices.yaml")
	port.await("/readyz", http.StatusOK, "")

	t.Log("a hung GPU is tainted, and holds up neither the probes nor the other GPU")
	r.Must(r.Machine.Inject(sim.Fault{Call: sim.AnyCall, GPUs: []int{0}, Hang: true}))
	awaitOutput(r, "kerf.dev/unresponsive", "get", "resourceslices", "--output=yaml")
	port.await("/healthz", http.StatusOK, "")
	awaitMetric(r, scraper, `kerf_gpu_healthy{gpu="0",node="node",uuid="`+r.GPUs()[0].UUID+`"} 0`)
	claim := r.Allocate([]string{rig.DeviceName(r.GPUs()[1], "1g.10gb@6")})
	r.Must(first.Prepare(t.Context(), claim))

	t.Log("a second plugin waits for the first, which ends although a call hangs")
	second := r.Launch(r.Command(flags...))
	r.Eventually(func() error {
		log, err := os.ReadFile(r.LogPath())
		if !strings.Contains(string(log), "Waiting for another kerf-plugin") {
			return fmt.Errorf("the second plugin does not wait: %s", log)
		}
		return err
	})
	r.Must(first.Prepare(t.Context(), claim))
	r.Must(first.Process.Signal(syscall.SIGTERM))
	<-first.Exited
	r.Must(r.Machine.ClearFaults())
	r.Register(second, r.KubeletDir())
	port.await("/readyz", http.StatusOK, "")
	awaitMetric(r, scraper, `kerf_claim_allocated_ratio{claim="`+claim.Name)
	if second.Prepare(t.Context(), r.Allocate([]string{rig.DeviceName(r.GPUs()[1], "mps")})) == nil {
		t.Error("an MPS share without limits was prepared")
	}
	awaitMetric(r, scraper, `kerf_prepare_errors_total{node="node"} 1`)
	r.Must(second.Unprepare(t.Context(), claim))
	port.awaitMIGOff(1)
}
