package doctor

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"

	kerfversion "github.com/kerf-gpu/kerf/internal/version"
)

var (
	oldest        = version.MajorMinor(1, 34)
	oldestKubelet = oldest.WithPatch(3)
	// gatesOn is the first release that has all the gates on by default.
	gatesOn = version.MajorMinor(1, 36)
	// packing is the first release for kerf-scheduler and DeviceTaintRules.
	packing = version.MajorMinor(1, 37)
)

// olderThan ignores a vendor's suffix. It is false for what is not a version.
func olderThan(text string, least *version.Version) bool {
	parsed, err := version.ParseGeneric(text)
	return err == nil && parsed.LessThan(least)
}

func checkVersions(c *cluster, check *Check) string {
	c.judgeServer(check)
	kubelets := tally{}
	check.couldRead(c.nodes.err)
	for _, h := range c.hosts {
		if h.node != nil {
			kubelets[h.node.Status.NodeInfo.KubeletVersion]++
			c.judgeKubelet(check, Node{h.name, h.node.Status.NodeInfo.KubeletVersion})
		}
	}
	if check.couldRead(c.daemonSets.err, c.deployments.err, c.gpuNodes.err) {
		c.judgeSkew(check)
	}
	return fmt.Sprintf("Kubernetes %s, kubelet %s; kerf %s", c.server, kubelets, c.own)
}

func (c *cluster) judgeServer(check *Check) {
	name, upgrade := "Kubernetes "+c.server, fmt.Sprintf("upgrade the control plane to %s or later", kerfversion.SoundAccounting)
	const cost = ", so Kerf offers each GPU in one fixed form: no shares, and no partitions carved to fit"
	switch {
	case olderThan(c.server, oldest):
		check.add(Finding{Severity: Problem, Reason: "KubernetesTooOld", Seen: name + " lacks resource.k8s.io/v1, which came with 1.34", Remedy: upgrade})
		return
	case olderThan(c.server, gatesOn.WithPatch(2)):
		check.add(Finding{Severity: Warning, Reason: "SchedulerMiscounts", Seen: "the scheduler of " + name + " can give a shared GPU away twice" + cost, Remedy: upgrade})
	case olderThan(c.server, kerfversion.SoundAccounting):
		check.add(Finding{Severity: Warning, Reason: "SchedulerMiscounts", Seen: "the scheduler of " + name + " leaks the counters of a device that it rejects" + cost, Remedy: upgrade})
	}
	if olderThan(c.server, packing) {
		check.add(Finding{Severity: Note, Reason: "NoPacking", Seen: name + " cannot run kerf-scheduler, or consolidation in the mode act", Remedy: "upgrade to 1.37 if you want them"})
	}
}

func (c *cluster) judgeKubelet(check *Check, kubelet Node) {
	switch {
	case olderThan(kubelet.Detail, oldest):
		check.add(Finding{Severity: Problem, Reason: "KubeletTooOld", Seen: "a kubelet before 1.34 does not prepare claims by default", Remedy: "upgrade the nodes to 1.36 or later"}, kubelet)
	case olderThan(kubelet.Detail, oldestKubelet):
		check.add(Finding{Severity: Warning, Reason: "KubeletUntested", Seen: "a kubelet is older than 1.34.3, the oldest that Kerf is tested with", Remedy: "upgrade the nodes to 1.34.3 or later"}, kubelet)
	case olderThan(kubelet.Detail, gatesOn) && !olderThan(c.server, gatesOn):
		check.add(Finding{
			Severity: Warning, Reason: "KubeletLags", Seen: "a kubelet before 1.36 by default neither serves nvidia.com/gpu requests from claims nor reports a device's health",
			Remedy: "upgrade the nodes to 1.36 or later",
		}, kubelet)
	}
}

// judgeSkew compares the versions that the plugins report, as an image's tag may be anything. All programs come in one image.
func (c *cluster) judgeSkew(check *Check) {
	versions := tally{}
	for _, h := range c.hosts {
		if h.report == nil {
			continue
		}
		theirs := h.report.Plugin.Version
		versions[theirs]++
		if theirs != c.own {
			check.add(Finding{
				Severity: skewSeverity(c.own, theirs), Reason: "VersionSkew", Seen: fmt.Sprintf("this kerf is %s, and kerf-plugin is %s", c.own, theirs),
				Remedy: "use the kerf of the installed release, or upgrade the chart",
			}, Node{Name: h.name})
		}
	}
	if len(versions) > 1 {
		check.add(Finding{
			Severity: Warning, Reason: "MixedPlugins", Seen: "the plugins differ: " + versions.String(),
			Remedy: "let the rollout finish", Command: c.kubectl("rollout status daemonset/%s", c.fullname.Of("plugin")),
		})
	}
	template := c.pluginTemplate()
	if template == nil {
		return
	}
	compare := func(name, image string) {
		if plugin := template.Containers[0].Image; image != plugin {
			check.add(Finding{
				Severity: Warning, Reason: "MixedImages", Seen: fmt.Sprintf("%s has the image %s, and kerf-plugin has %s", name, image, plugin),
				Remedy: "give all the chart's image", Command: c.helm(""),
			})
		}
	}
	for _, d := range c.deployments.value {
		compare(d.Name, d.Spec.Template.Spec.Containers[0].Image)
	}
	for _, d := range c.daemonSets.value {
		compare(d.Name, d.Spec.Template.Spec.Containers[0].Image)
	}
}

// skewSeverity is a note between patch releases, and where a build is not a release.
func skewSeverity(own, theirs string) Severity {
	a, errOwn := version.ParseSemantic(own)
	b, errTheirs := version.ParseSemantic(theirs)
	if errOwn == nil && errTheirs == nil && (a.Major() != b.Major() || a.Minor() != b.Minor()) {
		return Warning
	}
	return Note
}
