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

// queueTurns serves all profiles, as they share one queue.
var queueTurns = newTurns()

// turns divides the queue of each priority into rounds, in each of which a
// namespace has one pod, and a few with deadlines. A namespace's next pod thus
// waits for a round and not for another's whole backlog. A pod's round is fixed
// while it is queued, as the queue is a heap.
type turns struct {
	mutex sync.Mutex
	// current is the round being served, by priority.
	current map[int32]int
	// next is each lane's first free place, of which a round has urgentPerRound.
	next map[lane]int
	// rounds holds an int by UID.
	rounds *lru.Cache
}

type lane struct {
	namespace string
	priority  int32
	urgent    bool
}

func newTurns() *turns {
	const mostQueued = 1 << 17
	return &turns{current: map[int32]int{}, next: map[lane]int{}, rounds: lru.New(mostQueued)}
}

func (t *turns) assign(pod *corev1.Pod) {
	l, places := lane{pod.Namespace, corev1helpers.PodPriority(pod), !rankOf(pod).Equal(whenever)}, urgentPerRound
	if l.urgent {
		places = 1
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	place := max(t.next[l], t.current[l.priority]*urgentPerRound)
	t.next[l] = place + places
	t.rounds.Add(pod.UID, place/urgentPerRound)
}

// serve notes that the queue has got as far as this pod.
func (t *turns) serve(pod *corev1.Pod) {
	round, priority := t.roundOf(pod), corev1helpers.PodPriority(pod)
	t.rounds.Remove(pod.UID)
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if round != math.MaxInt && round > t.current[priority] {
		t.current[priority] = round
		maps.DeleteFunc(t.next, func(l lane, place int) bool { return l.priority == priority && place <= round*urgentPerRound })
	}
}

func (t *turns) roundOf(pod *corev1.Pod) int {
	if round, known := t.rounds.Get(pod.UID); known {
		return round.(int)
	}
	return math.MaxInt
}
