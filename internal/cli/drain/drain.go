package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kerf-gpu/kerf/internal/fleet/leaving"
	"github.com/kerf-gpu/kerf/internal/fleet/poolstate"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/plural"
)

const (
	poll = 2 * time.Second
	// pluginPatience is how long the plugin has to withdraw the GPUs.
	pluginPatience = time.Minute
	// reopenPatience bounds the clean-up after an interruption.
	reopenPatience = 5 * time.Second
	mostNamed      = 5
)

// ErrInterrupted is in the error of a drain that was stopped after it had cordoned.
var ErrInterrupted = errors.New("interrupted")

// Options are kubectl drain's.
type Options struct {
	DryRun                                      DryRun
	Force, DeleteEmptyDirData, IgnoreDaemonSets bool
	// GraceSeconds is negative for each pod's own.
	GraceSeconds int64
	// Timeout is 0 for none.
	Timeout time.Duration
}

type drain struct {
	*selection
	Options
	// said keeps each line of progress from being repeated.
	said sets.Set[string]
	// waiting describes what still holds the GPUs.
	waiting []string
	// ignored are the claims of DaemonSets' pods, and closed those to be reopened.
	ignored sets.Set[types.UID]
	closed  map[types.UID]*resourceapi.ResourceClaim
	// spent counts a dry run's evictions by disruption budget.
	spent map[string]int32
}

// Drain takes GPUs out, and returns once no claim holds them.
func (n *Node) Drain(ctx context.Context, words []string, options Options) error {
	s, err := n.choose(ctx, words, options.DryRun)
	if err != nil {
		return err
	}
	if err := s.cordon(ctx); err != nil {
		return err
	}
	d := &drain{selection: s, Options: options, said: sets.New[string](), ignored: sets.New[types.UID](), closed: map[types.UID]*resourceapi.ResourceClaim{}}
	if options.DryRun != NoDryRun {
		d.spent = map[string]int32{}
		return d.preview(ctx)
	}
	defer d.reopen(ctx)
	if options.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, options.Timeout)
		defer cancel()
	}
	if err = d.awaitWithdrawal(ctx); err == nil {
		err = d.empty(ctx)
	}
	if err != nil {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = fmt.Errorf("gave up after %s, waiting for %s", options.Timeout, plural.FirstFew(d.waiting, mostNamed))
		} else if ctx.Err() != nil {
			err = ErrInterrupted
		}
		return fmt.Errorf("%w; the GPUs stay cordoned, so run this again, or kerf uncordon %s --gpu %s", err, n.Name, strings.Join(words, ","))
	}
	for _, g := range s.gpus {
		if len(d.ignored) > 0 {
			d.report("%s drained, but for the pods of DaemonSets", g)
		} else {
			d.report("%s drained", g)
		}
	}
	return nil
}

func (d *drain) sayOnce(format string, args ...any) {
	if line := fmt.Sprintf(format, args...); !d.said.Has(line) {
		d.said.Insert(line)
		d.Say(line)
	}
}

func (d *drain) preview(ctx context.Context) error {
	claims, err := d.claims(ctx)
	if err != nil {
		return err
	}
	_, err = d.round(ctx, claims)
	return err
}

// awaitWithdrawal keeps replacements from landing on the GPUs that their pods have just left.
func (d *drain) awaitWithdrawal(ctx context.Context) error {
	d.waiting = []string{"the node's plugin to withdraw the GPUs"}
	selector := fields.Set{resourceapi.ResourceSliceSelectorNodeName: d.Name, resourceapi.ResourceSliceSelectorDriver: d.Driver}.String()
	offered := func(device resourceapi.Device) bool {
		return d.owns(device.Name) && !slices.ContainsFunc(device.Taints, func(t resourceapi.DeviceTaint) bool { return t.Key == gpu.WithdrawnTaint })
	}
	start := time.Now()
	return wait.PollUntilContextCancel(ctx, poll/4, true, func(ctx context.Context) (bool, error) {
		list, err := d.Client.ResourceV1().ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: selector})
		if err != nil {
			return false, err
		}
		var count poolstate.Count
		withdrawn := true
		for _, slice := range list.Items {
			count.Add(slice.Spec.Pool)
			withdrawn = withdrawn && !slices.ContainsFunc(slice.Spec.Devices, offered)
		}
		switch {
		case withdrawn && count.Complete():
			return true, nil
		case time.Since(start) > pluginPatience:
			return false, fmt.Errorf("the plugin of node %s has not withdrawn the GPUs, so nothing was evicted; it may be down or older than this command: run kerf doctor", d.Name)
		}
		return false, nil
	})
}

// empty follows the claims that it knows. Only when they have gone does it list the cluster's
// again, for any that the scheduler allocated before it heard of the drain.
func (d *drain) empty(ctx context.Context) error {
	var claims []*resourceapi.ResourceClaim
	listed := false
	return wait.PollUntilContextCancel(ctx, poll, true, func(ctx context.Context) (done bool, err error) {
		if claims, err = d.refresh(ctx, claims); err != nil {
			return false, err
		}
		again := listed
		if len(claims) == 0 && again {
			if busy, err := d.nodeStillHolds(ctx); busy || err != nil {
				return false, err
			}
		}
		if len(claims) == 0 {
			if claims, err = d.claims(ctx); err != nil {
				return false, err
			}
			listed = true
		}
		claims, err = d.round(ctx, claims)
		return again && len(claims) == 0, err
	})
}

