package usage

import (
	"context"
	"maps"
	"os"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/node/prepare"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

const (
	followInterval = 2 * time.Second
	readsPerRound  = 32
	readTimeout    = 10 * time.Second
	// recheck is how often a claim with several pods is read without a cause. It
	// is also longer than a Prepare, during which a second pod may come unseen.
	recheck = time.Minute
)

// podFollower learns of the pods that join or leave a prepared claim, which the
// kubelet does not mention. It reads a claim only when there is cause to.
type podFollower struct {
	*Tracker
	api     resourceclient.ResourceClaimsGetter
	podsDir string

	present     sets.Set[string]
	lastArrival time.Time
	followed    map[string]followed
}

type followed struct {
	read       time.Time
	unnamedPod string
	outdated   bool
}

// FollowPods keeps the claims' pods current until ctx ends. podsDir is the
// kubelet's directory of pods.
func (t *Tracker) FollowPods(ctx context.Context, api resourceclient.ResourceClaimsGetter, podsDir string) {
	f := &podFollower{Tracker: t, api: api, podsDir: podsDir}
	wait.UntilWithContext(ctx, f.round, followInterval)
}

func (f *podFollower) round(ctx context.Context) {
	outdated := f.findOutdated()
	for _, claim := range outdated[:min(len(outdated), readsPerRound)] {
		if err := f.read(ctx, claim); err != nil {
			klog.FromContext(ctx).V(1).Info("Cannot read which pods share a claim", "claim", claim.String(), "cause", err)
			return
		}
	}
}

func (f *podFollower) findOutdated() (outdated []record.Claim) {
	f.mu.Lock()
	claims := slices.Collect(maps.Values(f.claims))
	f.mu.Unlock()
	now, arrived, left := f.config.Clock.Now(), false, sets.Set[string](nil)
	if slices.ContainsFunc(claims, func(a record.Claim) bool { return !a.OwnedByPod }) {
		arrived, left = f.listPods()
	}
	if arrived {
		f.lastArrival = now
	}
	unnamedPods := f.unnamedPods()
	next := make(map[string]followed, len(claims))
	for _, claim := range claims {
		entry, known := f.followed[claim.UID]
		if !known {
			entry.read = now
		}
		mayHaveGrown := !claim.OwnedByPod && (arrived || !known && now.Sub(f.lastArrival) < recheck)
		mayHaveShrunk := len(claim.Pods) > 1 && now.Sub(entry.read) > recheck || slices.ContainsFunc(claim.Pods, func(p record.Pod) bool { return left.Has(p.UID) })
		unnamedPod := unnamedPods[claim.UID]
		entry.outdated = entry.outdated || mayHaveGrown || mayHaveShrunk || unnamedPod != "" && unnamedPod != entry.unnamedPod
		entry.unnamedPod = unnamedPod
		if next[claim.UID] = entry; entry.outdated {
			outdated = append(outdated, claim)
		}
	}
	f.followed = next
	return outdated
}

func (f *podFollower) listPods() (arrived bool, left sets.Set[string]) {
	entries, err := os.ReadDir(f.podsDir)
	if err != nil {
		return false, nil
	}
	present := make(sets.Set[string], len(entries))
	for _, entry := range entries {
		present.Insert(entry.Name())
	}
	arrived, left = !f.present.IsSuperset(present), f.present.Difference(present)
	f.present = present
	return arrived, left
}

// unnamedPods has, by claim, a pod that uses it without being named.
func (f *podFollower) unnamedPods() map[string]string {
	unnamedPods := map[string]string{}
	for _, a := range f.allAccounts() {
		a.update(func() {
			for i := range a.holdings {
				if h := &a.holdings[i]; h.unnamedPod != "" {
					unnamedPods[h.claimUID] = max(unnamedPods[h.claimUID], h.unnamedPod)
				}
			}
		})
	}
	return unnamedPods
}

func (f *podFollower) read(ctx context.Context, claim record.Claim) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	live, err := f.api.ResourceClaims(claim.Namespace).Get(ctx, claim.Name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if err == nil && string(live.UID) == claim.UID {
		f.setPods(claim.UID, prepare.PodsOf(live))
	}
	f.followed[claim.UID] = followed{read: f.config.Clock.Now(), unnamedPod: f.followed[claim.UID].unnamedPod}
	return nil
}
