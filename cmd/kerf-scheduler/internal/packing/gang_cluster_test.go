package packing

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	clienttesting "k8s.io/client-go/testing"

	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

// The tests of gangs run the scheduler's own loop, with its queue and its binding cycles.

const rack = corev1.LabelTopologyZone

// racks has one GPU on each node. The node a0 is in the rack a.
func racks(names string) gpuCounts {
	nodes := gpuCounts{}
	for name := range strings.FieldsSeq(names) {
		nodes[name] = 1
	}
	return nodes
}

// gangOf has members that each want a whole GPU, named NAME-0 and so on.
func gangOf(name string, size int, changes ...func(*testPod)) (members []testPod) {
	for i := range size {
		member := testPod{name: fmt.Sprint(name, "-", i), wants: "whole", annotations: map[string]string{gangs.KueueGroup: name, gangs.KueueCount: fmt.Sprint(size)}}
		for _, change := range changes {
			change(&member)
		}
		members = append(members, member)
	}
	return members
}

func inOneRack(p *testPod) { p.annotations[gangs.RequiredAnnotation] = rack }
func urgent(p *testPod)    { p.priority = 10 }

// runningOn makes members run on the first GPU of some nodes.
func runningOn(members []testPod, nodes ...string) []testPod {
	for i, node := range nodes {
		members[i].holds = node + "/gpu0"
	}
	return members
}

// newRunningCluster gives the fake clientset what the API server does on a binding, and on each write of a claim.
func newRunningCluster(t *testing.T, nodes gpuCounts, pods ...testPod) *cluster {
	c := newCluster(t, nodes, pods...)
	var version atomic.Int64
	version.Store(1)
	c.client.PrependReactor("update", "resourceclaims", func(action clienttesting.Action) (bool, runtime.Object, error) {
		action.(clienttesting.UpdateAction).GetObject().(*resourceapi.ResourceClaim).ResourceVersion = fmt.Sprint(version.Add(1))
		return false, nil, nil
	})
	c.client.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		binding, is := action.(clienttesting.CreateAction).GetObject().(*corev1.Binding)
		if !is {
			return false, nil, nil
		}
		stored, err := c.client.Tracker().Get(action.GetResource(), binding.Namespace, binding.Name)
		if err != nil {
			return true, nil, err
		}
		bind(stored.(*corev1.Pod), binding.Target.Name)
		return true, nil, c.client.Tracker().Update(action.GetResource(), stored, binding.Namespace)
	})
	go func() {
		for {
			select {
			case <-c.events:
			case <-c.ctx.Done():
				return
			}
		}
	}()
	return c
}

func bind(pod *corev1.Pod, node string) {
	pod.Spec.NodeName, pod.Status.NominatedNodeName = node, ""
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}}
}

func (c *cluster) run() *cluster {
	go c.scheduler.Run(c.ctx)
	go c.plugin.releaseParked(c.ctx)
	go wait.UntilWithContext(c.ctx, c.plugin.gangs.keepUp, upkeepInterval)
	c.pass(settling)
	return c
}

// settling is longer than the scheduler's longest back-off.
const settling = 12 * time.Second

// pass lets time go by, and frees the claims of pods that have gone, as kube-controller-manager does.
func (c *cluster) pass(duration time.Duration) {
	for range 4 {
		synctest.Wait()
		claims, err := c.plugin.overlay.ResourceClaims().List()
		must(c.t, err)
		for _, claim := range claims {
			if claim.Status.Allocation != nil && (len(claim.Status.ReservedFor) == 0 || c.plugin.livePod(claim.Namespace, claim.Name, claim.UID) == nil) {
				freed := claim.DeepCopy()
				freed.Status = resourceapi.ResourceClaimStatus{}
				_, err := c.client.ResourceV1().ResourceClaims(claim.Namespace).UpdateStatus(c.ctx, freed, metav1.UpdateOptions{})
				must(c.t, err)
			}
		}
		time.Sleep(duration / 4)
	}
	synctest.Wait()
}

func (c *cluster) add(pods ...testPod) {
	for _, p := range pods {
		must(c.t, c.client.Tracker().Add(p.claim()))
		must(c.t, c.client.Tracker().Add(p.pod()))
	}
	c.pass(settling)
}

func (c *cluster) remove(names ...string) {
	for _, name := range names {
		must(c.t, c.client.CoreV1().Pods(c.pod(name).Namespace).Delete(c.ctx, name, metav1.DeleteOptions{}))
	}
	c.pass(settling)
}

func (c *cluster) allPods() map[string]*corev1.Pod {
	pods, err := c.plugin.podLister.List(labels.Everything())
	must(c.t, err)
	byName := map[string]*corev1.Pod{}
	for _, pod := range pods {
		byName[pod.Name] = pod
	}
	return byName
}

func (c *cluster) pod(name string) *corev1.Pod { return c.allPods()[name] }

// nodesOf has the node of each pod whose name has a prefix, in the order of their names, and "-" for none.
func (c *cluster) nodesOf(prefix string) string {
	var nodes []string
	pods := c.allPods()
	for _, name := range slices.Sorted(maps.Keys(pods)) {
		if !strings.HasPrefix(name, prefix) {
			continue
		}
		claim, err := c.client.ResourceV1().ResourceClaims(pods[name].Namespace).Get(c.ctx, name, metav1.GetOptions{})
		must(c.t, err)
		switch node := pods[name].Spec.NodeName; {
		case node != "":
			nodes = append(nodes, node)
		case claim.Status.Allocation != nil || c.plugin.overlay.ResourceClaims().GetPendingAllocation(claim.UID) != nil:
			nodes = append(nodes, "unbound with a GPU")
		default:
			nodes = append(nodes, "-")
		}
	}
	return strings.Join(nodes, " ")
}

func (c *cluster) expectVerdict(name, want string) {
	c.t.Helper()
	if got := podstate.Condition(c.pod(name), corev1.PodScheduled).Message; !strings.Contains(got, want) {
		c.t.Errorf("pod %s was told %q, want %q", name, got, want)
	}
}
