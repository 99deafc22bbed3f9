package packing

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/dynamic"
	corelisters "k8s.io/client-go/listers/core/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/dynamicresources"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/utils/lru"

	"github.com/kerf-gpu/kerf/cmd/kerf-scheduler/internal/filters"
	"github.com/kerf-gpu/kerf/cmd/kerf-scheduler/internal/review"
	"github.com/kerf-gpu/kerf/cmd/kerf-scheduler/internal/roster"
	"github.com/kerf-gpu/kerf/cmd/kerf-scheduler/internal/slicecache"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// Name is the plugin's name in a scheduler profile.
const Name = "Kerf"

// Args is the plugin's configuration. The time-outs are DynamicResources'.
type Args struct {
	DriverName     string           `json:"driverName"`
	FilterTimeout  *metav1.Duration `json:"filterTimeout,omitempty"`
	BindingTimeout *metav1.Duration `json:"bindingTimeout,omitempty"`
	// TopologyLevels are node labels, the widest first. Without any, they are gangs.DefaultLevels.
	TopologyLevels []string `json:"topologyLevels,omitempty"`
}

// pendingPods is how many pods are remembered from one attempt to the next.
const pendingPods = 1 << 14

// Plugin takes the place of DynamicResources in a profile.
type Plugin struct {
	*slicecache.DynamicResources
	handle    fwk.Handle
	overlay   *overlay
	podLister corelisters.PodLister

	fleet   *fleet.Fleet
	history placement.History
	terms   termsCache
	quotas  *quotas
	charges chargesCache
	// unwritten holds one by its pod's UID. Unreserve runs outside the scheduling cycle.
	unwritten sync.Map
	// records holds a *podRecord by UID.
	records *lru.Cache
	waiters map[types.UID]*waiter

	gangs      *ledger
	levels     []string
	topologies topologyCache
	// filters are the default ones, for a gang's members whose turn it is not.
	filters framework.Framework

	bookings *bookings
	throttle *throttle
	// budget is the current attempt's, and nodeCount is how many nodes that attempt saw.
	budget    *budget
	nodeCount int
}

// podRecord is what one attempt leaves for the next.
type podRecord struct {
	// observed says that the pod's request is in the history already, and disagreed that upstream
	// has refused a placement for it.
	observed, disagreed bool
	// yielded says that the pod gave way to others on its last attempt.
	yielded bool
	// lookedAgain says that it was spared a further preemption on its last attempt.
	lookedAgain bool
	// freedPlacements has, for each node, what the victims chosen there would free.
	freedPlacements map[string]freedPlacement

	// nodeSearch and victimSearch are how far Filter and preemption have got.
	nodeSearch, victimSearch searchProgress
	// timesParked and postponements count the calls of parkAsCostly and postpone.
	timesParked, postponements int
	// shortened says that the last attempt had a shortened budget.
	shortened bool
	// costlyReason is why the pod was last found too costly.
	costlyReason string
}

var (
	_ fwk.QueueSortPlugin          = &Plugin{}
	_ fwk.PermitPlugin             = &Plugin{}
	_ fwk.PreScorePlugin           = &Plugin{}
	_ fwk.PodGroupPostFilterPlugin = &Plugin{}
)

// New is the plugin's factory.
func New(ctx context.Context, raw runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	podGroups, err := dynamic.NewForConfig(handle.KubeConfig())
	if err != nil {
		return nil, err
	}
	p, err := newPlugin(ctx, raw, handle, podGroups)
	if err != nil {
		return nil, err
	}
	if err := p.bookings.watch(ctx, handle.KubeConfig()); err != nil {
		return nil, fmt.Errorf("watch the GPUConsolidation: %w", err)
	}
	if err := p.quotas.watch(ctx, handle.KubeConfig()); err != nil {
		return nil, fmt.Errorf("watch the GPUQuotas: %w", err)
	}
	if err := review.Start(ctx, handle); err != nil {
		return nil, fmt.Errorf("watch the GPUMoveReview: %w", err)
	}
	go p.releaseParked(ctx)
	go wait.UntilWithContext(ctx, p.gangs.keepUp, upkeepInterval)
	return p, nil
}

func newPlugin(ctx context.Context, raw runtime.Object, handle fwk.Handle, podGroups dynamic.Interface) (*Plugin, error) {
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
	dedup := slicecache.NewDeduplicator(args.DriverName)
	if err := handle.SharedInformerFactory().Resource().V1().ResourceSlices().Informer().SetTransform(dedup.Transform); err != nil {
		return nil, fmt.Errorf("set up the cache of ResourceSlices: %w", err)
	}
	overlay := &overlay{SharedDRAManager: handle.SharedDRAManager()}
	upstream, err := dedup.NewDynamicResources(ctx, upstreamArgs, overlayHandle{Handle: handle, overlay: overlay}, features)
	if err != nil {
		return nil, fmt.Errorf("start DynamicResources, which the profile must disable: %w", err)
	}
	gpus := fleet.New(args.DriverName, dynamicresources.AllocatorFeatures(features))
	gpus.Reveal = slicecache.Reveal
	quotas, err := newQuotas(handle.SharedInformerFactory())
	if err != nil {
		return nil, fmt.Errorf("watch the namespaces and disruption budgets: %w", err)
	}
	registerMetrics()
	p := &Plugin{
		DynamicResources: upstream,
		handle:           handle,
		overlay:          overlay,
		fleet:            gpus,
		records:          lru.New(pendingPods),
		podLister:        handle.SharedInformerFactory().Core().V1().Pods().Lister(),
		waiters:          map[types.UID]*waiter{},
		throttle:         newThrottle(time.Now),
		quotas:           quotas,
		bookings:         &bookings{},
	}
	if p.levels = args.TopologyLevels; len(p.levels) == 0 {
		p.levels = gangs.DefaultLevels
	}
	if p.filters, err = filters.New(ctx, "kerf-gang-plan", handle, handle.SnapshotSharedLister()); err != nil {
		return nil, fmt.Errorf("set up the filters for gangs: %w", err)
	}
	members, err := roster.New(ctx, handle, podGroups)
	if p.gangs = newLedger(ctx, handle, members); err == nil {
		err = p.gangs.watchMembers()
	}
	if err != nil {
		return nil, fmt.Errorf("watch the members of gangs: %w", err)
	}
	// The first compilation sets CEL up. Do it now, outside any pod's time budget.
	p.fleet.TellsGPUsApart("true")
	return p, nil
}

// withDefaults turns a built-in plugin's args into the form that its factory takes.
func withDefaults(versioned, internal runtime.Object) error {
	scheme.Scheme.Default(versioned)
	return scheme.Scheme.Convert(versioned, internal, nil)
}

// Name implements fwk.Plugin.
func (*Plugin) Name() string { return Name }

// SignPod opts out of batching, which would send similar pods to different nodes.
func (*Plugin) SignPod(context.Context, *corev1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	return nil, fwk.NewStatus(fwk.Unschedulable, "each pod changes where the next fits best")
}

func (p *Plugin) recordOf(pod *corev1.Pod) *podRecord {
	if record, known := p.records.Get(pod.UID); known {
		return record.(*podRecord)
	}
	record := &podRecord{}
	p.records.Add(pod.UID, record)
	return record
}
