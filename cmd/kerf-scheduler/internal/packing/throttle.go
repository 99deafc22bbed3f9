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
	// freeTime is what an attempt may take without its namespace having to rest.
	freeTime = 50 * time.Millisecond
	// restFactor leaves costly pods, all together, about a fifth of the time while others wait.
	restFactor  = 4
	longestRest = 30 * time.Second
	// presence is how long a namespace counts as waiting after it has been heard of.
	presence = time.Second
	// probation is how long after its rest a namespace whose attempt failed also waits out others'.
	probation = 10 * time.Second
	// releaseBatch keeps a namespace's parked pods from filling the queue at once.
	releaseBatch = 8
)

// tenants says which namespaces and pods must let others go first.
type tenants struct {
	now    func() time.Time
	mutex  sync.Mutex
	debts  map[string]debt
	parked map[types.UID]parkedPod
	// lingering counts each namespace's searches that were left behind.
	lingering map[string]int
	// heard are the last two namespaces to want a turn, the later first.
	heard [2]moment
	// costly is who made the last costly attempt, and until when others are hurried for it.
	costly moment
	// calm ends the gap after that attempt, in which namespaces on probation rest.
	calm time.Time
}

type moment struct {
	namespace string
	at        time.Time
}

type debt struct {
	until time.Time
	// failed says that the costly attempt came to nothing.
	failed bool
}

type parkedPod struct {
	pod   *corev1.Pod
	until time.Time
}

func newTenants(now func() time.Time) *tenants {
	return &tenants{now: now, debts: map[string]debt{}, parked: map[types.UID]parkedPod{}, lingering: map[string]int{}}
}

// charge has a namespace rest after a costly attempt, the longer the more others do.
func (t *tenants) charge(namespace string, took time.Duration, failed bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	now := t.now()
	maps.DeleteFunc(t.debts, func(name string, d debt) bool { return name == namespace || now.Sub(d.until) > probation })
	resting := time.Duration(1)
	for other := range t.debts {
		if t.owes(other) {
			resting++
		}
	}
	t.debts[namespace] = debt{now.Add(min(longestRest, restFactor*took*resting)), failed}
	t.costly, t.calm = moment{namespace, now.Add(presence)}, now.Add(min(took, presence))
}

// linger has a namespace rest until the result is called.
func (t *tenants) linger(namespace string) (done func()) {
	add := func(n int) {
		t.mutex.Lock()
		defer t.mutex.Unlock()
		if t.lingering[namespace] += n; t.lingering[namespace] == 0 {
			delete(t.lingering, namespace)
		}
	}
	add(1)
	return func() { add(-1) }
}

func (t *tenants) owes(namespace string) bool { return t.debts[namespace].until.After(t.now()) }

// rests is false for a namespace that has the scheduler to itself.
func (t *tenants) rests(namespace string) bool {
	waits := func(m moment) bool { return m.namespace != namespace && t.now().Sub(m.at) < presence }
	// Else the namespaces whose rests end together would have their costly attempts in a row.
	d := t.debts[namespace]
	waitsOut := d.failed && t.now().Sub(d.until) < probation && t.calm.After(t.now())
	return t.lingering[namespace] > 0 || (t.owes(namespace) || waitsOut) && slices.ContainsFunc(t.heard[:], waits)
}

func (t *tenants) hear(namespace string) {
	if t.owes(namespace) {
		return
	}
	if t.heard[0].namespace != namespace {
		t.heard[1] = t.heard[0]
	}
	t.heard[0] = moment{namespace, t.now()}
}

// admits says whether a pod may join the queue.
func (t *tenants) admits(pod *corev1.Pod) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	_, parked := t.parked[pod.UID]
	if !parked {
		t.hear(pod.Namespace)
	}
	return !parked
}

// mustWait says whether a pod at the head of the queue must give up its turn. A
// group that is getting its nodes is not broken off.
func (t *tenants) mustWait(pod *corev1.Pod, inGroup bool) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.parked[pod.UID].until.After(t.now()) || t.rests(pod.Namespace) && (!inGroup || t.debts[pod.Namespace].failed) {
		return true
	}
	t.hear(pod.Namespace)
	return false
}

// hurries keeps the costly attempts of many namespaces, or of one group, from adding up.
func (t *tenants) hurries(namespace string, inGroup bool) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.costly.at.After(t.now()) && (inGroup || t.costly.namespace != namespace)
}

// deserves says whether another pod should step back for this one.
func (t *tenants) deserves(pod *corev1.Pod) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	_, parked := t.parked[pod.UID]
	return !parked && !t.rests(pod.Namespace)
}

// park never shortens a pause.
func (t *tenants) park(pod *corev1.Pod, pause time.Duration) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if until := t.now().Add(pause); until.After(t.parked[pod.UID].until) {
		t.parked[pod.UID] = parkedPod{pod, until}
	}
}

func (t *tenants) unpark(pod *corev1.Pod) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	delete(t.parked, pod.UID)
}

// release unparks some of the pods that are due, those that have waited longest first.
func (t *tenants) release(exists func(*corev1.Pod) bool) map[string]*corev1.Pod {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	var due []parkedPod
	for _, p := range t.parked {
		if !p.until.After(t.now()) && !t.rests(p.pod.Namespace) {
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
