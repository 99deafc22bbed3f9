package doctor

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/installed"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// advice is what to make of a plugin's notice. NODE in a command is the node's name.
type advice struct {
	check                 string
	severity              Severity
	seen, remedy, command string
}

const (
	takeOff       = "drain the node and take one of the two off it"
	driverUpgrade = "DriverUpgrade"
)

// advices are by the notices' reasons.
var advices = map[string]advice{
	"LimitedForms":    {"gates", Warning, "the plugins offer each GPU in one fixed form", "do as they say; they ask the API server again every 5 minutes", ""},
	"RuntimeLacksCDI": {"cdi", Problem, "the container runtime has CDI off", "set enable_cdi = true in containerd's CRI config, and restart containerd", ""},

	"NoGPUs":           {"driver-root", Problem, "the plugin finds no working NVIDIA driver", "install the driver and check nvidia-smi on the node, or correct the chart's driverRoot", ""},
	driverUpgrade:      {"driver-root", Warning, "the plugin offers no GPU while the driver is upgraded", "if you set that label, remove it when you are done; under the GPU Operator, if it lasts, read the log of k8s-driver-manager", "kubectl get pods -A --field-selector spec.nodeName=NODE"},
	"DriverIncomplete": {"driver-root", Problem, "the driver's root lacks files that containers need", "repair the driver, or correct the chart's driverRoot", ""},
	"MPSUnavailable":   {"driver-root", Warning, "the driver cannot run MPS, so the node offers no MPS shares", "do as the plugin says, if claims use MPS", ""},

	"DevicePluginFound": {"rivals", Problem, "NVIDIA's device plugin runs beside Kerf", takeOff + "; under the GPU Operator:", "kubectl label node NODE nvidia.com/gpu.deploy.device-plugin=false --overwrite"},
	"MIGManagerFound":   {"rivals", Problem, "NVIDIA's MIG manager runs beside Kerf", takeOff + "; under the GPU Operator:", "kubectl label node NODE nvidia.com/gpu.deploy.mig-manager=false --overwrite"},
	"DRADriverFound":    {"rivals", Problem, "NVIDIA's DRA driver runs beside Kerf", takeOff + ", by its DaemonSet's affinity or the GPU Operator's label nvidia.com/gpu.deploy.dra-driver=false", "kubectl get pods -A --field-selector spec.nodeName=NODE"},

	"AwaitingPlan": {"plugins", Problem, "GPUs are not offered until kerf-controller has planned them", "get kerf-controller running, or delete all GPUPolicies", "kubectl get gpupolicies"},

	"MPSNotRunning": {"plugins", Warning, "a node has no running kerf-mps pod, so it offers no MPS shares", "see the events of the DaemonSet kerf-mps and of its pod", "kubectl get pods -A --field-selector spec.nodeName=NODE"},

	"PolicyNotApplied": {"plugins", Warning, "the cluster has GPUPolicies and no controller, so GPUs are offered without them", "set the chart's controller.enabled=true, or delete all GPUPolicies", "kubectl get gpupolicies"},

	"GPUUnreadable":   {"gpus", Problem, "a GPU cannot be read", "check nvidia-smi and dmesg on the node", ""},
	"GPULost":         {"gpus", Problem, "the driver has lost a GPU", "drain and reboot the node", drain},
	"GPUUnresponsive": {"gpus", Problem, "a GPU does not answer", "if it lasts, drain and reboot the node", drain},
	"GPUFault":        {"gpus", Problem, "a GPU has a fault", "reset it if the driver asks for that; otherwise the fault ends after the chart's health.quiet", describe},
	"HardwareRefused": {"gpus", Problem, "a GPU refuses a change", "end the process that holds it; Kerf tries again by itself", describe},
	"CannotPrepare":   {"gpus", Problem, "a node cannot prepare claims, so it offers some or all of its devices to nobody", "do as the plugin says; it offers them again by itself", describe},
	"StrayProcess":    {"gpus", Problem, "a process without a claim uses a GPU, so no new claim gets it", "end the process, or its pod; the GPU is then offered again", describe},
	"DeviceStillHeld": {"gpus", Warning, "a container may still have a device that its claim has lost", "none if it passes; otherwise end the container", describe},
	"FabricNotReady":  {"gpus", Problem, "a GPU has not registered with its NVLink fabric", "do as the plugin says", describe},
	"PolicyNotMet":    {"gpus", Warning, "a GPUPolicy is not met", "change the policy", "kubectl get gpupolicies"},
}

const (
	drain    = "kubectl drain NODE --ignore-daemonsets"
	describe = "kubectl describe gpunode NODE"
)

func (h host) notices() []v1alpha1.Notice {
	if h.report == nil {
		return nil
	}
	return h.report.Notices
}

func (h host) adviceOn(notice v1alpha1.Notice) advice {
	if known, ok := advices[notice.Reason]; ok {
		return known
	}
	// A reason that this release does not know is a problem if it is why the node is unhealthy.
	severity := Warning
	if healthy := meta.FindStatusCondition(h.report.Conditions, v1alpha1.NodeHealthy); healthy != nil && healthy.Status == metav1.ConditionFalse && healthy.Reason == notice.Reason {
		severity = Problem
	}
	return advice{"gpus", severity, "the plugin reports " + notice.Reason, "do as it says", describe}
}

