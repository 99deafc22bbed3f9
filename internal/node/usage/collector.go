package usage

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	gpuInfo               = gauge("kerf_gpu_info", "Describes a GPU.")
	gpuAllocated          = gauge("kerf_gpu_allocated_ratio", "The part of the GPU that prepared claims hold.")
	gpuFree               = gauge("kerf_gpu_free_ratio", "The part of the GPU that no prepared claim holds.")
	gpuStranded           = gauge("kerf_gpu_stranded_ratio", "The part of the GPU that is free, but in no device that can be allocated.")
	gpuUtilization        = gauge("kerf_gpu_utilization_ratio", "How busy the GPU is.")
	gpuMemoryUsed         = gauge("kerf_gpu_memory_used_bytes", "The GPU's memory in use.")
	gpuMemoryTotal        = gauge("kerf_gpu_memory_total_bytes", "The GPU's memory.")
	gpuPower              = gauge("kerf_gpu_power_watts", "The power that the GPU draws.")
	gpuTemperature        = gauge("kerf_gpu_temperature_celsius", "The GPU's temperature.")
	gpuAllocatedSeconds   = counter("kerf_gpu_allocated_seconds_total", "GPU-seconds that claims held.")
	gpuUnallocatedSeconds = counter("kerf_gpu_unallocated_seconds_total", "GPU-seconds that no claim held.")
	gpuBusySeconds        = counter("kerf_gpu_busy_seconds_total", "GPU-seconds of work.")
	gpuHealthy            = gauge("kerf_gpu_healthy", "0 while the GPU is lost, hung, faulty or in need of recovery.")
	gpuTaint              = gauge("kerf_gpu_taint", "A taint on some of the GPU's devices.")

	claimAllocated        = gauge("kerf_claim_allocated_ratio", "The part of its GPU that the claim holds.")
	claimUtilization      = gauge("kerf_claim_utilization_ratio", "How busy the claim keeps its partition, or else its GPU.")
	claimMemoryUsed       = gauge("kerf_claim_memory_used_bytes", "GPU memory that the claim uses.")
	claimMemoryAllocated  = gauge("kerf_claim_memory_allocated_bytes", "GPU memory that the claim was granted.")
	claimIdle             = gauge("kerf_claim_idle_seconds", "How long the claim has done no work on the device.")
	claimAllocatedSeconds = counter("kerf_claim_allocated_seconds_total", "GPU-seconds that the claim held.")
	claimBusySeconds      = counter("kerf_claim_busy_seconds_total", "GPU-seconds of the claim's work.")

	claimPod       = gauge("kerf_claim_pod_info", "A pod that the claim is reserved for.")
	podUtilization = gauge("kerf_pod_utilization_ratio", "The pod's part of its claim's utilisation.")
	podMemoryUsed  = gauge("kerf_pod_memory_used_bytes", "The pod's part of its claim's GPU memory.")
)

// Collector exports a tracker's series. It never calls the driver.
type Collector struct {
	Tracker *Tracker
	Node    string
	// Conditions is by the GPUs' UUIDs.
	Conditions func() map[string]Condition
}

// Describe sends nothing, since a family's labels vary.
func (Collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c Collector) Collect(metrics chan<- prometheus.Metric) {
	out, conditions := scrape(metrics), c.Conditions()
	for _, a := range c.Tracker.allAccounts() {
		s := a.snapshot()
		condition, described := conditions[s.uuid]
		if s.gpu == nil || !described {
			continue
		}
		l := labels{}.with("node", c.Node, "gpu", strconv.Itoa(s.gpu.Index), "uuid", s.uuid)
		out.gpu(&s, condition, l)
		for i := range s.holdings {
			out.holding(&s, &s.holdings[i], l)
		}
		for i := range s.ended {
			out.account(&s.ended[i], l)
		}
		if c.Tracker.config.DCGM {
			out.dcgm(&s, condition, c.Node)
		}
	}
}

func (out scrape) gpu(s *gpuState, condition Condition, l labels) {
	out.value(gpuInfo, l.with("model", s.gpu.ProductName, "pci_bus_id", s.gpu.PCIBusID, "driver_version", s.gpu.DriverVersion), 1)
	out.value(gpuAllocated, l, round(s.heldFraction()))
	out.value(gpuFree, l, round(1-s.heldFraction()))
	out.value(gpuStranded, l, s.stranded(condition))
	out.figure(gpuUtilization, l, s.utilization.mean())
	out.figure(gpuMemoryUsed, l, s.sample.MemoryBytes)
	if s.gpu.MemoryBytes > 0 {
		out.value(gpuMemoryTotal, l, float64(s.gpu.MemoryBytes))
	}
	out.figure(gpuPower, l, s.power.mean())
	out.figure(gpuTemperature, l, s.sample.TemperatureCelsius)
	out.value(gpuAllocatedSeconds, l, s.allocated)
	out.value(gpuUnallocatedSeconds, l, s.unallocated)
	out.figure(gpuBusySeconds, l, s.busy)
	healthy := 0.0
	if condition.Healthy {
		healthy = 1
	}
	out.value(gpuHealthy, l, healthy)
	for _, taint := range condition.Taints {
		out.value(gpuTaint, l.with("key", taint.Key, "value", taint.Value), 1)
	}
}

// account returns the claim's labels.
func (out scrape) account(a *account, ofGPU labels) labels {
	l := ofGPU.with("namespace", a.namespace, "claim", a.claim, "claim_uid", a.claimUID, "device", a.hold.Device, "type", a.hold.Form, "profile", a.hold.Partition.Profile)
	out.value(claimAllocatedSeconds, l, a.allocated)
	out.figure(claimBusySeconds, l, a.busy)
	return l
}

func (out scrape) holding(s *gpuState, h *holding, ofGPU labels) {
	l := out.account(&h.account, ofGPU)
	out.value(claimAllocated, l, round(h.fraction))
	out.figure(claimUtilization, l, h.utilization.mean())
	out.figure(claimMemoryUsed, l, h.memoryBytes)
	if h.hold.Grant.MemoryBytes > 0 {
		out.value(claimMemoryAllocated, l, float64(h.hold.Grant.MemoryBytes))
	}
	out.figure(claimIdle, l, h.idleSeconds(s.sample))
	for _, pod := range h.pods {
		l := l.with("pod", pod.Name, "pod_uid", pod.UID)
		out.value(claimPod, l, 1)
		out.figure(podUtilization, l, pod.utilization.mean())
		out.figure(podMemoryUsed, l, pod.memoryBytes)
	}
}
