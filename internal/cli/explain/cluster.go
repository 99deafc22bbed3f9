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

	"github.com/kerf-gpu/kerf/internal/cli/explain/celexpr"
	"github.com/kerf-gpu/kerf/internal/cli/manifest"
	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// Cluster is the nodes, devices and claims against which questions are answered.
type Cluster struct {
	// Warnings say what limits the answers.
	Warnings []string
	// Advisor may be nil, and then the answers have no advice.
	Advisor Advisor

	*snapshot.Snapshot
	// client is nil for a cluster that a file describes.
	client kubernetes.Interface
	fleet  *fleet.Fleet
	// AllNodes are in the order of their names.
	AllNodes []*Node
	// gpus are in the order of their nodes.
	gpus []nodeGPU
	// NodesKnown says that the nodes' labels and taints are known.
	NodesKnown bool
	// nodelessSlices are the slices that belong to no one node.
	nodelessSlices []*resourceapi.ResourceSlice

	// extended has the class that serves each resource.
	extended fleet.ExtendedClasses
	// pods are read when first needed, as are a namespace's events.
	pods   *podRequests
	events map[string]*eventLog
	// gpuQuotas, sizing and namespaces are too. A namespace that could not be read is nil.
	gpuQuotas  *gpuQuotas
	sizing     *sizing.Cluster
	namespaces map[string]*corev1.Namespace
	// writtenNamespaces are those of the files to explain.
	writtenNamespaces []*corev1.Namespace
	gangs             gangFacts

	programs        map[string]*program
	perGPUSelectors map[string]*perGPUSelector
	celCache        *cel.Cache
	// KeyTypes has the type of each attribute and capacity that some device has.
	KeyTypes map[celexpr.Key]celexpr.ValueType
}

// Node is a node of the cluster, or one that only ResourceSlices name.
type Node struct {
	*corev1.Node
	index   int
	machine *fleet.Machine
	// registered says that there is a Node object, and not only slices.
	registered bool
	// irregular says that the driver's slices are not laid out as Kerf's are, so only Kubernetes' allocator can judge the node.
	irregular bool
}

type nodeGPU struct {
	placement.GPUState
	node  *Node
	index int
	// samples are the devices of the first GPU of the same board.
	samples []resourceapi.Device
}

func (g nodeGPU) device(index int) resourceapi.Device { return g.node.machine.Device(g.index, index) }

// FromCluster reads a cluster. It does without the nodes if they are forbidden.
func FromCluster(ctx context.Context, client kubernetes.Interface, driver string) (*Cluster, error) {
	var (
		cl    = &Cluster{client: client, NodesKnown: true, gangs: newGangFacts(), namespaces: map[string]*corev1.Namespace{}}
		nodes []*corev1.Node
	)
	group, listing := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		cl.Snapshot, err = snapshot.Read(listing, client, driver)
		return err
	})
	group.Go(func() error {
		err := snapshot.Each(listing, client.CoreV1().Nodes().List, metav1.ListOptions{}, func(n *corev1.Node) { nodes = append(nodes, n) })
		if apierrors.IsForbidden(err) {
			cl.NodesKnown, err = false, nil
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return cl, cl.read(ctx, nodes)
}

// FromFile takes the chart's classes if the file has none.
func FromFile(ctx context.Context, file *manifest.Objects, driver string) (*Cluster, error) {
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
	cl, nodes := &Cluster{Snapshot: s, NodesKnown: len(file.Nodes) > 0, gangs: newGangFacts()}, slices.Clone(file.Nodes)
	maps.Copy(cl.gangs.written, file.PodGroups)
	cl.gpuQuotas, cl.namespaces = newGPUQuotas(file.GPUQuotas), map[string]*corev1.Namespace{}
	for _, namespace := range file.Namespaces {
		cl.namespaces[namespace.Name] = namespace
	}
	for _, slice := range file.Slices {
		if name := slice.Spec.NodeName; name != nil && !cl.NodesKnown {
			nodes = append(nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: *name}})
		}
	}
	return cl, cl.read(ctx, nodes)
}

// read decodes the slices, once.
func (cl *Cluster) read(ctx context.Context, registered []*corev1.Node) (err error) {
	cl.fleet, cl.programs, cl.celCache = fleet.New(cl.Driver, fleet.StoredFeatures), map[string]*program{}, cel.NewCache(256, celFeatures)
	cl.perGPUSelectors, cl.events = map[string]*perGPUSelector{}, map[string]*eventLog{}
	cl.extended = cl.Classes.Extended()
	cl.fleet.SetAllocated(cl.Allocated)
	if cl.nodelessSlices, err = cl.Slices(""); err != nil {
		return err
	}
	nodes := map[string]*Node{}
	for _, n := range registered {
		nodes[n.Name] = &Node{Node: n, registered: true}
	}
	incomplete := 0
	err = cl.EachNode(ctx, func(name string, onNode []*resourceapi.ResourceSlice) {
		if nodes[name] == nil {
			nodes[name] = &Node{Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}}
		}
		cl.fleet.SetPool(name, onNode)
		machine := cl.fleet.Machine(name)
		stray := func(s *resourceapi.ResourceSlice) bool { return s.Spec.Driver == cl.Driver && s.Spec.Pool.Name != name }
		listed := func(s *resourceapi.ResourceSlice) bool { return s.Spec.Driver == cl.Driver && len(s.Spec.Devices) > 0 }
		nodes[name].irregular = machine.Unreadable != "" || slices.ContainsFunc(onNode, stray)
		if !nodes[name].irregular && len(machine.GPUs()) == 0 && slices.ContainsFunc(onNode, listed) {
			incomplete++
		}
	})
	if err != nil {
		return err
	}
	nodeless := slices.ContainsFunc(cl.nodelessSlices, func(s *resourceapi.ResourceSlice) bool { return s.Spec.Driver == cl.Driver })
	irregular, samples := 0, map[*placement.Board][]resourceapi.Device{}
	for i, name := range slices.Sorted(maps.Keys(nodes)) {
		n := nodes[name]
		if n.index, n.machine, n.irregular = i, cl.fleet.Machine(name), n.irregular || nodeless; n.irregular {
			irregular++
		}
		cl.AllNodes = append(cl.AllNodes, n)
		for index, g := range n.machine.GPUs() {
			if samples[g.Board] == nil {
				for device := range n.machine.DeviceNames(index) {
					samples[g.Board] = append(samples[g.Board], n.machine.Device(index, device))
				}
			}
			cl.gpus = append(cl.gpus, nodeGPU{GPUState: g, node: n, index: index, samples: samples[g.Board]})
		}
	}
	cl.KeyTypes = cl.KeysOf(cl.AllDevices())
	if incomplete > 0 {
		cl.Warnings = append(cl.Warnings, fmt.Sprintf("some slices are missing on %s, so no device there can be allocated", plural.Count(incomplete, "node")))
	}
	if irregular > 0 {
		cl.Warnings = append(cl.Warnings, fmt.Sprintf("the counts miss devices on %s, whose slices are not laid out as Kerf's are", plural.Count(irregular, "node")))
	}
	return nil
}
