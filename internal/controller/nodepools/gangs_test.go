package nodepools

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

const zone = corev1.LabelTopologyZone

// job is a gang whose members each want a whole GPU.
type job struct {
	name     string
	min      int
	required string
}

// addMembers adds refused members, or placed ones if the spec names a node.
func (w *world) addMembers(j job, count int, spec string) {
	w.Helper()
	status := `conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]`
	if strings.Contains(spec, "nodeName") {
		status = ""
	}
	for range count {
		w.create(&corev1.Pod{}, `{metadata: {namespace: team, name: %s-%d, annotations: {%s: %[1]s, %[4]s: "%d", %s: %q}},
		  spec: {containers: [{name: main, resources: {requests: {%s}}}], %s}, status: {%s}}`,
			j.name, w.created, gangs.KueueGroup, gangs.KueueCount, j.min, gangs.RequiredAnnotation, j.required, whole, spec, status)
	}
}

// answer brings a node with an L4 for the oldest stand-in that has none.
func (w *world) answer(name string, more labels.Set) {
	standIns := w.standIns()
	w.register(name, standIns[slices.IndexFunc(standIns, func(p corev1.Pod) bool { return p.Spec.NodeName == "" })], more, "")
	w.publish(name, "L4")
}

// addEmpty adds a node of the pool small that was not asked for.
func (w *world) addEmpty(name string, more labels.Set) {
	w.register(name, corev1.Pod{}, labels.Merge(more, labels.Set{"pool": "small"}), "")
	w.publish(name, "L4")
}

func (w *world) expectGuards(want ...string) {
	w.Helper()
	var got []string
	for _, standIn := range w.standIns() {
		if standIn.Spec.NodeName != "" {
			got = append(got, standIn.Spec.NodeName)
		}
	}
	if !slices.Equal(got, want) {
		w.Errorf("stand-ins are on %v, want %v", got, want)
	}
}

func TestWhichGangsGetNodes(t *testing.T) {
	const inA, inB = ", zones: [a]", ", zones: [b]"
	for name, test := range map[string]struct {
		small, dear     string
		members, min    int
		required, quota string
		want, event     string
	}{
		"all":                     {members: 3, min: 3, want: "small small small"},
		"one pool before price":   {small: ", maxNodes: 2", members: 3, min: 3, want: "dear dear dear"},
		"one zone before price":   {small: ", maxNodes: 2, zones: [a, b]", dear: ", maxNodes: 2" + inB, members: 3, min: 3, want: "small@b small@b dear@b"},
		"two zones if need be":    {small: ", maxNodes: 1" + inA, dear: ", maxNodes: 1" + inB, members: 2, min: 2, want: "small dear"},
		"none for maxNodes":       {small: ", maxNodes: 1", dear: ", maxNodes: 1", members: 3, min: 3, event: "cannot add all the nodes that it lacks"},
		"none for a quota":        {members: 3, min: 3, quota: "2", event: "GPUQuota team over its limit"},
		"a member is missing":     {members: 2, min: 3, event: "for gang team/train, as it needs 3 members"},
		"extras up to a quota":    {members: 5, min: 2, quota: "3", want: "small small small"},
		"extras in the same zone": {small: ", maxNodes: 3" + inA, dear: inB, members: 5, min: 2, required: zone, want: "small@a small@a small@a"},
		"no extras alone":         {small: ", maxNodes: 1", dear: ", maxNodes: 1", members: 5, min: 3},
		"a zone":                  {small: ", zones: [a, b]", members: 2, min: 2, required: zone, want: "small@a small@a"},
		"a pool of one zone":      {dear: ", labels: {" + zone + ": a}", members: 2, min: 2, required: zone, want: "dear dear"},
		"no zone holds it":        {small: ", maxNodes: 1" + inA, dear: ", maxNodes: 1" + inB, members: 2, min: 2, required: zone, event: "that it lacks in one " + zone},
		"no zone is known":        {members: 2, min: 2, required: zone, event: "no pool's zones are known"},
		"a rack":                  {small: inA, dear: ", labels: {rack: any}" + inB, members: 2, min: 2, required: "rack", want: "dear@b dear@b"},
		"a rack in no known zone": {small: ", labels: {rack: any}", members: 2, min: 2, required: "rack", event: "no pool's zones are known"},
		"no rack is known":        {small: inA, members: 2, min: 2, required: "rack", event: "no pool's nodes are known to have that label"},
		"a region has zones": {
			small: ", maxNodes: 1, labels: {topology.kubernetes.io/region: r}" + inA, dear: ", maxNodes: 1, labels: {topology.kubernetes.io/region: r}" + inB,
			members: 2, min: 2, required: corev1.LabelTopologyRegion, want: "small dear",
		},
		"no node holds it": {members: 2, min: 2, required: corev1.LabelHostname, event: "it requires one node"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.addPool("small", l4+", price: 1"+test.small)
			w.addPool("dear", l4+", price: 2"+test.dear)
			if test.quota != "" {
				w.create(&corev1.Namespace{}, `{metadata: {name: team}}`)
				w.create(&v1alpha1.GPUQuota{}, `{metadata: {name: team}, spec: {namespaceSelector: {}, limit: %s}}`, test.quota)
			}
			w.addMembers(job{"train", test.min, test.required}, test.members, "")
			w.expect(0, test.want)
			w.expectEvent(test.event)
			w.restart()
			w.expect(time.Minute, test.want)
		})
	}
}

