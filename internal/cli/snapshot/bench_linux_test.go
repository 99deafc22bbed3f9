package snapshot

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes"
	typed "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/client-go/rest"

	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/node/publish/publishtest"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

func TestMain(m *testing.M) { simtest.Main(m) }

// BenchmarkSlices compares the ways to list the slices of 300 nodes of eight
// H100s, and to have each node's as objects once. Run it with -benchtime=3x.
func BenchmarkSlices(b *testing.B) {
	ctx, api := b.Context(), serveSlices(b, 300)
	list := func(visit func(*resourceapi.ResourceSlice)) error {
		return Each(ctx, api.ResourceSlices().List, metav1.ListOptions{}, visit)
	}
	decode := func(encoded []encodedSlice) error {
		return assemble(driver, encoded, Objects{}).EachNode(ctx, func(string, []*resourceapi.ResourceSlice) {})
	}
	measure(b, "listing-only", func() error { return list(func(*resourceapi.ResourceSlice) {}) })
	measure(b, "kept-encoded", func() error {
		encoded, err := listEncoded(ctx, api.RESTClient(), fields.Everything())
		testcheck.Must(b, err)
		return decode(encoded)
	})
	measure(b, "generated-kept-decoded", func() error {
		byNode := map[string][]*resourceapi.ResourceSlice{}
		return list(func(s *resourceapi.ResourceSlice) { byNode[*s.Spec.NodeName] = append(byNode[*s.Spec.NodeName], s) })
	})
	measure(b, "generated-encoded-again", func() error {
		var encoded []encodedSlice
		testcheck.Must(b, list(func(s *resourceapi.ResourceSlice) {
			again, err := s.Marshal()
			testcheck.Must(b, err)
			encoded = append(encoded, again)
		}))
		return decode(encoded)
	})
}

// serveSlices encodes the pages beforehand, so that the server costs next to nothing.
func serveSlices(b *testing.B, nodes int) typed.ResourceV1Interface {
	pool := supply.Slices(supply.Pool(publishtest.Discover(b, "H100-80GB:8+mig"), true), driver, "")
	var all []resourceapi.ResourceSlice
	for _, slice := range pool {
		for node := range nodes {
			slice.Spec.NodeName = new(fmt.Sprint("node-", node))
			all = append(all, *slice)
		}
	}
	var pages [][]byte
	for items := range slices.Chunk(all, pageSize) {
		page := &resourceapi.ResourceSliceList{Items: items}
		page.SetGroupVersionKind(resourceapi.SchemeGroupVersion.WithKind("ResourceSliceList"))
		if next := len(pages) + 1; next*pageSize < len(all) {
			page.Continue = strconv.Itoa(next)
		}
		var body bytes.Buffer
		testcheck.Must(b, protobuf.NewSerializer(nil, nil).Encode(page, &body))
		pages = append(pages, body.Bytes())
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		page, _ := strconv.Atoi(r.FormValue("continue"))
		w.Header().Set("Content-Type", kruntime.ContentTypeProtobuf)
		_, _ = w.Write(pages[page]) // The client reports a short answer.
	}))
	b.Cleanup(server.Close)
	return kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1}).ResourceV1()
}

// measure reports the process's CPU time, and the most by which the heap grew.
func measure(b *testing.B, name string, read func() error) {
	heap := func() uint64 {
		sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	cpu := func() time.Duration {
		var usage syscall.Rusage
		testcheck.Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	b.Run(name, func(b *testing.B) {
		debug.FreeOSMemory()
		base, peak, start := heap(), heap(), cpu()
		sampling, stop := context.WithCancel(b.Context())
		var sampler sync.WaitGroup
		sampler.Go(func() {
			for ; sampling.Err() == nil; time.Sleep(2 * time.Millisecond) {
				peak = max(peak, heap())
			}
		})
		for b.Loop() {
			testcheck.Must(b, read())
			runtime.GC()
		}
		stop()
		sampler.Wait()
		b.ReportMetric((cpu()-start).Seconds()/float64(b.N), "cpu-s/op")
		b.ReportMetric(float64(peak-base)/(1<<20), "peak-MiB")
	})
}
