package assess

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// The device plugin's resources. Each gains sharedSuffix if it is replicated and renamed.
const (
	gpuResource  = "nvidia.com/gpu"
	migPrefix    = "nvidia.com/mig-"
	sharedSuffix = ".shared"
)

// The labels of gpu-feature-discovery, and those of GKE's own device plugin.
const (
	productLabel      = gpuResource + ".product"
	countLabel        = gpuResource + ".count"
	memoryLabel       = gpuResource + ".memory"
	gkeClientsLabel   = "cloud.google.com/gke-max-shared-clients-per-gpu"
	gkePartitionLabel = "cloud.google.com/gke-gpu-partition-size"
)

// mostGPUs on one node. A greater number counts something else, such as replicas that no label tells of.
const mostGPUs = 32

// offer is what the device plugin makes of a node's GPUs.
type offer struct {
	node *corev1.Node
	// product is gpu-feature-discovery's, without its suffixes.
	product string
	// profile is set if nvidia.com/gpu stands for partitions, as under the strategy "single".
	profile string
	// mixed says that partitions have resources of their own.
	mixed bool
}

// unit is what one of a resource is: a GPU, a partition, or one of so many replicas of either.
type unit struct {
	profile  string
	replicas int
}

func isGPU(name corev1.ResourceName) bool {
	return strings.TrimSuffix(string(name), sharedSuffix) == gpuResource || strings.HasPrefix(string(name), migPrefix)
}

// offerOf ignores resources at zero, which the kubelet keeps after the plugin has dropped them.
func offerOf(node *corev1.Node) (o offer, has bool) {
	o.node = node
	o.product, o.profile, _ = strings.Cut(strings.TrimSuffix(node.Labels[productLabel], "-SHARED"), "-MIG-")
	o.profile = cmp.Or(o.profile, node.Labels[gkePartitionLabel])
	for name, amount := range node.Status.Capacity {
		if isGPU(name) && amount.Sign() > 0 {
			has, o.mixed = true, o.mixed || strings.HasPrefix(string(name), migPrefix)
		}
	}
	return o, has
}

// number is 0 for a label that is missing or is no count.
func (o offer) number(label string) int {
	n, err := strconv.ParseUint(o.node.Labels[label], 10, 24)
	if err != nil {
		return 0
	}
	return int(n)
}

// statedGPUs is 0 if no label gives their number. Under "single" it may count partitions.
func (o offer) statedGPUs() int {
	_, ofInstance := instanceOf(o.node)
	return cmp.Or(o.number(countLabel), o.number("karpenter.k8s.aws/instance-gpu-count"), o.number("eks.amazonaws.com/instance-gpu-count"), ofInstance)
}

// mayHideReplicas says that nothing tells the node's GPUs from replicas of fewer. GKE labels those that it shares.
func (o offer) mayHideReplicas() bool {
	return o.statedGPUs() == 0 && o.node.Labels[gkeLabel] == "" && !o.mixed
}

func (o offer) unitOf(name corev1.ResourceName) unit {
	base := strings.TrimSuffix(string(name), sharedSuffix)
	u := unit{profile: o.profile, replicas: max(1, o.number(base+".replicas"), o.number(gkeClientsLabel))}
	count := o.number(base + ".count")
	if profile, is := strings.CutPrefix(base, migPrefix); is {
		u.profile = profile
	} else if o.mixed {
		// The count then includes the GPUs that are cut.
		return u
	} else if u.profile == "" {
		count = o.statedGPUs()
	}
	// The capacity is newer than the labels, and other plugins replicate GPUs without any.
	if capacity := o.node.Status.Capacity[name]; count > 0 && capacity.Value() >= int64(count) && capacity.Value()%int64(count) == 0 {
		u.replicas = int(capacity.Value() / int64(count))
	}
	return u
}

// gpusIn is how many GPUs it takes to give the resources of a list.
func (o offer) gpusIn(list corev1.ResourceList, b *board) (gpus float64) {
	for name, amount := range list {
		if !isGPU(name) {
			continue
		}
		u := o.unitOf(name)
		devices := amount.AsApproximateFloat64() / float64(u.replicas)
		switch profile, known := b.profile(u.profile); {
		case u.profile == "":
			gpus += devices
		case !known:
			gpus += devices / float64(gpu.MostComputeSlices/computeSlicesOf(u.profile))
		case o.mixed:
			gpus += devices * float64(profile.Size) / float64(b.Slices)
		default:
			gpus += devices / float64(profile.MaxInstances)
		}
	}
	return gpus
}

// count returns the node's physical GPUs, and those of them that the plugin finds healthy.
func (o offer) count(b *board) (all, healthy int) {
	roundUp := func(gpus float64) int { return int(math.Ceil(min(gpus, 1<<20) - 1e-6)) }
	offered := o.gpusIn(o.node.Status.Capacity, b)
	all, healthy = roundUp(offered), roundUp(offered)
	// Under "single" the label counts partitions.
	if o.profile == "" {
		all = max(all, o.number(countLabel))
	}
	if o.mixed {
		healthy = all
	}
	return max(1, all), max(0, healthy-roundUp(max(0, offered-o.gpusIn(o.node.Status.Allocatable, b))))
}

// computeSlicesOf reads the first digit of a name such as 3g.47gb.
func computeSlicesOf(profile string) int {
	return min(gpu.MostComputeSlices, max(1, int(profile[0])-'0'))
}