func TestAGangOfOneNodeGetsALargeOne(t *testing.T) {
	w := newWorld(t)
	w.addPool("small", l4+", price: 1")
	w.addPool("large", "gpus: {model: L4, count: 4}, price: 9")
	w.addMembers(job{"train", 2, corev1.LabelHostname}, 2, "")
	w.expect(0, "large")
}

func TestAGangThatGetsNothingTakesNothingFromOthers(t *testing.T) {
	w := newWorld(t)
	w.addPool("small", l4+", maxNodes: 3")
	w.create(&corev1.Namespace{}, `{metadata: {name: team}}`)
	w.create(&v1alpha1.GPUQuota{}, `{metadata: {name: team}, spec: {namespaceSelector: {}, limit: 4}}`)
	w.addMembers(job{"huge", 4, ""}, 4, "")
	w.addMembers(job{"first", 2, ""}, 2, "")
	w.addMembers(job{"second", 2, ""}, 2, "")
	w.expect(0, "small small")
	w.addPods(1, whole, "")
	w.expect(0, "small small small")
	// Pods of a higher priority leave the gang too little.
	w.addPods(2, whole, "priority: 1")
	w.events()
	w.expect(0, "small small small")
	w.expectEvent("No node is requested for gang team/first")
}

func TestAGangWithoutItsPodGroupGetsNoNode(t *testing.T) {
	w := newWorld(t)
	w.addPool("small", l4)
	w.addPods(2, whole, "schedulingGroup: {podGroupName: train}")
	w.expect(0, "")
	w.expectEvent("there is no podgroups.scheduling.k8s.io named train")
}

func TestAChannelThatMembersSharePutsThemOnNoOneNode(t *testing.T) {
	w := newWorld(t)
	w.addPool("small", l4)
	w.create(&resourceapi.DeviceClass{}, `{metadata: {name: channel}, spec: {selectors: [{cel: {expression: 'device.driver == "channel.example.com"'}}]}}`)
	w.create(&resourceapi.ResourceClaim{}, `{metadata: {namespace: team, name: channel}, spec: {devices: {requests: [
	  {name: channel, exactly: {deviceClassName: channel, allocationMode: ExactCount, count: 1}}]}}}`)
	w.addMembers(job{"train", 2, ""}, 2, "resourceClaims: [{name: channel, resourceClaimName: channel}]")
	w.expect(0, "small small")
}

func TestMembersFollowThePlacedOnes(t *testing.T) {
	for name, j := range map[string]job{"needed": {"train", 3, "rack"}, "extra": {"train", 1, "rack"}, "preferably": {"train", 3, ""}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.addPool("small", l4+", zones: [a, b], labels: {rack: any}")
			w.register("old", corev1.Pod{}, labels.Set{zone: "b", "rack": "1"}, "")
			w.addMembers(j, 1, "nodeName: old")
			w.addMembers(j, 2, "")
			w.expect(0, "small@b small@b")
		})
	}
}

func TestAFailedLaunchMovesTheWholeGang(t *testing.T) {
	w := newWorld(t)
	w.addPool("small", l4+", zones: [a, b]")
	w.addMembers(job{"train", 2, zone}, 2, "")
	for i, want := range []string{"small@a small@a", "small@b small@b"} {
		w.expect(time.Second, want)
		w.create(&corev1.Event{}, `{metadata: {namespace: kerf-system, name: e%d}, involvedObject: {uid: %q}, reason: FailedScheduling, source: {component: karpenter}, message: none left}`, i, w.standIns()[0].UID)
	}
	w.expect(time.Second, "")
}

func TestTheFirstNodesWaitForTheLast(t *testing.T) {
	w := newWorld(t)
	w.addPool("small", l4+", zones: [a]")
	w.addMembers(job{"train", 5, zone}, 5, "")
	w.expect(0, "small@a small@a small@a small@a small@a")
	last, first := w.standIns()[4].UID, []string{"n0", "n1", "n2", "n3"}
	for _, name := range first {
		w.answer(name, labels.Set{zone: "a"})
	}
	w.expect(0, "small@a")
	w.expect(2*settleTime, "small@a")
	w.restart()
	w.expect(0, "small@a")
	w.expect(2*settleTime, "small@a")
	if w.expectGuards(first...); w.standIns()[4].UID != last {
		t.Error("the request was made again")
	}
	w.answer("n4", labels.Set{zone: "a"})
	w.expect(settleTime/2, "")
	w.expectGuards()
}

