package prometheus

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"time"
)

// DCGM is a history of dcgm-exporter 4.8 with its default counters. The series are those of its
// internal/pkg/rendermetrics and transformation, as the ServiceMonitor of its chart stores them.
type DCGM struct {
	Start, End time.Time
	// Interval is the time between scrapes, and a minute if it is 0.
	Interval time.Duration
	Devices  []Device

	// HonorLabels keeps a pod's labels as they are. Otherwise they become exported_pod and so on.
	HonorLabels bool
	// OldLabels gives Hostname, as older versions do, and pod_name, as with --use-old-namespace.
	OldLabels bool
	// Replica is a label that tells one of several Prometheuses.
	Replica string
}

// Device is a GPU, or one partition of it.
type Device struct {
	Node  string
	Index int
	// Model is as in "NVIDIA A100-SXM4-40GB". MemoryMiB is the device's used and free memory together.
	Model     string
	MemoryMiB float64
	// Profile and Instance are a partition's.
	Profile  string
	Instance int
	// Pods hold it. While several do, each has its series, as with --kubernetes-virtual-gpus.
	Pods []Pod
}

// Pod is one's time on a device.
type Pod struct {
	Namespace, Name string
	// From and To are the history's own if they are zero.
	From, To time.Time
	// Use gives the memory, and the utilisation of the device from 0 to 1.
	Use func(at time.Time) (memoryMiB, busy float64)
	// OwnerKind and OwnerName, if set, give it kube-state-metrics' series. A Deployment's has a ReplicaSet between.
	OwnerKind, OwnerName string
}

// Steady is a Use that does not change.
func Steady(memoryMiB, busy float64) func(time.Time) (float64, float64) {
	return func(time.Time) (float64, float64) { return memoryMiB, busy }
}

// UUID is the GPU's.
func (d Device) UUID() string { return fmt.Sprintf("GPU-%s-%d", d.Node, d.Index) }

// OpenMetrics joins histories into what Backfill takes.
func OpenMetrics(histories ...DCGM) []byte {
	var text bytes.Buffer
	for _, h := range histories {
		for _, d := range h.Devices {
			h.writeDevice(&text, d)
			for _, pod := range d.Pods {
				h.writeOwners(&text, pod)
			}
		}
	}
	return append(text.Bytes(), "# EOF\n"...)
}

func (h DCGM) runs(pod Pod, at time.Time) bool {
	return !at.Before(pod.From) && (pod.To.IsZero() || at.Before(pod.To))
}

func (h DCGM) writeDevice(text *bytes.Buffer, d Device) {
	for at := h.Start; !at.After(h.End); at = at.Add(cmp.Or(h.Interval, time.Minute)) {
		var holders []Pod
		var memory, busy float64
		for _, pod := range d.Pods {
			if h.runs(pod, at) {
				m, b := pod.Use(at)
				holders, memory, busy = append(holders, pod), memory+m, busy+b
			}
		}
		if len(holders) == 0 {
			holders = []Pod{{}}
		}
		for _, pod := range holders {
			labels := h.labels(d, pod)
			emit := func(name string, value float64) {
				fmt.Fprintf(text, "DCGM_FI_%s{%s} %v %d\n", name, labels, value, at.Unix())
			}
			emit("DEV_FB_USED", memory)
			emit("DEV_FB_FREE", max(0, d.MemoryMiB-memory))
			emit("PROF_GR_ENGINE_ACTIVE", busy)
			if d.Profile == "" {
				emit("DEV_GPU_UTIL", float64(int64(100*busy+0.5)))
			}
		}
	}
}

func (h DCGM) labels(d Device, pod Pod) string {
	labels := fmt.Sprintf(`gpu="%d",UUID=%q,device="nvidia%[1]d",modelName=%[3]q,job="dcgm-exporter",instance="%s:9400"`, d.Index, d.UUID(), d.Model, d.Node)
	host, names := "hostname", [3]string{"exported_namespace", "exported_pod", "exported_container"}
	if h.OldLabels {
		host, names = "Hostname", [3]string{"pod_namespace", "pod_name", "container_name"}
	} else if h.HonorLabels {
		names = [3]string{"namespace", "pod", "container"}
	}
	labels += fmt.Sprintf(",%s=%q", host, d.Node)
	if d.Profile != "" {
		labels += fmt.Sprintf(`,GPU_I_PROFILE=%q,GPU_I_ID="%d"`, d.Profile, d.Instance)
	}
	if h.Replica != "" {
		labels += fmt.Sprintf(",prometheus_replica=%q", h.Replica)
	}
	if pod.Name != "" {
		labels += fmt.Sprintf(`,%s=%q,%s=%q,%s="main"`, names[0], pod.Namespace, names[1], pod.Name, names[2])
	}
	if pod.Name == "" || names[1] != "pod" {
		labels += fmt.Sprintf(`,namespace="gpu-operator",pod="nvidia-dcgm-exporter-%s",container="nvidia-dcgm-exporter"`, d.Node)
	}
	return labels
}

// writeOwners gives the pod's series one sample, at its end.
func (h DCGM) writeOwners(text *bytes.Buffer, pod Pod) {
	at, kind, name := h.End, pod.OwnerKind, pod.OwnerName
	if !pod.To.IsZero() && pod.To.Before(at) {
		at = pod.To
	}
	emit := func(metric, label, child, kind, name string) {
		fmt.Fprintf(text, "%s{namespace=%q,%s=%q,owner_kind=%q,owner_name=%q,owner_is_controller=\"true\",instance=%q,prometheus_replica=%q} 1 %d\n",
			metric, pod.Namespace, label, child, kind, name, pod.Name, h.Replica, at.Unix())
	}
	switch kind {
	case "":
		return
	case "Deployment":
		kind, name = "ReplicaSet", pod.Name[:max(0, strings.LastIndex(pod.Name, "-"))]
		emit("kube_replicaset_owner", "replicaset", name, pod.OwnerKind, pod.OwnerName)
	}
	emit("kube_pod_owner", "pod", pod.Name, kind, name)
}