// refresh reads claims again, and drops those that have let go.
func (d *drain) refresh(ctx context.Context, claims []*resourceapi.ResourceClaim) (held []*resourceapi.ResourceClaim, err error) {
	for _, old := range claims {
		claim, err := d.Client.ResourceV1().ResourceClaims(old.Namespace).Get(ctx, old.Name, metav1.GetOptions{})
		switch {
		case ignoreNotFound(err) != nil:
			return nil, err
		case err == nil && d.holds(claim):
			held = append(held, claim)
		default:
			d.Say(fmt.Sprintf("claim %s released", nameOf(old)))
		}
	}
	return held, nil
}

// nodeStillHolds asks the plugin, since the containers of a force-deleted pod outlast its claim.
func (d *drain) nodeStillHolds(ctx context.Context) (bool, error) {
	report, err := d.Report(ctx)
	if err != nil {
		return false, ignoreNotFound(err)
	}
	var held []string
	for _, g := range report.Status.GPUs {
		for _, holder := range g.Holders {
			switch name := holder.Namespace + "/" + holder.Name; {
			case !d.owns(holder.Device) || d.ignored.Has(holder.UID):
			case holder.AdminAccess:
				d.sayOnce("claim %s has admin access, and stays", name)
			default:
				held = append(held, "the node to release claim "+name)
			}
		}
	}
	d.waitFor(held)
	return len(held) > 0, nil
}

func (d *drain) waitFor(things []string) {
	if len(things) > 0 && d.DryRun == NoDryRun {
		d.waiting = things
		d.sayOnce("waiting for %s", plural.FirstFew(things, mostNamed))
	}
}

// round tries once to evict the pods of claims, and returns the claims to wait for.
// It evicts none while any needs a flag that was not given.
func (d *drain) round(ctx context.Context, claims []*resourceapi.ResourceClaim) (awaited []*resourceapi.ResourceClaim, err error) {
	holders, err := d.screen(ctx, claims)
	if err != nil {
		return nil, err
	}
	var waiting []string
	tried := sets.New[types.UID]()
	for _, h := range holders {
		awaited = append(awaited, h.claim)
		if len(h.pods) == 0 {
			waiting = append(waiting, "Kubernetes to deallocate claim "+nameOf(h.claim))
			continue
		}
		// After a conflict, a pod has joined or left, and the next round sees it.
		if err := d.close(ctx, h.claim); apierrors.IsConflict(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		for _, pod := range h.pods {
			if tried.Has(pod.UID) {
				continue
			}
			tried.Insert(pod.UID)
			waiting = append(waiting, "pod "+nameOf(pod))
			if err := d.evict(ctx, pod); err != nil {
				return nil, err
			}
		}
	}
	d.waitFor(waiting)
	return awaited, nil
}

func (d *drain) evict(ctx context.Context, pod *corev1.Pod) error {
	if pod.DeletionTimestamp != nil {
		if time.Since(pod.DeletionTimestamp.Time) > time.Minute {
			d.sayOnce("pod %s is stuck in Terminating; a hung GPU may need a reboot of the node, and kerf explain says more", nameOf(pod))
		}
		return nil
	}
	if d.DryRun == ClientDryRun {
		return d.reportDryEviction(ctx, pod)
	}
	options := &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID)), DryRun: d.dryRunOption()}
	if d.GraceSeconds >= 0 {
		options.GracePeriodSeconds = &d.GraceSeconds
	}
	err := d.Client.CoreV1().Pods(pod.Namespace).EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: options})
	switch {
	case err == nil && d.DryRun == ServerDryRun:
		return d.reportDryEviction(ctx, pod)
	case err == nil:
		d.report("pod %s evicted", nameOf(pod))
	case apierrors.IsTooManyRequests(err):
		d.sayOnce("pod %s must wait: %s", nameOf(pod), refusal(err))
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		// It goes with its namespace.
	case !apierrors.IsNotFound(err) && !apierrors.IsConflict(err):
		return fmt.Errorf("evict pod %s: %w", nameOf(pod), err)
	}
	return nil
}

// refusal prefers the API server's cause, which names the budget.
func refusal(err error) string {
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		return cause.Message
	}
	return strings.TrimSuffix(err.Error(), ".")
}

// close keeps replacements off a claim that outlives its pods.
func (d *drain) close(ctx context.Context, claim *resourceapi.ResourceClaim) error {
	if !leaving.Shared(claim) || d.DryRun != NoDryRun {
		return nil
	}
	patch := leaving.Close(claim, closedCause)
	if patch != nil || leaving.ClosedFor(claim) == closedCause {
		d.closed[claim.UID] = claim
	}
	if patch == nil {
		return nil
	}
	d.sayOnce("claim %s takes no new pod until its present ones have gone", nameOf(claim))
	return d.patch(ctx, claim, patch)
}

// reopen also follows a drain that did not finish, whose evicted pods' replacements would wait.
func (d *drain) reopen(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reopenPatience)
	defer cancel()
	for _, claim := range d.closed {
		if err := d.patch(ctx, claim, leaving.Reopen()); err != nil {
			d.Say(fmt.Sprintf("claim %s may still take no new pod: %v; remove its annotation %s", nameOf(claim), err, leaving.ClosedAnnotation))
		}
	}
}
