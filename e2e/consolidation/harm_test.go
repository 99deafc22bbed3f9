package consolidation

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/schedulerrig"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

const manifest = "e2e/consolidation/testdata/harm.yaml"

func TestMovesDoNoHarm(t *testing.T) {
	s := start(t, "act", "H100-80GB:2", "H100-80GB:2", "L4:2", "H100-80GB:1")
	s.startOn("node-1", "node-1", "anchor")
	s.startOn("node-3", "node-3", "small-anchor")
	s.startOn("node-2", "node-2", "train")
	s.kubectl("uncordon", "node-1", "node-3", "node-4")
	s.await("a Job with work on its disk stays", func() error { return s.stays("train", "LocalVolume") })
	s.kubectl("delete", "job", "train", "--wait=false")

	s.startOn("node-2", "later", "model")
	s.kubectl("uncordon", "node-3", "node-4")
	s.await("a movable pod is not sent to a smaller GPU", func() error {
		status := s.status()
		return errors.Join(expect("reasons to stay", len(status.Unmovable), 1), expect("steps", status.Steps, nil), s.planned())
	})

	// A refusal lasts until the controller restarts, which it may do unasked, so each fault begins before the last one ends.
	s.kubectl("delete", "secret", "token")
	s.kubectl("uncordon", "node-1")
	s.awaitRefusal("its Secret token has gone")
	s.kubectl("delete", "resourceclaimtemplate", "any-gpu")
	s.kubectl("create", "secret", "generic", "token")
	s.restartController()
	s.awaitRefusal(`"any-gpu" not found`)
	s.kubectl("create", "quota", "one", "--hard=gpu.nvidia.com.deviceclass.resource.k8s.io/devices=1")
	s.await("admission enforces the quota", func() error {
		return expect("a claim exceeds it", strings.Contains(fmt.Sprint(s.tryClaim()), "exceeded quota: one"), true)
	})
	s.kubectl("apply", "--filename="+manifest, "--selector=home=later")
	s.restartController()
	s.awaitRefusal("exceeded quota: one")
	s.kubectl("delete", "quota", "one")
	s.await("admission has dropped the quota", s.tryClaim)
	_, err := s.Kubectl(t.Context(), "create", "secret", "generic", "token", "--as=system:serviceaccount:kerf-system:kerf-controller")
	testcheck.Must(t, expect("the controller is held to dry runs", strings.Contains(fmt.Sprint(err), "only as a dry run"), true))

	s.restartController()
	s.await("the replacement goes where the plan said, against its preference, and its crash halts all moves", func() error {
		return errors.Join(expect("moves", s.moves(), []string{"NotReady node-2 to node-1"}), s.warns("no more moves are made"), expect("fences", len(s.fences()), 0))
	})

	s.restartController()
	s.kubectl("cordon", "node-1", "node-3")
	s.kubectl("delete", "pod", s.pod("model").Name)
	s.await("once the workload is ready the halt ends, and the failed move is not tried again", func() error {
		return errors.Join(expect("the halt", s.status().Halted, nil), s.stays("model", "MoveFailed"))
	})

	home := "node-4"
	if s.pod("model").Spec.NodeName == home {
		home = "node-2"
	}
	s.deploy("web", "1g.10gb", home, "")
	s.kubectl("scale", "deployment/web", "--replicas=3")
	s.kubectl("wait", "deployment/web", "--for=jsonpath={.status.readyReplicas}=3", "--timeout=2m")
	s.welcome("web", "node-1")
	s.kubectl("uncordon", "node-1")
	s.await("replicas move one at a time, each to its booked place", func() error {
		if ready := s.kubectl("get", "deployment/web", "--output=jsonpath={.status.readyReplicas}"); ready != "2" && ready != "3" {
			t.Fatalf("%q of 3 replicas are ready", ready)
		}
		moved := "Replaced " + home + " to node-1"
		return errors.Join(expect("moves", s.moves()[1:], []string{moved, moved, moved}), expect("fences", len(s.fences()), 0))
	})
}

// startOn leaves the other nodes cordoned.
func (s *site) startOn(node, home, app string) {
	s.kubectl("cordon", "--selector=kubernetes.io/hostname!="+node)
	s.kubectl("uncordon", node)
	s.kubectl("apply", "--filename="+manifest, "--selector=home="+home)
	s.await(app+" runs", func() error { return s.runs(app, node) })
}

// tryClaim asks for a whole GPU as a dry run.
func (s *site) tryClaim() error {
	claim := schedulerrig.Claiming("probe", "gpu.nvidia.com", 1).Claim
	_, err := s.Client.ResourceV1().ResourceClaims(claim.Namespace).Create(s.t.Context(), claim, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

func (s *site) awaitRefusal(why string) {
	s.await("a pod stays whose replacement would not start: "+why, func() error { return errors.Join(s.stays("model", "ReplacementRefused"), s.warns(why)) })
}

// planned makes a price unreadable, which a plan made since then reports.
func (s *site) planned() error {
	s.kubectl("annotate", "--overwrite", "node", "node-4", "kerf.dev/price=unknown")
	return s.warns("node-4")
}

func (s *site) restartController() {
	before := s.leader()
	s.kubectl("delete", "pod", "--namespace", cluster.Namespace, before, "--wait=false")
	s.await("another controller leads", func() error { return expect("the leader is new", s.leader() != before && s.leader() != "", true) })
}

func (s *site) stays(app, reason string) error {
	var got v1alpha1.UnmovablePods
	for _, pods := range s.status().Unmovable {
		if pods.Reason == reason {
			got = pods
		}
	}
	return expect("pods that stay for the reason "+reason, got.Examples, []string{"default/" + s.pod(app).Name})
}

func (s *site) warns(of string) error {
	if warnings := strings.Join(s.status().Warnings, "\n"); !strings.Contains(warnings, of) {
		return fmt.Errorf("no warning has %q: %s", of, warnings)
	}
	return nil
}
