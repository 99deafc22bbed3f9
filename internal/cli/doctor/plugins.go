package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/installed"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/plural"
)

func checkPlugins(c *cluster, check *Check) string {
	if c.notInstalled() != nil {
		check.add(Finding{
			Severity: Problem, Reason: "NotInstalled", Seen: "Kerf is not installed", Remedy: "install the chart, with your image",
			Command: "helm install kerf helm/kerf -n kerf-system --create-namespace --set image.repository=REGISTRY/kerf",
		})
		return ""
	}
	c.addNotices(check)
	if apierrors.IsNotFound(c.gpuNodes.err) {
		check.add(Finding{Severity: Problem, Reason: "CRDMissing", Seen: "the CRD gpunodes.kerf.dev is missing", Remedy: "restore it", Command: c.helm("")})
	}
	if !check.couldRead(c.pods.err, c.daemonSets.err, c.nodes.err) {
		return ""
	}
	if c.pluginTemplate() == nil {
		check.add(Finding{Severity: Problem, Reason: "DaemonSetMissing", Seen: "the DaemonSet " + c.fullname.Of("plugin") + " is missing", Remedy: "restore it", Command: c.helm("")})
		return ""
	}
	if name := c.otherDriver(); name != "" {
		check.add(Finding{
			Severity: Problem, Reason: "OtherDriverName", Seen: fmt.Sprintf("the plugins serve the driver %s, and %s was examined", name, c.driver),
			Remedy: "name theirs", Command: "kerf doctor --driver-name=" + name,
		})
	}
	c.findRenamed(check)
	meant, ready := 0, 0
	for _, h := range c.hosts {
		if finding, detail := c.judgePlugin(h); finding.Severity != "" {
			check.add(finding, Node{h.name, detail})
		}
		if !c.leftOut(h) {
			meant++
		}
		if pluginRuns(h.pod) && podstate.Ready(h.pod) {
			ready++
		}
	}
	if meant == 0 {
		check.add(Finding{
			Severity: Problem, Reason: "NoGPUNodes", Seen: "the plugin is meant for no node",
			Remedy: "label the GPU nodes, and check the chart's plugin.nodeSelector", Command: "kubectl label node NODE nvidia.com/gpu.present=true",
		})
	}
	return fmt.Sprintf("running on %s and ready on %d, in the namespace %s", plural.Count(meant, "node"), ready, c.namespace.value)
}

// otherDriver is the name that the plugins serve, unless it is the one examined.
func (c *cluster) otherDriver() string {
	if template := c.pluginTemplate(); template != nil {
		if name, _ := installed.Flag(template, "driver-name"); name != c.driver {
			return name
		}
	}
	return ""
}

// judgePlugin returns the zero Finding if there is none.
func (c *cluster) judgePlugin(h host) (finding Finding, detail string) {
	switch {
	case h.node == nil:
		// Kubernetes is about to collect the pod of a deleted node.
		return Finding{}, ""
	case c.leftOut(h):
		return Finding{
			Severity: Note, Reason: "NodeLeftOut", Seen: "the chart keeps the plugin off a GPU node",
			Remedy: "if Kerf should serve it, make its labels match the chart's plugin.nodeSelector and plugin.affinity",
		}, ""
	case !podstate.NodeReady(h.node):
		return Finding{Severity: Problem, Reason: "NodeNotReady", Seen: "a GPU node is not ready", Remedy: "repair the node, or delete it", Command: "kubectl describe node " + h.name}, ""
	case h.pod == nil && c.untoleratedTaint(h.node) != nil:
		return Finding{Severity: Problem, Reason: "TaintNotTolerated", Seen: "a taint keeps the plugin off a GPU node", Remedy: "upgrade the chart, whose plugin tolerates every taint"}, c.untoleratedTaint(h.node).ToString()
	case h.pod == nil:
		return Finding{
			Severity: Problem, Reason: "PluginMissing", Seen: "a GPU node has no plugin",
			Remedy: "see the DaemonSet's events: its pods must be allowed to be privileged, and need room on the node", Command: c.kubectl("describe daemonset %s", c.fullname.Of("plugin")),
		}, ""
	case !pluginRuns(h.pod) || slices.ContainsFunc(h.pod.Status.ContainerStatuses, c.inCrashLoop):
		return c.judgeStopped(h)
	case podstate.Ready(h.pod) || h.hasKnownCause():
		return Finding{}, ""
	}
	if h.report != nil && meta.IsStatusConditionFalse(h.report.Conditions, v1alpha1.NodeReady) {
		detail = meta.FindStatusCondition(h.report.Conditions, v1alpha1.NodeReady).Message
	}
	return Finding{Severity: Problem, Reason: "PluginNotReady", Seen: "the plugin runs, but is not ready", Remedy: "if it has not just started, read its log", Command: c.onPlugin(h, "logs -c plugin")}, detail
}

// inCrashLoop catches a container between two crashes. One restart may be for a new driver.
func (c *cluster) inCrashLoop(status corev1.ContainerStatus) bool {
	const shortLife = 2 * time.Minute
	last := status.LastTerminationState.Terminated
	return status.RestartCount > 2 && last != nil && last.ExitCode != 0 &&
		last.FinishedAt.Sub(last.StartedAt.Time) < shortLife && c.now.Sub(last.FinishedAt.Time) < shortLife
}

func (c *cluster) judgeStopped(h host) (finding Finding, detail string) {
	detail = cmp.Or(h.pod.Status.Reason, string(h.pod.Status.Phase))
	for _, status := range slices.Concat(h.pod.Status.InitContainerStatuses, h.pod.Status.ContainerStatuses) {
		if (status.Ready || status.State.Running != nil) && !c.inCrashLoop(status) {
			continue
		}
		if ended := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); ended != nil {
			return Finding{
				Severity: Problem, Reason: "PluginCrashing", Seen: "the plugin keeps exiting", Remedy: "read its last log",
				Command: c.onPlugin(h, lastLogArgs(status)),
			}, lastLogLine(ended)
		}
		if status.State.Waiting != nil {
			detail = status.State.Waiting.Reason
			break
		}
	}
	return Finding{
		Severity: Problem, Reason: "PluginNotStarted", Seen: "the plugin has not started",
		Remedy: "see its events, and check the chart's image and kubeletDir", Command: c.onPlugin(h, "describe pod"),
	}, detail
}
