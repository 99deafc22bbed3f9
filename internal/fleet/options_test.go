package fleet

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/placement"
)

const nicDriver = "nic.example.com"

// publishNICs gives a node one NIC beside each of the GPUs with these indexes.
func (c *cluster) publishNICs(node string, indexes ...int64) {
	slice := &resourceapi.ResourceSlice{Spec: resourceapi.ResourceSliceSpec{
		Driver: nicDriver, NodeName: &node, Pool: resourceapi.ResourcePool{Name: "nics-" + node, ResourceSliceCount: 1},
	}}
	for _, index := range indexes {
		slice.Spec.Devices = append(slice.Spec.Devices, resourceapi.Device{
			Name: fmt.Sprint("nic-", index), Attributes: attributes{driver + "/index": {IntValue: &index}},
		})
	}
	c.slices = append(c.slices, slice)
}

func (c *cluster) site(node string) Site {
	return Site{Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, Machine: c.fleet.Machine(node), Room: c.nodes(node)[0]}
}

func firstOf(name string, entries ...request) resourceapi.DeviceRequest {
	r := resourceapi.DeviceRequest{Name: name}
	for i, e := range entries {
		r.FirstAvailable = append(r.FirstAvailable, resourceapi.DeviceSubRequest{
			Name: fmt.Sprint("e", i), DeviceClassName: e.DeviceClassName, Selectors: e.Selectors, AllocationMode: e.AllocationMode, Count: e.Count, Capacity: e.Capacity,
		})
	}
	return r
}

func apart(c resourceapi.DeviceClaim) resourceapi.DeviceClaim {
	c.Constraints = []resourceapi.DeviceConstraint{{DistinctAttribute: new(resourceapi.FullyQualifiedName(driver + "/" + parentUUID))}}
	return c
}

func requestsServed(got results) (names []string) {
	for _, result := range got {
		names = append(names, result.Request)
	}
	return names
}

func TestOptionsAgreeWithUpstream(t *testing.T) {
	cards := cardsOf(t, "A30:2,L4:1")
	fitted, refused, later := 0, 0, 0
	for seed := range uint64(*seeds) {
		random := rand.New(rand.NewPCG(seed, 1))
		c := newCluster(t)
		c.publish("a", cards)
		c.publishNICs("a", 1, 2)
		one := func() request {
			count := pick[int64](random, 1, 1, 2)
			return pick(random, want(count, "gpu", ""), profile(count, "1g.6gb"), profile(count, "2g.12gb"), sized(want(1, "shared", ""), "memory", "15Gi"))
		}
		for step := range 60 {
			if len(c.held) > 0 && random.IntN(2) == 0 {
				i := random.IntN(len(c.held))
				c.held = slices.Delete(c.held, i, i+1)
			}
			nic, choosy := want(1, "nic", ""), resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{firstOf("gpu", one(), one(), one())}}
			onOneGPU := matching(parentUUID, choosy)
			onOneGPU.Constraints[0].Requests = []string{"gpu/e1"}
			claims := pick(random,
				[]resourceapi.DeviceClaim{choosy}, []resourceapi.DeviceClaim{onOneGPU},
				[]resourceapi.DeviceClaim{claim(nic), choosy}, []resourceapi.DeviceClaim{claim(one(), nic)},
				[]resourceapi.DeviceClaim{matching("index", claim(one(), nic))},
				[]resourceapi.DeviceClaim{matching("productName", claim(one(), one()))}, []resourceapi.DeviceClaim{apart(claim(one(), one()))},
			)
			state, where := c.update(), fmt.Sprintf("seed %d, step %d", seed, step)
			options, err := c.fleet.Options(claims, classes{})
			must(t, err)
			placed, fits := options.Place(t.Context(), c.site("a"), new(placement.History).Mix())
			byUpstream := c.upstream("a", c.slices, state, claims...)
			if fits != (byUpstream != nil) {
				t.Fatalf("%s: fits is %v, but upstream gives %v", where, fits, byUpstream)
			}
			if !fits {
				refused++
				continue
			}
			fitted, later = fitted+1, later+min(1, placed.Option)
			steered, held := options.Steer(c.site("a"), placed.Picks)
			got := c.upstream("a", steered, held, claims...)
			if !slices.Equal(requestsServed(got), requestsServed(byUpstream)) {
				t.Fatalf("%s: steered, upstream serves %v, and by itself %v", where, requestsServed(got), requestsServed(byUpstream))
			}
			c.held = append(c.held, got)
		}
	}
	if min(fitted, refused, later) < *seeds {
		t.Errorf("%d fitted, %d by a later entry, and %d were refused: too few to show agreement", fitted, later, refused)
	}
}

