package packing

import (
	"strings"
	"testing"
	"testing/synctest"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/quota"
)

// specs has a quota for each namespace, of the same name.
type specs map[string]v1alpha1.GPUQuotaSpec

func guarantee(gpus float64) v1alpha1.GPUQuotaSpec {
	return v1alpha1.GPUQuotaSpec{Limit: 100, Guaranteed: &gpus}
}

func (c *cluster) withQuotas(all specs) *cluster {
	var quotas []v1alpha1.GPUQuota
	for name, spec := range all {
		spec.NamespaceSelector.MatchLabels = map[string]string{"name": name}
		quotas = append(quotas, v1alpha1.GPUQuota{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec})
	}
	c.plugin.quotas.set(quotas)
	return c
}

func of(namespace string, pods ...testPod) []testPod {
	for i := range pods {
		pods[i].namespace = namespace
	}
	return pods
}

func TestAQuotaLimitsWhatAPodGets(t *testing.T) {
	type test struct {
		spec  v1alpha1.GPUQuotaSpec
		wants string
		// got is empty if the quota refuses the pod.
		got string
	}
	eachCase(t, map[string]test{
		"a quarter that reaches the limit":   {v1alpha1.GPUQuotaSpec{Limit: 0.75}, "1g", "a/gpu0-1g-2"},
		"a half that would pass it":          {v1alpha1.GPUQuotaSpec{Limit: 0.75}, "2g", ""},
		"the alternative that fits":          {v1alpha1.GPUQuotaSpec{Limit: 1}, "whole|2g", "a/gpu0-2g-2"},
		"another model where one is used up": {v1alpha1.GPUQuotaSpec{Limit: 9, Models: []v1alpha1.ModelLimit{{Name: "A", Limit: 0.5}}}, "2g", "b/gpu0-2g-0"},
		"a model that only is free":          {v1alpha1.GPUQuotaSpec{Limit: 9, Models: []v1alpha1.ModelLimit{{Name: "b", Limit: 0}}}, "whole", ""},
	}, func(t *testing.T, test test) {
		c := newCluster(t, gpuCounts{"a": 1, "b": 1}, append(running("a/gpu0-2g-0"), testPod{name: "pod", wants: test.wants})...).withQuotas(specs{"team": test.spec})
		got, refusal := c.schedule("pod")
		check(t, outcome{Got: test.got}, got)
		if test.got == "" {
			check(t, "team", quota.Refusing(refusal.PostFilterMsg))
		}
	})
}

func TestAllocationsInFlightCountAndAPodOverItsLimitPreemptsNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, gpuCounts{"a": 2}, append(of("other", running("a/gpu0")...), testPod{name: "first", wants: "whole"}, testPod{name: "second", wants: "whole", priority: 10})...)
		c.withQuotas(specs{"team": {Limit: 1}})
		c.expect("first", outcome{Got: "a/gpu1"})
		c.expect("second", outcome{})
	})
}

func TestTakingGPUsBack(t *testing.T) {
	type test struct {
		quotas   specs
		x, y     []testPod
		priority int32
		victims  string
	}
	quarters := func() []testPod { return running("a/gpu0-1g-0", "a/gpu0-1g-1", "a/gpu0-1g-2", "a/gpu0-1g-3") }
	rest := func() []testPod { return running("b/gpu0", "b/gpu1") }
	all := func() []testPod { return running("a/gpu0", "a/gpu1") }
	eachCase(t, map[string]test{
		"from the team that borrows most, with the fewest evictions": {
			specs{"team": guarantee(1), "x": guarantee(0), "y": guarantee(1)}, append(quarters(), running("a/gpu1")...), rest(), 0, "a-gpu1",
		},
		"from the team that borrows most, though that takes more": {
			specs{"team": guarantee(1), "x": guarantee(0), "y": guarantee(2.5)}, quarters(), append(rest(), running("a/gpu1")...), 0, "a-gpu0-1g-0 a-gpu0-1g-1 a-gpu0-1g-2 a-gpu0-1g-3",
		},
		"whatever the borrower's priority": {
			specs{"team": guarantee(1), "x": guarantee(0), "y": guarantee(3)}, []testPod{{name: "high", holds: "a/gpu0", priority: 99}}, append(rest(), running("a/gpu1")...), 0, "high",
		},
		"not past the borrower's guarantee": {specs{"team": guarantee(1), "x": guarantee(0.5), "y": guarantee(3)}, quarters(), append(rest(), running("a/gpu1")...), 0, ""},
		"not past its own":                  {specs{"team": guarantee(0.5), "x": guarantee(0), "y": guarantee(0)}, all(), rest(), 0, ""},
		"not from those without guarantees": {specs{"team": guarantee(1), "x": {Limit: 9}}, all(), rest(), 0, ""},
		"priority takes nothing guaranteed": {specs{"team": guarantee(0), "x": guarantee(2), "y": guarantee(2)}, all(), rest(), 10, ""},
		"priority takes what is borrowed":   {specs{"x": guarantee(0), "y": guarantee(3)}, running("a/gpu0"), append(rest(), running("a/gpu1")...), 10, "a-gpu0"},
	}, func(t *testing.T, test test) {
		pods := append(append(of("x", test.x...), of("y", test.y...)...), testPod{name: "pod", wants: "whole", priority: test.priority})
		got, _ := newCluster(t, gpuCounts{"a": 2, "b": 2}, pods...).withQuotas(test.quotas).schedule("pod")
		check(t, test.victims, strings.Join(got.Victims, " "))
	})
}

func TestTakingBackKeepsToDisruptionBudgets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, gpuCounts{"a": 1}, append(of("x", running("a/gpu0")...), testPod{name: "pod", wants: "whole"})...)
		_, err := c.client.PolicyV1().PodDisruptionBudgets("x").Create(c.ctx, &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Name: "all"}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"name": "a-gpu0"}}},
		}, metav1.CreateOptions{})
		must(t, err)
		synctest.Wait()
		got, refusal := c.withQuotas(specs{"team": guarantee(1), "x": guarantee(0)}).schedule("pod")
		check(t, outcome{}, got)
		check(t, true, strings.Contains(refusal.PostFilterMsg, "would break a PodDisruptionBudget"))

		c.plugin.retriedForQuotas()
		must(t, c.client.PolicyV1().PodDisruptionBudgets("x").Delete(c.ctx, "all", metav1.DeleteOptions{}))
		synctest.Wait()
		check(t, 1, len(c.plugin.retriedForQuotas()))
		c.expect("pod", outcome{Victims: []string{"a-gpu0"}, Nominated: "a"})
	})
}

func TestWhatWasTakenBackIsTakenOnceAndKeptFromTheBorrower(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		borrower := of("x", testPod{name: "low", holds: "a/gpu0-2g-0"}, testPod{name: "high", holds: "a/gpu1", priority: 5}, testPod{name: "replacement", wants: "2g", priority: 99})
		c := newCluster(t, gpuCounts{"a": 2}, append(borrower, testPod{name: "first", wants: "whole"}, testPod{name: "second", wants: "whole"})...)
		c.withQuotas(specs{"team": guarantee(2), "x": guarantee(1)})
		c.expect("first", outcome{Victims: []string{"low"}, Nominated: "a"})
		c.expect("second", outcome{})
		if got, _ := c.schedule("replacement"); got.Got != "" {
			t.Errorf("the borrower got %s again", got.Got)
		}
	})
}
