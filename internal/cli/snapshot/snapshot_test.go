package snapshot

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kerf-gpu/kerf/internal/testcheck"
)

const driver = "gpu.nvidia.com"

// poolOf has a slice of each generation, and says that there should be two.
func poolOf(node string, generations ...int64) (pool []*resourceapi.ResourceSlice) {
	for _, generation := range generations {
		pool = append(pool, &resourceapi.ResourceSlice{Spec: resourceapi.ResourceSliceSpec{
			Driver: driver, NodeName: &node, Pool: resourceapi.ResourcePool{Name: node, Generation: generation, ResourceSliceCount: 2},
			Devices: []resourceapi.Device{{Name: "gpu"}},
		}})
	}
	return pool
}

func TestEveryPageIsReadAndGroupedByNode(t *testing.T) {
	network := poolOf("b", 1)
	network[0].Spec.Driver = "nic.example.com"
	all := slices.Concat(poolOf("a", 1), network, poolOf("a", 1))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("limit") != strconv.Itoa(pageSize) || r.FormValue("fieldSelector") != "spec.nodeName!=c" {
			t.Error("asked for", r.URL)
		}
		i, _ := strconv.Atoi(r.FormValue("continue"))
		page := &resourceapi.ResourceSliceList{Items: []resourceapi.ResourceSlice{*all[i]}}
		if i+1 < len(all) {
			page.ListMeta = metav1.ListMeta{Continue: strconv.Itoa(i + 1)}
		}
		if err := protobuf.NewSerializer(nil, nil).Encode(page, w); err != nil {
			t.Error(err)
		}
	}))
	defer server.Close()
	encoded, err := listEncoded(t.Context(), kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL}).ResourceV1().RESTClient(), fields.OneTermNotEqualSelector("spec.nodeName", "c"))
	testcheck.Must(t, err)
	s := assemble(driver, encoded, Objects{})
	got, err := s.Slices("a")
	if diff := cmp.Diff(poolOf("a", 1, 1), got); err != nil || diff != "" || !slices.Equal(s.Nodes(), []string{"a"}) {
		t.Error(s.Nodes(), err, diff)
	}
}

func TestAPoolThatIsBeingWrittenIsReadAgain(t *testing.T) {
	s, err := New(driver, slices.Concat(poolOf("whole", 1, 2, 2), poolOf("late", 1, 2), poolOf("stuck", 1)), Objects{})
	testcheck.Must(t, err)
	reads := map[string]int{}
	synctest.Test(t, func(t *testing.T) {
		testcheck.Must(t, s.awaitPools(t.Context(), func(_ context.Context, selector fields.Selector) ([]encodedSlice, error) {
			node, _ := selector.RequiresExactMatch("spec.nodeName")
			written := poolOf(node, 2, 2)
			if reads[node]++; node == "stuck" || reads[node] == 1 {
				written = written[1:]
			}
			now, err := New(driver, written, Objects{})
			return now.encoded[node], err
		}))
	})
	if diff := cmp.Diff(map[string]int{"late": 2, "stuck": poolRounds}, reads); diff != "" || !s.complete("late") {
		t.Error(diff, s.complete("late"))
	}
}
