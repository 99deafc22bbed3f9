package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	discoveryv1 "k8s.io/api/discovery/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/fleet"
)

func checkClasses(c *cluster, check *Check) string {
	if !check.couldRead(c.notInstalled(), c.classes.err) {
		return ""
	}
	wanted := []string{fleet.WholeClass, fleet.MIGClass, fleet.SharedClass, fleet.MonitorClass, fleet.IsolatedClass}
	if check.couldRead(c.daemonSets.err) && c.daemonSet("mps") != nil {
		wanted = append(wanted, fleet.MPSClass)
	}
	for _, name := range wanted {
		if slices.ContainsFunc(c.classes.value, func(class *resourceapi.DeviceClass) bool { return class.Name == name }) {
			continue
		}
		flags := ""
		if name == fleet.WholeClass || name == fleet.MIGClass {
			flags = "--set deviceClasses.nvidiaNames=true"
		}
		check.add(Finding{Severity: Problem, Reason: "ClassMissing", Seen: "the DeviceClass " + name + " is missing, so claims for it stay pending", Remedy: "restore it", Command: c.helm(flags)})
	}
	return strings.Join(wanted, ", ")
}

// outages say what it costs to have a program down.
var outages = map[string]string{
	"controller": "policies, carving ahead, consolidation and the scaler have stopped",
	"scheduler":  "new GPU pods stay pending",
}

func checkComponents(c *cluster, check *Check) string {
	if !check.couldRead(c.deployments.err, c.daemonSets.err) {
		return ""
	}
	var up []string
	judge := func(kind, name string, ready, wanted int32) {
		up = append(up, fmt.Sprintf("%s %d/%d", name, ready, wanted))
		component := strings.TrimPrefix(name, c.fullname.Of(""))
		finding := Finding{
			Severity: Warning, Reason: "ComponentDegraded", Seen: fmt.Sprintf("%s has %d of %d pods ready", name, ready, wanted), Remedy: "see its pods' events and logs",
			Command: c.kubectl("describe pods -l app.kubernetes.io/name=kerf,app.kubernetes.io/component=%s", component),
		}
		switch {
		case kind == "daemonset" && ready < wanted:
			finding.Severity, finding.Seen = Problem, finding.Seen+": MPS claims fail on the other nodes"
		case kind == "deployment" && ready == 0:
			finding.Severity, finding.Reason, finding.Seen = Problem, "ComponentDown", name+" is down: "+cmp.Or(outages[component], "it has no ready pod")
			if wanted == 0 {
				finding.Remedy, finding.Command = "scale it up", c.kubectl("scale deployment/%s --replicas=1", name)
			}
		case ready >= wanted:
			return
		}
		check.add(finding)
	}
	for _, d := range c.deployments.value {
		judge("deployment", d.Name, d.Status.ReadyReplicas, ptr.Deref(d.Spec.Replicas, 1))
	}
	if mps := c.daemonSet("mps"); mps != nil {
		judge("daemonset", mps.Name, mps.Status.NumberReady, mps.Status.DesiredNumberScheduled)
	}
	if check.couldRead(c.webhook.err) && c.webhook.value && check.couldRead(c.endpoints.err) {
		up = append(up, "the webhook")
		if !slices.ContainsFunc(c.endpoints.value, hasReadyEndpoint) {
			check.add(Finding{
				Severity: Problem, Reason: "WebhookDown",
				Seen:   "the webhook has no ready endpoint: GPUPolicies cannot be written, claims go unchecked, pods that ask for a GPU by size are refused, and allocations under a GPUQuota wait",
				Remedy: "get kerf-controller running, behind its Service", Command: c.kubectl("describe service %s", c.fullname.Of("webhook")),
			})
		} else {
			c.judgeTrust(check)
		}
	}
	if len(up) == 0 {
		return "only the plugin is installed"
	}
	return "ready: " + strings.Join(up, ", ")
}

func hasReadyEndpoint(slice *discoveryv1.EndpointSlice) bool {
	return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) })
}
