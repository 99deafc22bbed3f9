package usage

import (
	"slices"
	"strconv"
	"strings"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

var (
	dcgmUtilization       = gauge("DCGM_FI_DEV_GPU_UTIL", "Utilisation, in percent.")
	dcgmMemoryUtilization = gauge("DCGM_FI_DEV_MEM_COPY_UTIL", "Time that memory was read or written, in percent.")
	dcgmEncoder           = gauge("DCGM_FI_DEV_ENC_UTIL", "The encoders' utilisation, in percent.")
	dcgmDecoder           = gauge("DCGM_FI_DEV_DEC_UTIL", "The decoders' utilisation, in percent.")
	dcgmMemoryUsed        = gauge("DCGM_FI_DEV_FB_USED", "Memory in use, in MiB.")
	dcgmMemoryFree        = gauge("DCGM_FI_DEV_FB_FREE", "Memory not in use, in MiB.")
	dcgmTemperature       = gauge("DCGM_FI_DEV_GPU_TEMP", "Temperature, in degrees Celsius.")
	dcgmPower             = gauge("DCGM_FI_DEV_POWER_USAGE", "Power, in watts.")
	dcgmEnergy            = counter("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "Energy since the driver was loaded, in millijoules.")
	dcgmClock             = gauge("DCGM_FI_DEV_SM_CLOCK", "The multiprocessors' clock, in MHz.")
	dcgmXID               = gauge("DCGM_FI_DEV_XID_ERRORS", "The worst standing XID, or 0.")
	dcgmGraphics          = gauge("DCGM_FI_PROF_GR_ENGINE_ACTIVE", "Utilisation, from 0 to 1.")
	dcgmTensor            = gauge("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", "The tensor cores' activity, from 0 to 1.")
	dcgmDRAM              = gauge("DCGM_FI_PROF_DRAM_ACTIVE", "The memory interface's activity, from 0 to 1.")
)

func (out scrape) dcgm(s *gpuState, condition Condition, node string) {
	// NVML, and so dcgm-exporter, gives a PCI domain eight digits.
	busID := strings.Repeat("0", max(0, len("00000000:00:00.0")-len(s.gpu.PCIBusID))) + strings.ToUpper(s.gpu.PCIBusID)
	l := labels{}.with("gpu", strconv.Itoa(s.gpu.Index), "UUID", s.uuid, "pci_bus_id", busID,
		"device", "nvidia"+strconv.Itoa(condition.Layout.Minor), "modelName", s.gpu.ProductName, "hostname", node, "Hostname", node)
	whole := l
	if len(s.holdings) == 1 && s.holdings[0].hold.Form == string(gpu.Whole) {
		whole = s.holdings[0].dcgmLabels(l)
	}
	out.figure(dcgmTemperature, whole, s.sample.TemperatureCelsius)
	out.figure(dcgmPower, whole, s.power.mean())
	out.figure(dcgmEnergy, whole, s.sample.EnergyJoules.Times(1000))
	out.figure(dcgmClock, whole, s.sample.ClockMegahertz)
	out.figure(dcgmEncoder, whole, percent(s.sample.Encoder))
	out.figure(dcgmDecoder, whole, percent(s.sample.Decoder))
	out.value(dcgmXID, whole, float64(condition.XID))

	if !s.sample.MIG {
		out.dcgmDevice(l, whole, s.holdings, s.sample.Activity, s.gpu.MemoryBytes-s.sample.ReservedBytes, gpu.Load{
			Utilization: s.utilization.mean(), MemoryUtilization: s.memoryUtilization.mean(), MemoryBytes: s.sample.MemoryBytes,
		}, true)
		return
	}
	for _, instance := range s.layout.Instances {
		l := l.with("GPU_I_PROFILE", instance.Profile, "GPU_I_ID", strconv.Itoa(instance.ID))
		holdings := slices.DeleteFunc(slices.Clone(s.holdings), func(h holding) bool { return gpu.Partition(h.hold.Partition) != instance.Partition })
		whole := l
		if len(holdings) == 1 && !holdings[0].hold.Split {
			whole = holdings[0].dcgmLabels(l)
		}
		activity := s.sample.Instances[instance.ID]
		load := gpu.Load{Utilization: activity.Graphics, MemoryBytes: s.sample.Idle.MemoryBytes}
		for _, process := range s.sample.Processes {
			if process.InstanceID == instance.ID {
				load.MemoryBytes = load.MemoryBytes.Plus(process.MemoryBytes)
			}
		}
		profile, _ := s.gpu.Profile(instance.ProfileID)
		out.dcgmDevice(l, whole, holdings, activity, profile.MemoryBytes, load, false)
	}
}

// dcgmDevice reports a GPU or a partition. Each figure comes by pod if it can,
// or else by claim, or else for the device, and so only once.
func (out scrape) dcgmDevice(l, whole labels, holdings []holding, activity gpu.Activity, memoryBytes int64, load gpu.Load, unpartitioned bool) {
	out.figure(dcgmTensor, whole, activity.Tensor)
	out.figure(dcgmDRAM, whole, activity.DRAM)

	ofClaims, ofPods := make([]labels, len(holdings)), make([][]labels, len(holdings))
	for i := range holdings {
		ofClaims[i] = holdings[i].dcgmLabels(l)
		if pods := holdings[i].pods; len(pods) > 1 {
			for _, pod := range pods {
				ofPods[i] = append(ofPods[i], ofClaims[i].with("pod", pod.Name, "container", pod.container))
			}
		}
	}
	// These labels have no UID and no compute instance, so several things may have the same.
	sums := totals{}
	defer sums.send(out)
	split := func(f *family, factor float64, device gpu.Figure, of func(*use) gpu.Figure) {
		sent := false
		send := func(l labels, figure gpu.Figure) bool {
			sums.add(f, l, gpu.Figure{Value: round(figure.Value * factor), Known: figure.Known})
			sent = sent || figure.Known
			return figure.Known
		}
		for i := range holdings {
			byPod := false
			for j, l := range ofPods[i] {
				byPod = send(l, of(&holdings[i].pods[j].use)) || byPod
			}
			if !byPod {
				send(ofClaims[i], of(&holdings[i].use))
			}
		}
		if !sent {
			send(l, device)
		}
	}
	utilization := func(u *use) gpu.Figure { return u.utilization.mean() }
	split(dcgmGraphics, 1, load.Utilization, utilization)
	split(dcgmMemoryUsed, 1.0/gpu.MiB, load.MemoryBytes, func(u *use) gpu.Figure { return u.memoryBytes })
	if unpartitioned {
		split(dcgmUtilization, 100, load.Utilization, utilization)
		split(dcgmMemoryUtilization, 100, load.MemoryUtilization, func(u *use) gpu.Figure { return u.memoryUtilization.mean() })
	}

	free := func(l labels, total int64, used gpu.Figure) {
		sums.add(dcgmMemoryFree, l, gpu.Figure{Value: max(0, float64(total)-used.Value) / gpu.MiB, Known: used.Known && total > 0})
	}
	if len(holdings) == 0 || holdings[0].hold.Split {
		free(l, memoryBytes, load.MemoryBytes)
		return
	}
	for i := range holdings {
		granted := holdings[i].hold.Grant.MemoryBytes
		if unpartitioned {
			granted = min(granted, memoryBytes)
		}
		free(ofClaims[i], granted, holdings[i].memoryBytes)
	}
}

// dcgmLabels names the claim, and its pod if it has only one.
func (h *holding) dcgmLabels(l labels) labels {
	var pod podUse
	if len(h.pods) == 1 {
		pod = h.pods[0]
	}
	return l.with("dra_claim_name", h.claim, "dra_claim_namespace", h.namespace, "namespace", h.namespace, "pod", pod.Name, "container", pod.container)
}
