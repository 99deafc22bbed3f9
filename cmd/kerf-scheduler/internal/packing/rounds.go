package packing

import (
	"maps"
	"math"
	"sync"

	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/lru"
)

// urgentPerRound is how many of a namespace's pods with deadlines share a round.
const urgentPerRound = 8

// queueRounds serves all profiles, as they share one queue.
var queueRounds = newRounds()

// rounds makes namespaces take turns. The queue of each priority is divided into rounds, and a
// namespace has one pod in each, plus a few with deadlines. So a pod waits for one round, and
// not for another namespace's whole backlog. A pod's round is fixed while it is queued, as the
// queue is a heap.
type rounds struct {
	mutex sync.Mutex
	// current is the round being served, by priority.
	current map[int32]int
	// nextSlot is each lane's first free slot. A round has urgentPerRound slots: a pod with a
	// deadline takes one, and any other takes them all.
	nextSlot map[lane]int
	// byPod holds each queued pod's round, an int, by UID.
	byPod *lru.Cache
}

// lane is the pods that compete for the same slots.
type lane struct {
	namespace string
	priority  int32
	urgent    bool
}

func newRounds() *rounds {
	const mostQueued = 1 << 17
	return &rounds{current: map[int32]int{}, nextSlot: map[lane]int{}, byPod: lru.New(mostQueued)}
}

func (r *rounds) assign(pod *corev1.Pod) {
	l, slots := lane{pod.Namespace, corev1helpers.PodPriority(pod), !urgencyOf(pod).Equal(noDeadline)}, urgentPerRound
	if l.urgent {
		slots = 1
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	slot := max(r.nextSlot[l], r.current[l.priority]*urgentPerRound)
	r.nextSlot[l] = slot + slots
	r.byPod.Add(pod.UID, slot/urgentPerRound)
}

// serve notes that the queue has got as far as this pod.
func (r *rounds) serve(pod *corev1.Pod) {
	round, priority := r.roundOf(pod), corev1helpers.PodPriority(pod)
	r.byPod.Remove(pod.UID)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if round != math.MaxInt && round > r.current[priority] {
		r.current[priority] = round
		maps.DeleteFunc(r.nextSlot, func(l lane, slot int) bool { return l.priority == priority && slot <= round*urgentPerRound })
	}
}

func (r *rounds) roundOf(pod *corev1.Pod) int {
	if round, known := r.byPod.Get(pod.UID); known {
		return round.(int)
	}
	return math.MaxInt
}
