package scaler

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
)

// parallelism bounds the requests in flight for one answer.
const parallelism = 32

// Usage gives a node's report on some of its pods.
type Usage interface {
	Report(ctx context.Context, node string, pods ...types.UID) (report.Node, error)
}

// sampleDevices asks each node that has some of the pods, once.
func sampleDevices(ctx context.Context, usage Usage, t trigger, pods []pod) []sample {
	nodes := map[string][]int{}
	for i, p := range pods {
		nodes[p.node] = append(nodes[p.node], i)
	}
	samples := make([]sample, len(pods))
	var group errgroup.Group
	group.SetLimit(parallelism)
	for node, members := range nodes {
		group.Go(func() error {
			var uids []types.UID
			for _, i := range members {
				uids = append(uids, pods[i].uid)
			}
			answer, err := usage.Report(ctx, node, uids...)
			for n, s := range sampleNode(t, uids, answer) {
				if err != nil {
					s = sample{err: err}
				}
				samples[members[n]] = s
			}
			return nil
		})
	}
	_ = group.Wait() // Failures are in the samples.
	return samples
}

func sampleNode(t trigger, uids []types.UID, node report.Node) []sample {
	held := map[types.UID][]report.Device{}
	for _, p := range node.Pods {
		held[p.UID] = p.Devices
	}
	samples := make([]sample, len(uids))
	working := make([][]report.Device, len(uids))
	idle := make([]int, len(uids))
	sharers := map[string]int{}
	for i, uid := range uids {
		var devices []report.Device
		devices, samples[i].err = t.choose(held[uid])
		working[i], idle[i] = t.withoutIdle(devices)
		for _, d := range working[i] {
			sharers[d.GPUUUID]++
		}
	}
	for i := range uids {
		values := make([]float64, idle[i])
		for _, d := range working[i] {
			value := metrics[t.metric].ofDevice(d)
			switch {
			case value == nil:
				samples[i].err = fmt.Errorf("%s reports no %s; it is stale, or the hardware cannot measure it", d.Name, t.metric)
			case t.metric == powerDraw:
				// Or a GPU's watts would count once for each replica on it.
				values = append(values, *value/float64(sharers[d.GPUUUID]))
			default:
				values = append(values, *value)
			}
		}
		if samples[i].err == nil {
			samples[i].value = aggregations[t.aggregation](values)
		}
	}
	return samples
}

// choose applies gpuIndex, which counts a pod's own devices, because a pod does
// not choose which GPUs of a node it gets.
func (t trigger) choose(devices []report.Device) ([]report.Device, error) {
	switch {
	case len(devices) == 0:
		return nil, errors.New("its node's plugin knows of no GPU that it holds")
	case t.gpuIndex == allGPUs:
		return devices, nil
	case t.gpuIndex >= len(devices):
		return nil, fmt.Errorf("gpuIndex is %d, but the pod's last device is number %d", t.gpuIndex, len(devices)-1)
	}
	return devices[t.gpuIndex : t.gpuIndex+1], nil
}

// withoutIdle returns the devices whose figures count, and how many count as
// nothing. For a figure of the whole GPU, one device stands for each GPU.
func (t trigger) withoutIdle(devices []report.Device) (working []report.Device, idle int) {
	m := metrics[t.metric]
	sameGPU := func(a, b report.Device) bool { return m.ofGPU && a.GPUUUID == b.GPUUUID }
	working = slices.DeleteFunc(slices.Clone(devices), func(d report.Device) bool {
		return m.staysUpIdle && t.idleAfter > 0 && d.IdleSeconds != nil && *d.IdleSeconds >= t.idleAfter.Seconds()
	})
	working = slices.CompactFunc(working, sameGPU)
	return working, len(slices.CompactFunc(slices.Clone(devices), sameGPU)) - len(working)
}