func TestAFreedNICMakesRoom(t *testing.T) {
	c := newCluster(t)
	c.publish("b", cardsOf(t, "L4:2"))
	c.publishNICs("b", 1)
	c.hold("b", want(1, "nic", ""))
	c.update()
	options, err := c.fleet.Options([]resourceapi.DeviceClaim{matching("index", claim(want(1, "gpu", ""), want(1, "nic", "")))}, classes{})
	must(t, err)
	site, mix := c.site("b"), new(placement.History).Mix()
	if placed, fits := options.Place(t.Context(), site, mix); fits {
		t.Errorf("got %v while the NIC is held", placed)
	}
	site.Freed = c.held[0]
	if placed, fits := options.Place(t.Context(), site, mix); !fits || placed.Picks[0].GPU != 1 {
		t.Errorf("got %v, %v; want the GPU beside the NIC", placed, fits)
	}
}

// Upstream is the judge of what would have served: it is offered each smaller device by name.
func TestNoSmallerFreeDeviceWouldHaveServed(t *testing.T) {
	machines := [][]supply.Offering{
		cardsOf(t, "H100-80GB:2"), cardsOf(t, "A100-40GB:1+mig,L4:1"), cardsOf(t, "A30:2"), cardsOf(t, "H200:1,A100-80GB:1"), cardsOf(t, "L4:2"),
	}
	names, hadChoice := []string{"a", "b", "c"}, 0
	for seed := range uint64(*seeds) {
		random := rand.New(rand.NewPCG(seed, 2))
		c := newCluster(t)
		for _, name := range names {
			c.publish(name, pick(random, machines...))
		}
		var history placement.History
		for step := range 30 {
			if len(c.held) > 0 && random.IntN(2) == 0 {
				i := random.IntN(len(c.held))
				c.held = slices.Delete(c.held, i, i+1)
			}
			expression := randomSelector(random)
			r, state, nodes := c.request(claim(want(1, "any", expression))), c.update(), c.nodes(names...)
			r.Spread = random.IntN(6) == 0
			placed, fits := placement.Place(nodes, r, history.Observe(r, nodes))
			if !fits {
				continue
			}
			node := names[placed.Node]
			given := c.fleet.Machine(node).published[placed.Picks[0].GPU].devices[placed.Picks[0].Device]
			compared := func(sign string) results {
				memory := given.Capacity["memory"].Value
				other := claim(want(1, "any", fmt.Sprintf(`%s && c.memory.compareTo(quantity(%q)) %s 0`, expression, memory.String(), sign)))
				var got results
				for _, name := range names {
					got = append(got, c.upstream(name, c.slices, state, other)...)
				}
				return got
			}
			if smaller := compared("<"); smaller != nil {
				t.Fatalf("seed %d, step %d: %s got %s on %s, though %s on %s is free", seed, step, expression, given.Name, node, smaller[0].Device, smaller[0].Pool)
			}
			hadChoice += min(1, len(compared(">")))
			c.held = append(c.held, results{{Driver: driver, Pool: node, Device: given.Name}})
		}
	}
	if hadChoice < 10**seeds {
		t.Errorf("only %d claims could have had a larger device", hadChoice)
	}
}

// randomSelector matches whole GPUs and partitions.
func randomSelector(random *rand.Rand) string {
	terms := []string{`( a.type == "gpu" || a.type == "mig")`}
	for range random.IntN(3) {
		terms = append(terms, pick(random,
			fmt.Sprintf(`c.memory.compareTo(quantity("%dGi")) >= 0`, 1+random.IntN(60)),
			fmt.Sprintf(`a.index != %d`, random.IntN(2)),
			fmt.Sprintf(`! a.productName.contains(%q)`, pick(random, "A100", "H100", "L4", "A30")),
			fmt.Sprintf(`( a.type == "gpu" || a.placementStart >= %d)`, random.IntN(5)),
			fmt.Sprintf(`( a.type == "gpu" || c.multiprocessors.compareTo(quantity("%d")) > 0)`, random.IntN(60)),
		))
	}
	return strings.Join(terms, " && ")
}