func TestTheFirstNodesAreNotKeptForEver(t *testing.T) {
	w := newWorld(t)
	w.addPool("small", l4+", price: 1, launchTimeout: 2m")
	w.addPool("slow", l4+", price: 2, launchTimeout: 1h")
	w.addMembers(job{"train", 2, ""}, 2, "")
	w.expect(0, "small small")
	w.answer("one", nil)
	w.expect(3*time.Minute, "slow")
	w.expectGuards("one")
	w.expect(time.Minute, "slow")
	w.expectGuards()
}

func TestALonePodDoesNotRefuseANodeThatIsKeptForAGang(t *testing.T) {
	w := newWorld(t)
	w.addPool("small", l4)
	w.addEmpty("old", nil)
	w.addPods(1, whole, "")
	w.addMembers(job{"train", 2, ""}, 2, "")
	w.expect(0, "small small")
	w.expect(2*settleTime, "small small")
}

func TestAFreeGPUOfABusyNodeIsRoomOnlyForAGang(t *testing.T) {
	w := newWorld(t)
	w.addPool("small", l4)
	w.addEmpty("busy", nil)
	w.setClaims("busy", 1)
	w.addMembers(job{"train", 2, ""}, 2, "")
	w.expect(settleTime, "small")
	w.addPods(1, whole, "priority: 1, nodeSelector: {pool: small}")
	w.expect(0, "small small")
	for _, p := range w.requester.pods {
		if !strings.Contains(p.told, "is requested in") && p.gang.Name == "" {
			t.Errorf("the lone pod, which the scheduler refused there, was told %q", p.told)
		}
	}
}

func TestAGangThatItsNodesDoNotHelpStopsAsking(t *testing.T) {
	w := newWorld(t)
	w.addPool("small", l4+", zones: [a], labels: {rack: any}")
	w.addEmpty("old", labels.Set{zone: "a", "rack": "0"})
	w.now = w.now.Add(time.Hour)
	w.addMembers(job{"train", 2, "rack"}, 2, "")
	w.expect(0, "small@a")
	w.answer("n0", labels.Set{zone: "a", "rack": "1"})
	w.expect(0, "")
	// The old node may be what is out of place.
	w.expect(settleTime, "small@a")
	testcheck.Must(t, w.api.Delete(t.Context(), new(w.node("old"))))
	for try := range mostTries {
		names := []string{fmt.Sprint("n", 2*try), fmt.Sprint("n", 2*try+1)}
		if try > 0 {
			w.expect(barTime, "small@a small@a")
			w.answer(names[0], labels.Set{zone: "a", "rack": "1"})
		}
		w.answer(names[1], labels.Set{zone: "a", "rack": "2"})
		w.expect(0, "")
		w.expect(settleTime, "")
		w.expectEvent("the scheduler ")
		for _, name := range names {
			testcheck.Must(t, w.api.Delete(t.Context(), new(w.node(name))))
		}
		w.expect(settleTime, "")
	}
	w.expect(10*barTime, "")
}

func TestNewNodesThatHoldNoMemberAreNotReplacedForEver(t *testing.T) {
	w := newWorld(t)
	w.addPool("small", l4)
	w.addMembers(job{"train", 2, ""}, 2, "")
	w.expect(0, "small small")
	for _, name := range []string{"one", "two"} {
		w.answer(name, nil)
	}
	w.create(&resourceapi.DeviceTaintRule{}, `{metadata: {name: broken}, spec: {deviceSelector: {}, taint: {key: broken, effect: NoSchedule}}}`)
	w.expect(0, "small small")
	w.expect(settleTime, "")
	w.expectEvent("on which the scheduler refused the gang")
}

func TestAWaitingGangIsNotReadEveryRound(t *testing.T) {
	w := newWorld(t)
	w.addPool("small", l4+", maxNodes: 1")
	w.addEmpty("old", nil)
	w.addMembers(job{"train", 2, ""}, 2, "")
	w.expect(settleTime, "")
	w.requester.server = interceptor.NewClient(w.api.(client.WithWatch), interceptor.Funcs{
		List: func(_ context.Context, _ client.WithWatch, list client.ObjectList, _ ...client.ListOption) error {
			return fmt.Errorf("the round asked for a %T", list)
		},
	})
	w.expect(interval, "")
	if g := w.requester.gangs[gangs.Key{Kind: gangs.Kueue, Namespace: "team", Name: "train"}]; !g.readAt.Before(w.now) {
		t.Error("the gang was read again")
	}
}
