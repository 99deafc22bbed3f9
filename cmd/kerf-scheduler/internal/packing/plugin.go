// Package packing is the scheduler plugin that chooses node, GPU and placement
// together. It wraps upstream's DynamicResources plugin, which validates every
// claim, judges what placement cannot, and writes every allocation.
package packing

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	corelisters "k8s.io/client-go/listers/core/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/dynamicresources"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/utils/lru"

	"github.com/kerf-gpu/kerf/cmd/kerf-scheduler/internal/slicecache"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// Name is the plugin's name in a scheduler profile.
const Name = "Kerf"

// Args is the plugin's configuration. The time-outs are DynamicResources'.
type Args struct {
	DriverName     string           `json:"driverName"`
	FilterTimeout  *metav1.Duration `json:"filterTimeout,omitempty"`
	BindingTimeout *metav1.Duration `json:"bindingTimeout,omitempty"`
}

// pendingPods is how many pods are remembered from one attempt to the next.
const pendingPods = 1 << 14

// Plugin takes the place of DynamicResources in a profile.
type Plugin struct {
	*slicecache.DynamicResources
	handle    fwk.Handle
	lens      *lens
	podLister corelisters.PodLister

	fleet   *fleet.Fleet
	history placement.History
	driver  string
	terms   heldTerms
	// pods holds a *podRecord by UID.
	pods    *lru.Cache
	waiters map[types.UID]*waiter

	bookings *bookings
	tenants  *tenants
	// effort is that of the attempt in hand, and nodes how many the cluster had then.
	effort *effort
	nodes  int
}

// podRecord is what one attempt leaves for the next.
type podRecord struct {
	observed, disputed bool
	// yielded says that the pod gave way to others on its last attempt.
	yielded bool
	// vacancies are those of the pod's last preemption, had it been on each node.
	vacancies map[string]vacancy

	// sweep and victimSweep are the searches for room and for victims, as far as they have got.
	sweep, victimSweep    sweep
	strikes, adjournments int
	hurried               bool
	// complaint is why the pod was last found too costly.
	complaint string
}

var (
	_ fwk.QueueSortPlugin          = &Plugin{}
	_ fwk.PreScorePlugin           = &Plugin{}
	_ fwk.PodGroupPostFilterPlugin = &Plugin{}
)

// New is the plugin's factory.
func New(ctx context.Context, raw runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	var args Args
	if err := frameworkruntime.DecodeInto(raw, &args); err != nil {
		return nil, fmt.Errorf("read the plugin's args: %w", err)
	}
	if args.DriverName == "" {
		return nil, errors.New("the plugin's args lack driverName: set it to the chart's, such as gpu.nvidia.com")
	}
	versioned := &configv1.DynamicResourcesArgs{FilterTimeout: args.FilterTimeout, BindingTimeout: args.BindingTimeout}
	upstreamArgs := &config.DynamicResourcesArgs{}
	if err := withDefaults(versioned, upstreamArgs); err != nil {
		return nil, err
	}

	features := feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate)
	if !features.EnableDRAConsumableCapacity {
		return nil, errors.New("the feature gate DRAConsumableCapacity is off: switch it on, as it is by default")
	}
	table := slicecache.NewTable(args.DriverName)
	if err := handle.SharedInformerFactory().Resource().V1().ResourceSlices().Informer().SetTransform(table.Transform); err != nil {
		return nil, fmt.Errorf("set up the cache of ResourceSlices: %w", err)
	}
	lens := &lens{SharedDRAManager: handle.SharedDRAManager()}
	upstream, err := table.NewDynamicResources(ctx, upstreamArgs, lensHandle{Handle: handle, lens: lens}, features)
	if err != nil {
		return nil, fmt.Errorf("start DynamicResources, which the profile must disable: %w", err)
	}
	gpus := fleet.New(args.DriverName, dynamicresources.AllocatorFeatures(features))
	gpus.Reveal = slicecache.Reveal
	registerMetrics()
	p := &Plugin{
		DynamicResources: upstream,
		handle:           handle,
		lens:             lens,
		driver:           args.DriverName,
		fleet:            gpus,
		pods:             lru.New(pendingPods),
		podLister:        handle.SharedInformerFactory().Core().V1().Pods().Lister(),
		waiters:          map[types.UID]*waiter{},
		tenants:          newTenants(time.Now),
		bookings:         &bookings{},
	}
	// The first compilation sets CEL up, for which no pod should pay.
	p.fleet.TellsGPUsApart("true")
	if err := p.bookings.watch(ctx, handle.KubeConfig()); err != nil {
		return nil, fmt.Errorf("watch the GPUConsolidation: %w", err)
	}
	go p.releaseParked(ctx)
	return p, nil
}

// withDefaults turns a built-in plugin's args into the form that its factory takes.
func withDefaults(versioned, internal runtime.Object) error {
	scheme.Scheme.Default(versioned)
	return scheme.Scheme.Convert(versioned, internal, nil)
}

// Name implements fwk.Plugin.
func (*Plugin) Name() string { return Name }

// SignPod declines batching, which would send like pods to different nodes.
func (*Plugin) SignPod(context.Context, *corev1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	return nil, fwk.NewStatus(fwk.Unschedulable, "each pod changes where the next fits best")
}

func (p *Plugin) recordOf(pod *corev1.Pod) *podRecord {
	if record, known := p.pods.Get(pod.UID); known {
		return record.(*podRecord)
	}
	record := &podRecord{}
	p.pods.Add(pod.UID, record)
	return record
}
