package packing

import (
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/structured"
	fwk "k8s.io/kube-scheduler/framework"
)

// laggingDRA lists the claims as they are, and the allocations as they were.
type laggingDRA struct {
	fwk.SharedDRAManager
	fwk.ResourceClaimTracker
	allocated *structured.AllocatedState
}

func (l laggingDRA) ResourceClaims() fwk.ResourceClaimTracker { return l }

func (l laggingDRA) GatherAllocatedState() (*structured.AllocatedState, error) {
	return l.allocated, nil
}

func TestAPreemptorLooksAgainBeforeItTakesMoreVictims(t *testing.T) {
	type test struct {
		freed bool
		want  outcome
	}
	eachCase(t, map[string]test{
		"and gets the room that was being freed": {true, outcome{Got: "a/gpu0"}},
		"and preempts if the room stays taken":   {false, outcome{Victims: []string{"bystander"}, Nominated: "a"}},
	}, func(t *testing.T, test test) {
		c := newCluster(t, gpuCounts{"a": 2}, testPod{name: "victim", holds: "a/gpu0"}, testPod{name: "bystander", holds: "a/gpu1", priority: 5},
			testPod{name: "pod", wants: "whole", priority: 10})
		c.expect("pod", outcome{Victims: []string{"victim"}, Nominated: "a"})
		c.pods["pod"].Status.NominatedNodeName = "a"

		current := c.plugin.overlay.SharedDRAManager
		allocated, err := current.ResourceClaims().GatherAllocatedState()
		must(t, err)
		c.plugin.overlay.SharedDRAManager = laggingDRA{current, current.ResourceClaims(), allocated}
		must(t, c.client.ResourceV1().ResourceClaims("team").Delete(c.ctx, "victim", metav1.DeleteOptions{}))
		synctest.Wait()
		c.expect("pod", outcome{})

		if test.freed {
			c.plugin.overlay.SharedDRAManager = current
		}
		time.Sleep(secondLookAfter)
		c.expect("pod", test.want)
	})
}
