package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
)

func lacksPods(d *appsv1.DaemonSet) bool {
	return d.Status.CurrentNumberScheduled < d.Status.DesiredNumberScheduled
}

// readRefusals reads Events only if a DaemonSet lacks pods. Unlike a Deployment, it has no condition that says why.
func (c *cluster) readRefusals(ctx context.Context, client kubernetes.Interface) {
	if slices.ContainsFunc(c.daemonSets.value, lacksPods) {
		options := metav1.ListOptions{FieldSelector: "reason=FailedCreate,involvedObject.kind=DaemonSet"}
		c.refusals.err = snapshot.Each(ctx, client.CoreV1().Events(c.namespace.value).List, options, func(event *corev1.Event) {
			c.refusals.value = append(c.refusals.value, event)
		})
	}
}

// judgeAdmission reports why a DaemonSet last failed to create a pod that it still lacks.
func (c *cluster) judgeAdmission(check *Check, d *appsv1.DaemonSet) {
	if !lacksPods(d) || !check.couldRead(c.refusals.err) {
		return
	}
	var (
		message string
		last    time.Time
	)
	for _, event := range c.refusals.value {
		if event.InvolvedObject.UID == d.UID && !event.LastTimestamp.Time.Before(last) {
			message, last = event.Message, event.LastTimestamp.Time
		}
	}
	if message == "" {
		return
	}
	finding, known := c.knownRefusal(d.Name, &d.Spec.Template.Spec, message)
	if !known {
		finding = Finding{
			Severity: Problem, Reason: "PodsRefused", Seen: fmt.Sprintf("the pods of %s are refused: %s", d.Name, message),
			Remedy: "exempt Kerf's namespace from that rule; the plugin needs privileged pods and host paths", Command: c.kubectl("describe daemonset %s", d.Name),
		}
	}
	check.add(finding)
}

// knownRefusal knows the words of Kubernetes' ResourceQuota and PodSecurity admission, and of OpenShift's.
func (c *cluster) knownRefusal(name string, pod *corev1.PodSpec, message string) (_ Finding, known bool) {
	finding := Finding{Severity: Problem}
	switch {
	case strings.Contains(message, "insufficient quota to match these scopes"):
		finding.Reason, finding.Seen = "PriorityQuotaMissing", "the cluster admits the priority class "+pod.PriorityClassName+" only under a ResourceQuota, as GKE does"
		finding.Remedy, finding.Command = "restore the chart's, or give Kerf's namespace another", c.kubectl("create quota priority-classes --scopes=PriorityClass --hard=pods=1M")
	case strings.Contains(message, "unable to validate against any security context constraint"):
		constraint := "nonroot-v2"
		if slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil }) {
			constraint = "privileged"
		}
		finding.Reason, finding.Seen = "SCCNotBound", "no SecurityContextConstraints that its ServiceAccount may use admit them"
		finding.Remedy = "let it use " + constraint
		finding.Command = fmt.Sprintf("oc -n %s adm policy add-scc-to-user %s -z %s", c.namespace.value, constraint, pod.ServiceAccountName)
	case strings.Contains(message, "violates PodSecurity"):
		finding.Reason, finding.Seen = "PodSecurityEnforced", "the namespace enforces a Pod Security Standard that they do not meet"
		finding.Remedy, finding.Command = "let it have privileged pods", "kubectl label namespace "+c.namespace.value+" pod-security.kubernetes.io/enforce=privileged --overwrite"
	default:
		return Finding{}, false
	}
	finding.Seen = "the pods of " + name + " are refused: " + finding.Seen
	return finding, true
}
