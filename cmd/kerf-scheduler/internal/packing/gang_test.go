package packing

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/placement/gang"
)

func TestWhereAGangStarts(t *testing.T) {
	type test struct {
		nodes         gpuCounts
		pods          []testPod
		want, verdict string
	}
	withSpec := func(change func(*corev1.PodSpec)) func(*testPod) { return func(p *testPod) { p.change = change } }
	hostPort := withSpec(func(spec *corev1.PodSpec) {
		spec.Containers = []corev1.Container{{Ports: []corev1.ContainerPort{{HostPort: 29500}}}}
	})
	follower := gangOf("g", 2)
	follower[1].change = func(spec *corev1.PodSpec) { spec.NodeSelector = map[string]string{rack: "b"} }
	follower[0].change = func(spec *corev1.PodSpec) {
		term := corev1.PodAffinityTerm{TopologyKey: rack, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"name": "g-1"}}}
		spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term}}}
	}
	eachCase(t, map[string]test{
		"in the tightest rack, by rank":    {racks("a0 a1 a2 b0 b1 c0"), gangOf("g", 2), "b0 b1", ""},
		"across racks if it may":           {racks("a0 b0"), gangOf("g", 2), "a0 b0", ""},
		"on one node if that holds it":     {gpuCounts{"a0": 1, "a1": 1, "b0": 2}, gangOf("g", 2), "b0 b0", ""},
		"apart, for a host port":           {gpuCounts{"a0": 2, "b0": 1, "b1": 1}, gangOf("g", 2, hostPort), "b0 b1", ""},
		"apart, for all of a node's GPUs":  {gpuCounts{"a0": 2, "b0": 2, "b1": 2}, gangOf("g", 2, func(p *testPod) { p.all = true }), "b0 b1", ""},
		"after the member that it follows": {racks("a0 a1 b0 b1"), follower, "b0 b1", ""},
		"nowhere without all its members":  {racks("a0 a1 a2"), gangOf("g", 3)[:2], "- -", "gang team/g: it needs 3 members, and not all of them exist"},
		"nowhere without room for all": {
			racks("a0 a1 b0 b1 b2"), append(gangOf("g", 3, inOneRack), running("a0/gpu0", "b1/gpu0-1g-0")...), "- - -",
			"the nearest, b, has room for 2 of 3 members like g-0, each with a whole GPU, and lacks room for 1",
		},
	}, func(t *testing.T, test test) {
		c := newRunningCluster(t, test.nodes, test.pods...).run()
		check(t, test.want, c.nodesOf("g-"))
		c.expectVerdict("g-0", test.verdict)
		c.expectVerdict("g-1", test.verdict)
	})
}

func TestAGangWaitsAWhileForTheLevelThatItPrefers(t *testing.T) {
	type test struct {
		then func(*cluster)
		want string
	}
	eachCase(t, map[string]test{
		"and gets it":          {func(c *cluster) { c.remove("a1-gpu0") }, "a0 a1"},
		"or takes a wider one": {func(c *cluster) { c.pass(gang.PreferFor) }, "a0 b0"},
	}, func(t *testing.T, test test) {
		members := gangOf("g", 2, func(p *testPod) { p.annotations[gangs.PreferredAnnotation] = rack })
		c := newRunningCluster(t, racks("a0 a1 b0"), append(members, running("a1/gpu0")...)...).run()
		c.expectVerdict("g-1", "waits up to 30 minutes in all for one "+rack)
		test.then(c)
		check(t, test.want, c.nodesOf("g-"))
	})
}

func TestAnElasticGangStartsWithWhatFits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newRunningCluster(t, racks("a0 a1 a2 a3"), append(gangOf("g", 5, func(p *testPod) { p.annotations[gangs.KueueCount] = "2" }), running("a3/gpu0")...)...).run()
		check(t, "a0 a1 a2 - -", c.nodesOf("g-"))
		c.remove("a3-gpu0")
		check(t, "a0 a1 a2 a3 -", c.nodesOf("g-"))
	})
}

func TestAQuotaAdmitsAGangWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newRunningCluster(t, racks("a0 a1 a2"), gangOf("g", 3)...).withQuotas(specs{"team": {Limit: 2}}).run()
		check(t, "- - -", c.nodesOf("g-"))
		c.expectVerdict("g-2", "GPUQuota team has no room for 3 more GPUs")
		c.withQuotas(specs{"team": v1alpha1.GPUQuotaSpec{Limit: 3}}).pass(settling)
		check(t, "a0 a1 a2", c.nodesOf("g-"))
	})
}

