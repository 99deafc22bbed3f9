//go:build interop

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/internal/cli/doctor"
)

func TestTheOldestKubernetesGetsOnlyFormsThatCannotOverlap(t *testing.T) {
	e := own(t, cluster.Config{Version: cluster.Oldest, Nodes: []string{"H100-80GB:1,A100-40GB:1+mig"}})
	if kubelet := e.kubectl("get", "node", "node-1", "--output=jsonpath={.status.nodeInfo.kubeletVersion}"); kubelet != "v"+string(cluster.Oldest) {
		t.Fatalf("the kubelet is %s", kubelet)
	}
	if err := e.Install(t.Context(), cluster.WithScheduler); err == nil || !strings.Contains(err.Error(), "set scheduler.enabled=false") {
		t.Fatalf("installing the scheduler: got %v", err)
	}
	e.must(e.Install(t.Context(), "consolidation.interval=1s"))
	e.resting = e.hardware()
	e.awaitEvent("default", "LimitedForms", "upgrade to 1.36.3")
	e.checkDiagnosisOfTheOldest()
	e.admitsOnlySoundRequests("", true)
	e.checkCreation(podOf("nodeName: node-1", "nvidia.com/gpu: 1"), "also ask with a ResourceClaimTemplate")

	got := map[string]int{}
	for _, device := range e.devices("node-1") {
		got[*device.Attributes["architecture"].StringValue+" "+*device.Attributes["type"].StringValue]++
	}
	if diff := cmp.Diff(map[string]int{"Hopper gpu": 1, "Hopper monitor": 1, "Ampere mig": 7, "Ampere monitor": 1}, got); diff != "" {
		t.Error(diff)
	}
	team := e.namespace("old")
	e.checkInside(e.run(workload{namespace: team, name: "whole", class: "gpu.nvidia.com"}))
	e.checkInside(e.run(workload{namespace: team, name: "small", class: "mig.nvidia.com", count: 2}))
	// Consolidation reports without DeviceTaintRules.
	e.kubectl("wait", "gpuconsolidation/cluster", "--for=jsonpath={.status.unmovable[0].count}=3", "--timeout=2m")
	e.clear()
}

func (e *env) checkDiagnosisOfTheOldest() {
	root, err := cluster.RepoRoot()
	e.must(err)
	want := []string{
		"SchedulerMiscounts", "NoPacking",
		"DRAPartitionableDevices", "DRAConsumableCapacity", "DRADeviceTaints", "DRAExtendedResource", "DRADeviceBindingConditions", "ResourceHealthStatus",
	}
	e.eventually(func() error {
		output, err := exec.CommandContext(e.t.Context(), filepath.Join(root, "bin", "kerf"), "doctor", "-o", "json", "--kubeconfig", e.Kubeconfig()).Output()
		var report doctor.Report
		if err = errors.Join(err, json.Unmarshal(output, &report)); err != nil {
			return fmt.Errorf("kerf doctor: %w: %s", err, output)
		}
		var got []string
		for _, check := range report.Checks {
			for _, finding := range check.Findings {
				if finding.Reason == "GateOff" {
					got = append(got, strings.Fields(finding.Seen)[0])
				} else if finding.Reason != "VersionSkew" {
					got = append(got, finding.Reason)
				}
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			return errors.New(diff)
		}
		return nil
	})
}
