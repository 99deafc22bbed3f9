package doctor

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/plural"
)

const (
	// firstVerdict is ample time for a scheduler to try a pod.
	firstVerdict = 2 * time.Minute

	seeGPUs = "take schedulerName out of its pods, or run it as kube-scheduler 1.36.3 or later, with the DRA gates on and no older --emulated-version"
)

// insufficient is how kube-scheduler counts the nodes whose own status lacks a resource.
// One that knows of the resource's DeviceClass says so only of nodes with a device plugin.
var insufficient = regexp.MustCompile(`(\d+) Insufficient (nvidia\.com/[-\w.+]*\w)`)

func readUnbound(ctx context.Context, client kubernetes.Interface) (s source[[]*corev1.Pod]) {
	options := metav1.ListOptions{FieldSelector: "spec.nodeName=,status.phase=Pending"}
	s.err = snapshot.Each(ctx, client.CoreV1().Pods(metav1.NamespaceAll).List, options, func(pod *corev1.Pod) {
		if len(pod.Spec.ResourceClaims) > 0 || requestsGPU(pod) {
			s.value = append(s.value, pod)
		}
	})
	return s
}

func requestsGPU(pod *corev1.Pod) bool {
	for name, amount := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		if strings.HasPrefix(string(name), "nvidia.com/") && !amount.IsZero() {
			return true
		}
	}
	return false
}

// checkSchedulers goes by what schedulers have said of pods, as their versions and gates cannot be read.
func checkSchedulers(c *cluster, check *Check) string {
	if !check.couldRead(c.unbound.err, c.nodes.err, c.classes.err) {
		return ""
	}
	// The other pods can be judged without the claims.
	if slices.ContainsFunc(c.unbound.value, func(pod *corev1.Pod) bool { return c.isIgnored(pod) && len(pod.Spec.ResourceClaims) > 0 }) {
		check.couldRead(c.claims.err)
	}
	// One finding stands for each scheduler's pods.
	var findings []Finding
	pods := map[string]int{}
	for _, pod := range c.unbound.value {
		finding := c.judgeUnbound(pod)
		if pods[finding.Seen]++; finding.Severity != "" && pods[finding.Seen] == 1 {
			finding.Command = fmt.Sprintf("kerf explain -n %s %s", pod.Namespace, pod.Name)
			findings = append(findings, finding)
		}
	}
	for _, finding := range findings {
		finding.Seen += " (" + plural.Count(pods[finding.Seen], "pending pod") + ")"
		check.add(finding)
	}
	return "no pending pod shows a scheduler that cannot see Kerf's GPUs"
}

// judgeUnbound returns the zero Finding if there is none.
func (c *cluster) judgeUnbound(pod *corev1.Pod) Finding {
	scheduler, verdict := pod.Spec.SchedulerName, podstate.Condition(pod, corev1.PodScheduled)
	other := scheduler != corev1.DefaultSchedulerName && scheduler != "kerf-scheduler"
	switch {
	case pod.DeletionTimestamp != nil || len(pod.Spec.SchedulingGates) > 0:
	case c.missesClass(verdict.Message):
		finding := Finding{Severity: Problem, Reason: "SchedulerBlind", Seen: "the scheduler " + scheduler + " looks for GPUs in the nodes' status, where Kerf's are not", Remedy: seeGPUs}
		if !other {
			finding.Remedy = "turn on its gate DRAExtendedResource, or give the pods claims"
		}
		return finding
	case c.isIgnored(pod) && !c.awaitsClaim(pod):
		return Finding{
			Severity: Warning, Reason: "SchedulerSilent", Seen: "the scheduler " + scheduler + " has said nothing of pods that ask for devices",
			Remedy: "check that it runs and supports DRA, or take schedulerName out of its pods",
		}
	case other && strings.Contains(verdict.Message, "cannot allocate all claims") && slices.ContainsFunc(c.hosts, host.hasFreeGPU):
		return Finding{
			Severity: Warning, Reason: "SchedulerMayBeBlind", Seen: "the scheduler " + scheduler + " finds no devices for claims while whole GPUs are free",
			Remedy: "if the claims fit, " + seeGPUs,
		}
	}
	return Finding{}
}

// isIgnored says that a scheduler other than the default has long said nothing of a pod.
func (c *cluster) isIgnored(pod *corev1.Pod) bool {
	return pod.Spec.SchedulerName != corev1.DefaultSchedulerName && podstate.Condition(pod, corev1.PodScheduled).Status == "" &&
		c.now.Sub(pod.CreationTimestamp.Time) > firstVerdict
}

// missesClass says that a scheduler wanted one of the classes' resources of nodes that have no device plugin for it.
func (c *cluster) missesClass(message string) bool {
	for _, match := range insufficient.FindAllStringSubmatch(message, -1) {
		lacking, _ := strconv.Atoi(match[1]) // Digits.
		name := match[2]
		for _, node := range c.nodes.value {
			if amount := node.Status.Allocatable[corev1.ResourceName(name)]; !amount.IsZero() {
				lacking--
			}
		}
		if lacking > 0 && slices.ContainsFunc(c.classes.value, func(class *resourceapi.DeviceClass) bool {
			return class.Spec.ExtendedResourceName != nil && *class.Spec.ExtendedResourceName == name
		}) {
			return true
		}
	}
	return false
}

func (h host) hasFreeGPU() bool {
	return h.report != nil && h.report.Summary.FreeGPUs > 0 && h.node != nil && !h.node.Spec.Unschedulable
}