func TestPreemptionByAndOfGangs(t *testing.T) {
	type test struct {
		nodes  gpuCounts
		pods   []testPod
		quotas specs
		// left has the nodes of the pods whose names start with "low".
		want, left string
	}
	lone := func(nodes ...string) []testPod {
		return runningOn(gangOf("low", len(nodes), func(p *testPod) { p.annotations = nil }), nodes...)
	}
	never := func(p *testPod) {
		p.change = func(spec *corev1.PodSpec) { spec.PreemptionPolicy = new(corev1.PreemptNever) }
	}
	urgentPod := []testPod{{name: "g-0", wants: "whole", priority: 10}}
	eachCase(t, map[string]test{
		"the rack that lacks least":     {racks("a0 a1 b0 b1"), slices.Concat(gangOf("g", 2, urgent, inOneRack), lone("a0", "a1", "b1")), nil, "b0 b1", "a0 a1"},
		"nobody if it would not fit":    {racks("a0 a1 b0"), slices.Concat(gangOf("g", 3, urgent, inOneRack), lone("a0", "b0")), nil, "- - -", "a0 b0"},
		"nobody if it must not preempt": {racks("a0 a1"), slices.Concat(gangOf("g", 2, urgent, never), lone("a0")), nil, "- -", "a0"},
		"a victim gang goes whole":      {racks("a0 a1 b0"), slices.Concat(gangOf("g", 2, urgent, inOneRack), runningOn(gangOf("low", 2), "a0", "b0")), nil, "a0 a1", ""},
		"also for a lone pod":           {gpuCounts{"a0": 1, "b0": 0}, slices.Concat(urgentPod, runningOn(gangOf("low", 2), "a0", "b0")), nil, "a0", ""},
		"which takes a lone pod sooner": {racks("a0 a1 b0"), slices.Concat(urgentPod, runningOn(gangOf("lower", 2), "a0", "a1"), lone("b0")), nil, "b0", "a0 a1"},
		"borrowed GPUs, whatever the priority": {
			racks("a0 a1 a2"), slices.Concat(gangOf("g", 2), of("rival", lone("a0", "a1", "a2")...)), specs{"team": guarantee(2), "rival": guarantee(1)}, "a1 a2", "a0",
		},
		"but none that are guaranteed": {
			racks("a0 a1 a2"), slices.Concat(gangOf("g", 2, urgent), of("rival", lone("a0", "a1", "a2")...)), specs{"team": guarantee(2), "rival": guarantee(2)}, "- -", "a0 a1 a2",
		},
	}, func(t *testing.T, test test) {
		c := newRunningCluster(t, test.nodes, test.pods...).withQuotas(test.quotas).run()
		c.pass(settling)
		check(t, []string{test.want, test.left}, []string{c.nodesOf("g-"), c.nodesOf("low")})
	})
}

func TestSmallPodsDoNotStarveAGang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newRunningCluster(t, racks("a0 a1"), append(gangOf("g", 2), running("a0/gpu0", "a1/gpu0")...)...).run()
		c.remove("a0-gpu0")
		c.add(testPod{name: "early", wants: "1g"})
		check(t, "a0", c.nodesOf("early"))
		c.pass(gang.HoldAfter)
		c.add(testPod{name: "late", wants: "1g"})
		c.expectVerdict("late", "kept for gang team/g")
		c.remove("early", "a1-gpu0")
		check(t, []string{"a0 a1", "-"}, []string{c.nodesOf("g-"), c.nodesOf("late")})
	})
}

// withhold taints the devices of a1, as the plugin does while a deleted pod's container ends, or lifts that.
func (c *cluster) withhold(taints ...resourceapi.DeviceTaint) {
	slice := slicesOf("a1", 1)[1].(*resourceapi.ResourceSlice)
	for i := range slice.Spec.Devices {
		slice.Spec.Devices[i].Taints = taints
	}
	_, err := c.client.ResourceV1().ResourceSlices().Update(c.ctx, slice, metav1.UpdateOptions{})
	must(c.t, err)
}