// addNotices passes on those of the plugins' notices that belong to a check.
func (c *cluster) addNotices(check *Check) {
	for _, h := range c.hosts {
		var told []v1alpha1.Notice
		for _, notice := range h.notices() {
			// Each of a node's GPUs misses the same files.
			if _, ofNode, named := strings.Cut(notice.Message, ": "); named && notice.Reason == "DriverIncomplete" {
				notice.Message = ofNode
			}
			if a := h.adviceOn(notice); a.check == check.Name && !slices.Contains(told, notice) {
				told = append(told, notice)
				check.add(Finding{Severity: a.severity, Reason: notice.Reason, Seen: a.seen, Remedy: a.remedy, Command: strings.ReplaceAll(a.command, "NODE", h.name)}, Node{h.name, notice.Message})
			}
		}
	}
}

// reportingHosts adds the check's notices, and returns the nodes whose plugins have written a status.
func (c *cluster) reportingHosts(check *Check) (reporting []host) {
	if !check.couldRead(c.notInstalled(), c.gpuNodes.err) {
		return nil
	}
	c.addNotices(check)
	unheard := Finding{Severity: Unchecked, Reason: "NoReport", Seen: "no running plugin has reported", Remedy: "see the check plugins"}
	for _, h := range c.hosts {
		if h.report != nil {
			reporting = append(reporting, h)
		} else if !c.leftOut(h) {
			check.add(unheard, Node{Name: h.name})
		}
	}
	if len(reporting) == 0 {
		check.add(unheard)
	}
	return reporting
}

func (c *cluster) notInstalled() error {
	if errors.Is(c.namespace.err, installed.ErrAbsent) {
		return c.namespace.err
	}
	return nil
}

func checkDriver(c *cluster, check *Check) string {
	roots := tally{}
	for _, h := range c.reportingHosts(check) {
		root := "a driver"
		if gpus := h.report.GPUs; len(gpus) > 0 && gpus[0].Attributes["driverVersion"].VersionValue != nil {
			root = "driver " + *gpus[0].Attributes["driverVersion"].VersionValue
		}
		if h.report.Plugin.DriverRoot != "" {
			root += " under " + h.report.Plugin.DriverRoot
		}
		roots[root]++
	}
	return roots.String()
}

func checkRivals(c *cluster, check *Check) string {
	reporting := c.reportingHosts(check)
	if template := c.pluginTemplate(); template != nil {
		if value, _ := installed.Flag(template, "preflight"); value == "false" {
			check.add(Finding{Severity: Unchecked, Reason: "PreflightOff", Seen: "the plugins are told not to look for rivals", Remedy: "take --preflight=false out of the chart's plugin.extraArgs"})
		}
	}
	return "no device plugin, DRA driver or MIG manager of NVIDIA's on " + plural.Count(len(reporting), "node")
}

func checkGPUs(c *cluster, check *Check) string {
	gpus, reporting := 0, c.reportingHosts(check)
	for _, h := range reporting {
		gpus += len(h.report.GPUs)
	}
	c.noteWithheld(check)
	c.noteDrained(check)
	c.noteUnusedLayouts(check)
	return fmt.Sprintf("%s on %s, with no fault", plural.Count(gpus, "GPU"), plural.Count(len(reporting), "node"))
}

// noteWithheld is the only sign of why sound GPUs are on offer to nobody.
func (c *cluster) noteWithheld(check *Check) {
	for _, node := range c.gpuNodes.value {
		withheld := map[string]int{}
		for _, plan := range node.Spec.GPUs {
			if plan.Withheld {
				withheld[plan.Policy]++
			}
		}
		for _, policy := range slices.Sorted(maps.Keys(withheld)) {
			finding := Finding{
				Severity: Note, Reason: "GPUsWithheld", Seen: "the GPUPolicy " + policy + " withholds GPUs from new claims",
				Remedy: "if that is not meant, change or delete it", Command: "kubectl describe gpupolicy " + policy,
			}
			if c.lacksController() {
				finding = Finding{
					Severity: Warning, Reason: "PlanWithoutController", Seen: "the last plan of a controller that is gone withholds GPUs, whatever has become of the GPUPolicy " + policy,
					Remedy: "set the chart's controller.enabled=true; or delete the GPUNode, and then the node's plugin pod", Command: "kubectl delete gpunode " + node.Name,
				}
			}
			check.add(finding, Node{node.Name, plural.Count(withheld[policy], "GPU")})
		}
	}
}

// hasKnownCause says that one of the plugin's notices gives the cause of a node's other troubles.
func (h host) hasKnownCause() bool {
	return slices.ContainsFunc(h.notices(), func(n v1alpha1.Notice) bool {
		a := h.adviceOn(n)
		return a.severity == Problem && a.check != "gpus" || n.Reason == driverUpgrade
	})
}

func (c *cluster) lacksController() bool {
	return c.deployments.err == nil && !slices.ContainsFunc(c.deployments.value, func(d *appsv1.Deployment) bool { return d.Name == c.fullname.Of("controller") })
}
