package doctor

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

func checkCDI(c *cluster, check *Check) string {
	c.addNotices(check)
	check.couldRead(c.nodes.err)
	// Before Kerf is installed, the runtimes' versions are all there is to go by.
	if c.notInstalled() == nil {
		check.couldRead(c.gpuNodes.err, c.daemonSets.err)
	}
	runtimes := tally{}
	for _, h := range c.hosts {
		if h.node == nil || c.leftOut(h) {
			continue
		}
		var said v1alpha1.PluginStatus
		if h.report != nil {
			said = h.report.Plugin
		}
		runtime := h.node.Status.NodeInfo.ContainerRuntimeVersion
		runtimes[runtime]++
		if said.CDIEnabled == nil {
			judgeRuntime(check, Node{h.name, runtime})
		}
		if ours := c.cdiDir(); ours != "" && len(said.CDISpecDirs) > 0 && !slices.ContainsFunc(said.CDISpecDirs, func(dir string) bool { return sameDir(dir, ours) }) {
			check.add(Finding{
				Severity: Problem, Reason: "CDIDirUnread", Seen: "the container runtime does not read " + ours + ", where Kerf writes its CDI specs",
				Remedy: "add it to containerd's cdi_spec_dirs, or set the chart's cdiDir to one of those",
			}, Node{h.name, "it reads " + strings.Join(said.CDISpecDirs, ", ")})
		}
	}
	return runtimes.String()
}

// judgeRuntime goes by the version of a runtime that has not said whether it has CDI on.
func judgeRuntime(check *Check, runtime Node) {
	switch name, release, _ := strings.Cut(runtime.Detail, "://"); {
	case name == "cri-o":
	case name != "containerd":
		check.add(Finding{Severity: Warning, Reason: "RuntimeUnknown", Seen: "the container runtime is not known to inject CDI devices", Remedy: "use containerd 2.0 or later, or CRI-O"}, runtime)
	case olderThan(release, version.MajorMinor(1, 7)):
		check.add(Finding{Severity: Problem, Reason: "RuntimeTooOld", Seen: "containerd before 1.7 starts containers without their GPUs", Remedy: "upgrade containerd to 2.0 or later"}, runtime)
	case olderThan(release, version.MajorMinor(2, 0)):
		check.add(Finding{
			Severity: Warning, Reason: "CDIUnconfirmed", Seen: "containerd 1.7 has CDI off by default, and has not said that it is on",
			Remedy: "set enable_cdi = true in its CRI config, or upgrade it to 2.0 or later",
		}, runtime)
	}
}

func (c *cluster) cdiDir() string {
	if template := c.pluginTemplate(); template != nil {
		if i := slices.IndexFunc(template.Volumes, func(v corev1.Volume) bool { return v.Name == "cdi" && v.HostPath != nil }); i >= 0 {
			return template.Volumes[i].HostPath.Path
		}
	}
	return ""
}

// sameDir knows that /var/run is a link to /run.
func sameDir(a, b string) bool {
	resolve := func(dir string) string {
		if rest, linked := strings.CutPrefix(path.Clean(dir)+"/", "/var/run/"); linked {
			dir = "/run/" + rest
		}
		return path.Clean(dir)
	}
	return resolve(a) == resolve(b)
}
