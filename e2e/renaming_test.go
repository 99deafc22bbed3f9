package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/e2e/cluster"
)

func TestKerfWorksUnderOtherNames(t *testing.T) {
	e := own(t, cluster.Config{Nodes: []string{"L4:1"}})
	e.must(e.Install(t.Context()))
	e.kubectl("create", "namespace", "2026")
	helm := func(args ...string) error {
		_, err := e.Helm(t.Context(), append(args, "--namespace", cluster.Namespace)...)
		return err
	}
	change := func(values string) error {
		return helm("upgrade", cluster.Release, "helm/kerf", "--reuse-values", "--set-string=namespaceOverride=2026", "--set", values)
	}
	e.must(change("fullnameOverride=gpus,networkPolicy.enabled=true"))
	e.eventually(func() error {
		_, err := e.Kubectl(t.Context(), "rollout", "status", "daemonset/gpus-plugin", "deployment/gpus-controller", "--namespace=2026", "--watch=false")
		if err != nil {
			return err
		}
		report, err := e.Kerf(t.Context(), "doctor")
		if err != nil || !strings.Contains(report, "gpus-controller 1/1, gpus-mps 1/1, the webhook") {
			return fmt.Errorf("%s%w", report, err)
		}
		_, err = e.Kerf(t.Context(), "top")
		return err
	})
	user := workload{namespace: e.namespace("renamed"), name: "whole", class: "gpu.nvidia.com"}
	e.run(user)
	if err := change("fullnameOverride=other"); !strings.Contains(fmt.Sprint(err), "from 2026/gpus to 2026/other while claims hold GPUs") {
		t.Errorf("renaming under a claim: got %v", err)
	}
	e.remove(user)
	// A claim stays allocated for a moment after its pod, and the uninstall would refuse.
	e.awaitOutput("", "get", "resourceclaims", "--namespace", user.namespace, "--output=name")
	e.must(helm("uninstall", cluster.Release))
	if left := e.kubectl("get", "gpunodes,resourceslices,leases,secrets,networkpolicies", "--namespace=2026", "--output=name"); left != "" {
		t.Errorf("the uninstall left\n%s", left)
	}
}
