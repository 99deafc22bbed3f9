package explain

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/dynamic-resource-allocation/cel"

	"github.com/kerf-gpu/kerf/internal/cli/manifest"
	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// World is the nodes, devices and claims against which questions are answered.
type World struct {
	// Warnings say what limits the answers.
	Warnings []string

	*snapshot.Snapshot
	// client is nil for a world that a file describes.
	client kubernetes.Interface
	fleet  *fleet.Fleet
	// nodes are in the order of their names, and cards in that of their nodes.
	nodes []*node
	cards []card
	// labelled says that the nodes' labels and taints are known.
	labelled bool
	// unbound are the slices that belong to no one node.
	unbound []*resourceapi.ResourceSlice

	// extended has the class that serves each resource.
	extended map[corev1.ResourceName]*resourceapi.DeviceClass
	// pods are read when first needed, as are a namespace's events.
	pods   *tenancy
	events map[string]*eventLog

	programs   map[string]*program
	narrowed   map[string]*narrowed
	celCache   *cel.Cache
	vocabulary map[key]valueType
}

type node struct {
	*corev1.Node
	index   int
	machine *fleet.Machine
	// registered says that there is a Node object, and not only slices.
	registered bool
	// irregular devices of the driver's are for upstream's allocator to judge.
	irregular bool
}

type card struct {
	placement.GPUState
	node  *node
	index int
	// samples are the devices of the first GPU of the same board.
	samples []resourceapi.Device
}

func (c card) device(index int) resourceapi.Device { return c.node.machine.Device(c.index, index) }

// FromCluster reads a cluster. It does without the nodes if they are forbidden.
func FromCluster(ctx context.Context, client kubernetes.Interface, driver string) (*World, error) {
	var (
		w     = &World{client: client, labelled: true}
		nodes []*corev1.Node
	)
	group, listing := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		w.Snapshot, err = snapshot.Read(listing, client, driver)
		return err
	})
	group.Go(func() error {
		err := snapshot.Each(listing, client.CoreV1().Nodes().List, metav1.ListOptions{}, func(n *corev1.Node) { nodes = append(nodes, n) })
		if apierrors.IsForbidden(err) {
			w.labelled, err = false, nil
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return w, w.read(ctx, nodes)
}

// FromFile takes the chart's classes if the file has none.
func FromFile(ctx context.Context, file *manifest.Objects, driver string) (*World, error) {
	if len(file.Slices) == 0 {
		return nil, errors.New("there is no ResourceSlice in the file; make it with kubectl get resourceslices -o yaml, or kerf-plugin discover")
	}
	objects := snapshot.Objects{Claims: file.Claims, Classes: fleet.Classes{}, Rules: file.Rules}
	for _, class := range file.Classes {
		objects.Classes[class.Name] = class
	}
	if len(file.Classes) == 0 {
		objects.Classes = fleet.ChartClasses(driver)
	}
	s, err := snapshot.New(driver, file.Slices, objects)
	if err != nil {
		return nil, err
	}
	w, nodes := &World{Snapshot: s, labelled: len(file.Nodes) > 0}, slices.Clone(file.Nodes)
	for _, slice := range file.Slices {
		if name := slice.Spec.NodeName; name != nil && !w.labelled {
			nodes = append(nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: *name}})
		}
	}
	return w, w.read(ctx, nodes)
}

// read decodes the slices, once.
func (w *World) read(ctx context.Context, registered []*corev1.Node) (err error) {
	w.fleet, w.programs, w.celCache = fleet.New(w.Driver, fleet.StoredFeatures), map[string]*program{}, cel.NewCache(256, celFeatures)
	w.narrowed, w.events = map[string]*narrowed{}, map[string]*eventLog{}
	w.extended = w.Classes.Extended()
	w.fleet.SetAllocated(w.Allocated)
	if w.unbound, err = w.Slices(""); err != nil {
		return err
	}
	nodes := map[string]*node{}
	for _, n := range registered {
		nodes[n.Name] = &node{Node: n, registered: true}
	}
	incomplete := 0
	err = w.EachNode(ctx, func(name string, onNode []*resourceapi.ResourceSlice) error {
		if nodes[name] == nil {
			nodes[name] = &node{Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}}
		}
		w.fleet.SetPool(name, onNode)
		machine := w.fleet.Machine(name)
		stray := func(s *resourceapi.ResourceSlice) bool { return s.Spec.Driver == w.Driver && s.Spec.Pool.Name != name }
		listed := func(s *resourceapi.ResourceSlice) bool { return s.Spec.Driver == w.Driver && len(s.Spec.Devices) > 0 }
		nodes[name].irregular = machine.Unreadable != "" || slices.ContainsFunc(onNode, stray)
		if !nodes[name].irregular && len(machine.GPUs()) == 0 && slices.ContainsFunc(onNode, listed) {
			incomplete++
		}
		return nil
	})
	if err != nil {
		return err
	}
	adrift := slices.ContainsFunc(w.unbound, func(s *resourceapi.ResourceSlice) bool { return s.Spec.Driver == w.Driver })
	irregular, samples := 0, map[*placement.Board][]resourceapi.Device{}
	for i, name := range slices.Sorted(maps.Keys(nodes)) {
		n := nodes[name]
		if n.index, n.machine, n.irregular = i, w.fleet.Machine(name), n.irregular || adrift; n.irregular {
			irregular++
		}
		w.nodes = append(w.nodes, n)
		for index, g := range n.machine.GPUs() {
			if samples[g.Board] == nil {
				for device := range n.machine.DeviceNames(index) {
					samples[g.Board] = append(samples[g.Board], n.machine.Device(index, device))
				}
			}
			w.cards = append(w.cards, card{GPUState: g, node: n, index: index, samples: samples[g.Board]})
		}
	}
	w.vocabulary = w.keysOf(w.everythingOn(w.nodes))
	if incomplete > 0 {
		w.Warnings = append(w.Warnings, fmt.Sprintf("some slices are missing on %s, so no device there can be allocated", plural.Count(incomplete, "node")))
	}
	if irregular > 0 {
		w.Warnings = append(w.Warnings, fmt.Sprintf("the counts miss devices on %s, whose slices are not laid out as Kerf's are", plural.Count(irregular, "node")))
	}
	return nil
}
