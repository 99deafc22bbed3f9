package gpunode

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/chart"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/incluster"
	"github.com/kerf-gpu/kerf/internal/node/wake"
)

const (
	gpuNodes    = "gpunodes"
	gpuPolicies = "gpupolicies"

	requestTimeout = 15 * time.Second
	// recheck is how soon a waiting node notices that the last policy is gone.
	recheck = 10 * time.Second
	// recheckAPI is how soon a node notices that Kerf's CRDs have been installed,
	// or that it is serving in spite of a policy.
	recheckAPI = time.Minute
)

// Syncer keeps a Plan in step with the node's GPUNode, and writes that object's status.
type Syncer struct {
	plan    *Plan
	node    string
	api     rest.Interface
	nodes   corev1client.NodeInterface
	install installation
	changed func()

	status  atomic.Pointer[v1alpha1.GPUNodeStatus]
	waiting atomic.Bool
	wake    wake.Signal

	// watched is the object as the informer last saw it, or nil.
	watched  atomic.Pointer[v1alpha1.GPUNode]
	watching bool
	// watchedNode is the same for the Node.
	watchedNode atomic.Pointer[corev1.Node]

	inUse    *inUseLabel
	clique   *cliqueLabel
	policies policyCheck
}

// NewSyncer takes a function to call when the plan has changed.
func NewSyncer(plan *Plan, config *rest.Config, core corev1client.CoreV1Interface, fullname chart.Fullname, node string, changed func()) (*Syncer, error) {
	install, err := findInstallation(config, fullname)
	if err != nil {
		return nil, err
	}
	api, err := incluster.KerfClient(config)
	s := &Syncer{plan: plan, node: node, api: api, nodes: core.Nodes(), install: install, changed: changed, wake: wake.New()}
	s.inUse = &inUseLabel{core: core, node: node, install: install, need: s.need, wake: wake.New()}
	s.clique = &cliqueLabel{nodes: s.nodes, wake: wake.New()}
	return s, err
}

// Report sets the status to write, and does not wait. The GPUs that it lists
// are those that need a plan.
func (s *Syncer) Report(status v1alpha1.GPUNodeStatus) {
	if old := s.status.Swap(&status); old == nil || !equality.Semantic.DeepEqual(*old, status) {
		s.kick()
	}
}

// Waiting says that the cluster has policies and a controller, and some GPU has no plan yet.
func (s *Syncer) Waiting() bool {
	return s.waiting.Load()
}

func (s *Syncer) kick() {
	s.wake.Send()
	s.inUse.wake.Send()
}

// Run works until ctx ends.
func (s *Syncer) Run(ctx context.Context) {
	var labelling sync.WaitGroup
	go incluster.Follow(ctx, s.inUse.core.RESTClient(), "nodes", s.node, s.seeNode)
	labelling.Go(func() { s.keepLabel(ctx, v1alpha1.InUseLabel, s.inUse.wake, s.inUse.sync) })
	labelling.Go(func() { s.keepLabel(ctx, gangs.CliqueLabel, s.clique.wake, s.clique.sync) })
	s.keepInStep(ctx)
	labelling.Wait()
	if err := s.leave(ctx); err != nil {
		klog.FromContext(ctx).Error(err, "The GPUNode stays; delete it if the plugin does not come back")
	}
}

func (s *Syncer) keepInStep(ctx context.Context) {
	fresh := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: 10, Cap: recheck}
	backoff := fresh
	for {
		var again <-chan time.Time
		switch installed, err := s.sync(ctx); {
		case err != nil:
			if !apierrors.IsConflict(err) && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Cannot keep the GPUNode up to date")
			}
			again = time.After(backoff.Step())
		case !installed:
			again = time.After(recheckAPI)
		case s.Waiting():
			again, backoff = time.After(recheck), fresh
		case s.policies.unplanned:
			again, backoff = time.After(recheckAPI), fresh
		default:
			backoff = fresh
		}
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		case <-again:
		}
	}
}

// sync reports false if the cluster lacks Kerf's CRDs, and so has no policies.
func (s *Syncer) sync(runCtx context.Context) (installed bool, err error) {
	ctx, cancel := context.WithTimeout(runCtx, requestTimeout)
	defer cancel()
	if !s.watching {
		if _, err := s.hasPolicies(ctx); apierrors.IsNotFound(err) {
			return false, s.admitUnplanned(ctx, nil)
		} else if err != nil {
			return false, err
		}
		s.watching = true
		go incluster.Follow(runCtx, s.api, gpuNodes, s.node, s.see)
	}
	object := s.watched.Load()
	if object == nil {
		if object, err = s.getOrCreate(ctx); err != nil {
			return true, err
		}
	}
	if err := s.admitUnplanned(ctx, object.Spec.GPUs); err != nil {
		return true, err
	}
	return true, s.writeStatus(ctx, object)
}

func (s *Syncer) see(node *v1alpha1.GPUNode) {
	if old := s.watched.Swap(node); node != nil && (old == nil || old.Generation != node.Generation || old.UID != node.UID) {
		s.plan.setSpec(node.Spec)
		s.changed()
	}
	s.kick()
}

func (s *Syncer) getOrCreate(ctx context.Context) (*v1alpha1.GPUNode, error) {
	object := &v1alpha1.GPUNode{}
	err := s.api.Get().Resource(gpuNodes).Name(s.node).Do(ctx).Into(object)
	if !apierrors.IsNotFound(err) {
		return object, err
	}
	node, err := s.nodes.Get(ctx, s.node, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	object = &v1alpha1.GPUNode{ObjectMeta: metav1.ObjectMeta{
		Name:            s.node,
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}},
	}}
	return object, s.api.Post().Resource(gpuNodes).Body(object).Do(ctx).Into(object)
}

// writeStatus writes only if the object differs, so a restart writes nothing.
func (s *Syncer) writeStatus(ctx context.Context, object *v1alpha1.GPUNode) error {
	reported := s.status.Load()
	if reported == nil {
		return nil
	}
	status := s.policies.addNotice(*reported)
	conditions := status.Conditions
	status.Conditions = slices.Clone(object.Status.Conditions)
	for _, condition := range conditions {
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	if equality.Semantic.DeepEqual(status, object.Status) {
		return nil
	}
	// The server takes only the status, so the spec need not travel.
	update := &v1alpha1.GPUNode{ObjectMeta: object.ObjectMeta, Status: status}
	update.ManagedFields = nil
	return s.api.Put().Resource(gpuNodes).Name(s.node).SubResource("status").Body(update).Do(ctx).Error()
}
