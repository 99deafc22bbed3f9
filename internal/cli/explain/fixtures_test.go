package explain_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/cli/explain/advice"
	"github.com/kerf-gpu/kerf/internal/cli/manifest"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/node/publish/publishtest"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

const driver = "gpu.nvidia.com"

var (
	celCache = cel.NewCache(100, cel.Features{EnableConsumableCapacity: true})
	// Tests write A and C for the driver's attributes and capacities.
	long  = strings.NewReplacer("A.", `device.attributes["gpu.nvidia.com"].`, "C.", `device.capacity["gpu.nvidia.com"].`)
	short = strings.NewReplacer(`device.attributes["gpu.nvidia.com"].`, "A.", `device.capacity["gpu.nvidia.com"].`, "C.")
)

func TestMain(m *testing.M) { simtest.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is what --slices would read.
type site struct {
	t *testing.T
	manifest.Objects
	nodes []string
}

// newSite names its nodes n1, n2 and so on.
func newSite(t *testing.T, boards ...string) *site {
	s := &site{t: t}
	for _, list := range boards {
		s.add(publishtest.Cards(t, list))
	}
	return s
}

func (s *site) add(cards []supply.Offering) {
	s.nodes = append(s.nodes, fmt.Sprint("n", len(s.nodes)+1))
	s.Slices = append(s.Slices, supply.Slices(supply.Pool(cards, true), driver, s.nodes[len(s.nodes)-1])...)
}

// load adds objects to the site.
func (s *site) load(documents ...string) {
	s.t.Helper()
	must(s.t, s.Read("site", strings.NewReader(strings.Join(documents, "\n---\n")), manifest.Written, "default"))
}

func (s *site) cluster() *explain.Cluster {
	s.t.Helper()
	w, err := explain.FromFile(s.t.Context(), &s.Objects, driver)
	must(s.t, err)
	w.Advisor = advice.New(w)
	return w
}

func (s *site) explain(documents ...string) *explain.Report {
	s.t.Helper()
	report, err := s.cluster().Files(s.t.Context(), read(s.t, documents...))
	must(s.t, err)
	return report
}

func read(t *testing.T, documents ...string) *manifest.Objects {
	t.Helper()
	files := &manifest.Objects{}
	must(t, files.Read("test", strings.NewReader(strings.Join(documents, "\n---\n")), manifest.Written, "default"))
	return files
}

// fields are those of a request for a class, with a selector if it is not empty.
func fields(class, selector string, more ...string) string {
	if selector != "" {
		more = append(more, fmt.Sprintf("selectors: [{cel: {expression: %q}}]", long.Replace(selector)))
	}
	return strings.Join(append(more, "deviceClassName: "+strings.Replace(class, "@", ".nvidia.com", 1)), ", ")
}

func exactly(name, fields string) string {
	return fmt.Sprintf("{name: %s, exactly: {%s}}", name, fields)
}

// wanting is the devices of a claim with one request.
func wanting(class, selector string, more ...string) string {
	return "requests: [" + exactly("gpu", fields(class, selector, more...)) + "]"
}

func claim(name, devices string) string {
	return fmt.Sprintf("apiVersion: resource.k8s.io/v1\nkind: ResourceClaim\nmetadata: {name: %s}\nspec: {devices: {%s}}", name, devices)
}

func template(name, devices string) string {
	return fmt.Sprintf("apiVersion: resource.k8s.io/v1\nkind: ResourceClaimTemplate\nmetadata: {name: %s}\nspec: {spec: {devices: {%s}}}", name, devices)
}

// upstream returns what Kubernetes' allocator gives a claim on a node, once some others have left.
func (s *site) upstream(node string, c *resourceapi.ResourceClaim, gone ...string) (*resourceapi.AllocationResult, error) {
	allocated := fleet.NewAllocated()
	for _, held := range s.Claims {
		if !slices.Contains(gone, held.Name) {
			fleet.Allocate(allocated, fleet.Held(held)...)
		}
	}
	allocator, err := structured.NewAllocator(s.t.Context(), fleet.StoredFeatures, *allocated, fleet.ChartClasses(driver), s.Slices, celCache)
	must(s.t, err)
	results, err := allocator.Allocate(s.t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, []*resourceapi.ResourceClaim{c})
	if len(results) == 0 {
		return nil, err
	}
	return &results[0], nil
}

// tryHold allocates a claim for a pod of the same name.
func (s *site) tryHold(node, name, devices string) bool {
	c := read(s.t, claim(name, devices)).Claims[0]
	if c.Status.Allocation, _ = s.upstream(node, c); c.Status.Allocation != nil {
		c.Status.ReservedFor = []resourceapi.ResourceClaimConsumerReference{{Resource: "pods", Name: name}}
		s.Claims = append(s.Claims, c)
	}
	return c.Status.Allocation != nil
}

func (s *site) hold(node, name, devices string) {
	s.t.Helper()
	if !s.tryHold(node, name, devices) {
		s.t.Fatalf("%s does not fit on %s", devices, node)
	}
}

// checkFixes does what each fix says, as its reader would, and asks Kubernetes' allocator.
func (s *site) checkFixes(document string, fixes []explain.Fix) {
	s.t.Helper()
	for _, fix := range fixes {
		c := read(s.t, document).Claims[0]
		for _, change := range slices.Backward(fix.Changes) {
			applyChange(s.t, &c.Spec.Devices, change)
		}
		if allocation, err := s.upstream(fix.Node, c, moved(fix)...); allocation == nil {
			s.t.Errorf("upstream refuses %+v (%v) for\n%s", fix, err, document)
		}
	}
}

func moved(fix explain.Fix) (claims []string) {
	for _, h := range fix.Move {
		claims = append(claims, h.Claim)
	}
	return slices.Compact(claims)
}

func applyChange(t *testing.T, c *resourceapi.DeviceClaim, change explain.Change) {
	t.Helper()
	if change.Field == "constraints" {
		c.Constraints = nil
		must(t, yaml.Unmarshal([]byte(change.Value), &c.Constraints))
		return
	}
	name, sub, _ := strings.Cut(change.Request, "/")
	request := c.Requests[slices.IndexFunc(c.Requests, func(r resourceapi.DeviceRequest) bool { return r.Name == name })]
	edit := func(class *string, selectors *[]resourceapi.DeviceSelector, count *int64, capacity *resourceapi.CapacityRequirements, tolerations *[]resourceapi.DeviceToleration) {
		switch field, index, _ := strings.Cut(change.Field, "["); {
		case field == "deviceClassName":
			*class = change.Value
		case field == "count":
			must(t, yaml.Unmarshal([]byte(change.Value), count))
		case field == "capacity.requests":
			capacity.Requests = nil
			must(t, yaml.Unmarshal([]byte(change.Value), &capacity.Requests))
		case field == "tolerations":
			*tolerations = append(*tolerations, resourceapi.DeviceToleration{})
			must(t, yaml.Unmarshal([]byte(change.Value), &(*tolerations)[index[0]-'0']))
		case change.Value == "":
			*selectors = slices.Delete(*selectors, int(index[0]-'0'), int(index[0]-'0')+1)
		default:
			(*selectors)[index[0]-'0'].CEL.Expression = change.Value
		}
	}
	if r := request.Exactly; r != nil {
		edit(&r.DeviceClassName, &r.Selectors, &r.Count, r.Capacity, &r.Tolerations)
	}
	for i := range request.FirstAvailable {
		if r := &request.FirstAvailable[i]; r.Name == sub {
			edit(&r.DeviceClassName, &r.Selectors, &r.Count, r.Capacity, &r.Tolerations)
		}
	}
}

// brief has a line for each fix: its new values, and who must move.
func brief(fixes []explain.Fix) string {
	var lines []string
	for _, fix := range fixes {
		var parts []string
		for _, change := range fix.Changes {
			if parts = append(parts, short.Replace(change.Value)); change.Value == "" {
				parts[len(parts)-1] = "no " + change.Field
			}
		}
		if len(fix.Move) > 0 {
			parts = append(parts, "move "+strings.Join(moved(fix), " ")+" from "+fix.Node)
		}
		if len(parts) == 0 {
			parts = append(parts, fix.Summary)
		}
		lines = append(lines, strings.Join(parts, "; "))
	}
	return strings.Join(lines, "\n")
}

func briefSteps(steps []explain.Step) string {
	var parts []string
	for _, step := range steps {
		if parts = append(parts, fmt.Sprint(step.Kind, " ", step.Left)); step.Error != "" {
			parts[len(parts)-1] += "!"
		}
	}
	return strings.Join(parts, ", ")
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n%v\nwant:\n%v", what, got, want)
	}
}

func expectIn(t *testing.T, want string, texts ...string) {
	t.Helper()
	if all := strings.Join(texts, "\n"); !strings.Contains(all, want) {
		t.Errorf("no %q in:\n%s", want, all)
	}
}
