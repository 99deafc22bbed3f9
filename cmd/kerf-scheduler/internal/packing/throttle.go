package packing

import (
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// freeTime is what an attempt may take without counting as costly.
	freeTime = 50 * time.Millisecond
	// cooldownFactor leaves costly pods, all together, about a fifth of the time while others wait.
	cooldownFactor  = 4
	longestCooldown = 30 * time.Second
	// recently is how long a namespace counts as waiting after one of its pods was queued or
	// tried.
	recently = time.Second
	// probation follows the cooldown of a namespace whose attempt failed. During it, the namespace
	// also waits for a gap after any other's costly attempt.
	probation = 10 * time.Second
	// releaseBatch keeps a namespace's parked pods from filling the queue at once.
	releaseBatch = 8
)

// throttle shares the scheduler's time. After a costly attempt a namespace cools down: while
// other namespaces are waiting, its pods are parked.
type throttle struct {
	now       func() time.Time
	mutex     sync.Mutex
	cooldowns map[string]cooldown
	parked    map[types.UID]parkedPod
	// abandoned counts each namespace's searches that ran out of time and have not stopped yet.
	abandoned map[string]int
	// waiting are the last two namespaces that had a pod queued or tried, the later first.
	waiting [2]namespaceAt
	// lastCostly is who made the last costly attempt, and until when others' budgets are
	// shortened.
	lastCostly namespaceAt
	// gapEnd ends the gap after that attempt, in which namespaces on probation wait.
	gapEnd time.Time
}

type namespaceAt struct {
	namespace string
	at        time.Time
}

type cooldown struct {
	until time.Time
	// failed says that the costly attempt came to nothing.
	failed bool
}

type parkedPod struct {
	pod   *corev1.Pod
	until time.Time
}

func newThrottle(now func() time.Time) *throttle {
	return &throttle{now: now, cooldowns: map[string]cooldown{}, parked: map[types.UID]parkedPod{}, abandoned: map[string]int{}}
}

// charge starts a namespace's cooldown, which is longer the more namespaces are cooling down.
func (t *throttle) charge(namespace string, took time.Duration, failed bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	now := t.now()
	maps.DeleteFunc(t.cooldowns, func(name string, d cooldown) bool { return name == namespace || now.Sub(d.until) > probation })
	cooling := time.Duration(1)
	for other := range t.cooldowns {
		if t.coolsDown(other) {
			cooling++
		}
	}
	t.cooldowns[namespace] = cooldown{now.Add(min(longestCooldown, cooldownFactor*took*cooling)), failed}
	t.lastCostly, t.gapEnd = namespaceAt{namespace, now.Add(recently)}, now.Add(min(took, recently))
}

// noteAbandoned throttles a namespace until done is called.
func (t *throttle) noteAbandoned(namespace string) (done func()) {
	add := func(n int) {
		t.mutex.Lock()
		defer t.mutex.Unlock()
		if t.abandoned[namespace] += n; t.abandoned[namespace] == 0 {
			delete(t.abandoned, namespace)
		}
	}
	add(1)
	return func() { add(-1) }
}

func (t *throttle) coolsDown(namespace string) bool {
	return t.cooldowns[namespace].until.After(t.now())
}

// throttled says whether the namespace must let others go first. A cooldown counts only while
// another namespace is waiting.
func (t *throttle) throttled(namespace string) bool {
	waits := func(m namespaceAt) bool { return m.namespace != namespace && t.now().Sub(m.at) < recently }
	// Without the gap, namespaces whose cooldowns end together would make their costly attempts in
	// a row.
	d := t.cooldowns[namespace]
	inGap := d.failed && t.now().Sub(d.until) < probation && t.gapEnd.After(t.now())
	return t.abandoned[namespace] > 0 || (t.coolsDown(namespace) || inGap) && slices.ContainsFunc(t.waiting[:], waits)
}

func (t *throttle) noteWaiting(namespace string) {
	if t.coolsDown(namespace) {
		return
	}
	if t.waiting[0].namespace != namespace {
		t.waiting[1] = t.waiting[0]
	}
	t.waiting[0] = namespaceAt{namespace, t.now()}
}

// admits says whether a pod may join the queue.
func (t *throttle) admits(pod *corev1.Pod) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	_, parked := t.parked[pod.UID]
	if !parked {
		t.noteWaiting(pod.Namespace)
	}
	return !parked
}

// mustWait says whether a pod at the head of the queue must give up its turn. A
// group that is getting its nodes is not broken off.
func (t *throttle) mustWait(pod *corev1.Pod, inGroup bool) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.parked[pod.UID].until.After(t.now()) || t.throttled(pod.Namespace) && (!inGroup || t.cooldowns[pod.Namespace].failed) {
		return true
	}
	t.noteWaiting(pod.Namespace)
	return false
}

// shortens says whether to shorten a budget, so that the costly attempts of many namespaces,
// or of one group, do not add up.
func (t *throttle) shortens(namespace string, inGroup bool) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.lastCostly.at.After(t.now()) && (inGroup || t.lastCostly.namespace != namespace)
}

// canRun says that the pod is neither parked nor throttled, so it is worth yielding to.
func (t *throttle) canRun(pod *corev1.Pod) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	_, parked := t.parked[pod.UID]
	return !parked && !t.throttled(pod.Namespace)
}

// park never shortens a pause.
func (t *throttle) park(pod *corev1.Pod, pause time.Duration) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if until := t.now().Add(pause); until.After(t.parked[pod.UID].until) {
		t.parked[pod.UID] = parkedPod{pod, until}
	}
}

func (t *throttle) unpark(pod *corev1.Pod) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	delete(t.parked, pod.UID)
}

// release unparks some of the pods that are due, those that have waited longest first.
func (t *throttle) release(exists func(*corev1.Pod) bool) map[string]*corev1.Pod {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	var due []parkedPod
	for _, p := range t.parked {
		if !p.until.After(t.now()) && !t.throttled(p.pod.Namespace) {
			due = append(due, p)
		}
	}
	slices.SortFunc(due, func(a, b parkedPod) int { return a.until.Compare(b.until) })
	released, counts := map[string]*corev1.Pod{}, map[string]int{}
	for _, p := range due {
		if counts[p.pod.Namespace] == releaseBatch {
			continue
		}
		if delete(t.parked, p.pod.UID); exists(p.pod) {
			released[string(p.pod.UID)] = p.pod
			counts[p.pod.Namespace]++
		}
	}
	return released
}