func TestSeatsOutlastAGPUThatIsOffOfferForAMoment(t *testing.T) {
	held := resourceapi.DeviceTaint{Key: "kerf.dev/held", Effect: resourceapi.DeviceTaintEffectNoSchedule}
	synctest.Test(t, func(t *testing.T) {
		c := newRunningCluster(t, racks("a0 a1"), append(gangOf("g", 2), running("a1/gpu0")...)...).run()
		c.pass(gang.HoldAfter)
		c.add(testPod{name: "late", wants: "1g"})
		c.withhold(held)
		c.remove("a1-gpu0")
		c.withhold()
		c.pass(settling)
		check(t, []string{"a0 a1", "-"}, []string{c.nodesOf("g-"), c.nodesOf("late")})
	})
	synctest.Test(t, func(t *testing.T) {
		c := newRunningCluster(t, racks("a0 a1 a2"), slices.Concat(gangOf("g", 2, urgent), running("a1/gpu0"), []testPod{{name: "dearer", holds: "a2/gpu0", priority: 1}})...)
		c.client.PrependReactor("delete", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
			go c.withhold(held)
			return false, nil, nil
		})
		c.run().withhold()
		c.pass(settling)
		check(t, []string{"a0 a1", "a2"}, []string{c.nodesOf("g-"), c.nodesOf("dearer")})
	})
}

func TestAGangThatCannotStartBlocksNobody(t *testing.T) {
	type test struct {
		pods  []testPod
		waits time.Duration
	}
	server := testPod{name: "server", holds: "a1/gpu0", owner: "deployment", change: func(spec *corev1.PodSpec) { spec.RestartPolicy = corev1.RestartPolicyAlways }}
	eachCase(t, map[string]test{
		"too large for the cluster":           {gangOf("g", 3), 0},
		"behind a server":                     {append(gangOf("g", 2), server), 0},
		"behind a job that does not end soon": {append(gangOf("g", 2), running("a1/gpu0")...), 30*time.Minute + waitingTime + doubtTime},
	}, func(t *testing.T, test test) {
		c := newRunningCluster(t, racks("a0 a1"), test.pods...).run()
		c.pass(gang.HoldAfter)
		c.add(testPod{name: "small", wants: "1g"})
		check(t, test.waits > 0, c.nodesOf("small") == "-")
		c.pass(test.waits)
		check(t, "a0", c.nodesOf("small"))
	})
}

func TestAReplacementGetsItsGangsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		members := gangOf("g", 2)
		c := newRunningCluster(t, racks("a0 a1 b0"), append(members, running("b0/gpu0")...)...).run()
		c.add(testPod{name: "other", wants: "whole"})
		c.remove("g-1")
		c.expectVerdict("other", "kept for gang team/g")
		members[1].name = "g-1-again"
		c.add(members[1])
		check(t, "a0 a1", c.nodesOf("g-"))

		// Without a replacement the place is given up, and the rest of the gang runs on.
		c.remove("g-1-again")
		c.pass(vacancyTime + partialTime)
		check(t, []string{"a0", "a1"}, []string{c.nodesOf("g-"), c.nodesOf("other")})
		members[1].name = "g-1-late"
		c.add(members[1])
		c.pass(2 * partialTime)
		check(t, "a0 -", c.nodesOf("g-"))
	})
}

func TestAStartThatWasCutShortEndsWithAllOrNone(t *testing.T) {
	type test struct {
		others []testPod
		want   string
	}
	eachCase(t, map[string]test{
		"the rest join":        {nil, "b0 b1 b2"},
		"the first is evicted": {running("b2/gpu0", "a0/gpu0"), "- -"},
	}, func(t *testing.T, test test) {
		// The first member is bound, and the second has got as far as its claim.
		members := runningOn(gangOf("g", 3, inOneRack), "b0", "b1")
		members[1].change = func(spec *corev1.PodSpec) { spec.NodeName = "" }
		c := newRunningCluster(t, racks("a0 a1 b0 b1 b2"), append(members, test.others...)...).run()
		c.pass(partialTime + settling)
		check(t, test.want, c.nodesOf("g-"))
	})
}

func TestAMemberThatCannotBeBoundTakesTheOthersWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newRunningCluster(t, racks("a0 a1"), gangOf("g", 2)...)
		c.client.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
			binding, is := action.(clienttesting.CreateAction).GetObject().(*corev1.Binding)
			return is && binding.Name == "g-1", nil, errors.New("refused")
		})
		c.run().pass(partialTime + longestGangPause)
		check(t, "-", c.nodesOf("g-"))
	})
}

func TestALonePodLeavesWholeRacksFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		newCluster(t, racks("a0 a1 b0 b1"), append(running("b0/gpu0"), testPod{name: "pod", wants: "whole"})...).expect("pod", outcome{Got: "b1/gpu0"})
	})
}
