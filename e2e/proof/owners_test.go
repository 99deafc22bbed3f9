package proof

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/internal/sim"
)

// reallocate gives a running claim other devices, while a container has the old ones.
func (m *model) reallocate(*board) bool {
	holders := slices.DeleteFunc(m.in(running), func(c *claim) bool {
		return len(c.grants) < len(c.devices) || c.has(func(d device) bool { return d.form == monitor })
	})
	if len(holders) == 0 {
		return false
	}
	c := pick(m, holders...)
	old := *c
	devices, found := m.drawOtherDevices(&old)
	if !found {
		return false
	}
	m.heal()
	stop := m.runContainer(c)
	c.devices, c.grants = devices, map[device]sim.Instance{}
	m.note("reallocate %s to %v", &old, devices)
	m.assign(c)
	// The kubelet calls Prepare for a claim that it knows only if it has restarted.
	if m.chance(0.5) {
		m.Must(m.plugin.Prepare(m.t.Context(), c.object))
	} else {
		m.Must(os.Mkdir(filepath.Join(m.podsDir(), fmt.Sprint("pod-", m.operations)), 0o750))
	}
	m.eventually(func() error {
		clear(c.grants)
		return m.grant(c)
	})

	held := old.devices[0]
	m.awaitTaint(held, "kerf.dev/held", true)
	if held.form != shared {
		m.checkRefused(held, "held by claim")
	}
	m.Must(m.checkGrants(&old, m.GPUs()))
	stop()
	for _, d := range old.devices {
		m.awaitTaint(d, "kerf.dev/held", false)
	}
	return true
}

// drawOtherDevices looks for as many free ones as a claim has.
func (m *model) drawOtherDevices(c *claim) ([]device, bool) {
	next := *c
	next.devices = nil
	for range 50 {
		trial, d := next, m.drawDevice(pick(m, m.boards...))
		trial.devices = append(slices.Clone(next.devices), d)
		if d.form != monitor && !slices.Contains(next.devices, d) && !slices.Contains(c.devices, d) && !next.has(d.competes) && m.fits(&trial, m.in(running, unsure)) {
			next = trial
		}
		if len(next.devices) == len(c.devices) {
			return next.devices, true
		}
	}
	return nil, false
}

// stray has this very process, which has no claim, use a GPU or one of its partitions.
func (m *model) stray(b *board) bool {
	d, instance, pid := device{gpu: b.Index, form: whole}, sim.WholeGPU, os.Getpid()
	if instances := m.GPUs()[b.Index].Instances; len(instances) > 0 {
		chosen := pick(m, instances...)
		d, instance = deviceOf(b.Index, chosen), chosen.ID
	}
	if b.troubled || m.Machine.Hold(b.Index, instance, sim.Process{PID: pid, MemoryMiB: 1024}) != nil {
		return false
	}
	if m.crashing && m.chance(0.3) {
		m.stop()
		m.restart()
	}
	m.awaitTaint(d, "kerf.dev/stray-process", true)
	m.checkRefused(d, fmt.Sprint("process ", pid))
	m.check()
	m.Must(m.Machine.Release(b.Index, pid))
	m.awaitTaint(d, "kerf.dev/stray-process", false)
	return true
}

// checkRefused has a new claim ask for a device, as if the scheduler had missed its taint.
func (m *model) checkRefused(d device, cause string) {
	rival := m.allocate(nil, d)
	m.eventually(func() error {
		err := m.prepare(rival)
		if err == nil {
			m.t.Fatalf("%s was given a device that is in use", rival)
		}
		if !strings.Contains(err.Error(), cause) {
			return fmt.Errorf("the refusal of %s lacks %q: %w", rival, cause, err)
		}
		return nil
	})
}

// awaitTaint takes a device that is not published for one without the taint.
func (m *model) awaitTaint(d device, key string, want bool) {
	name := m.names([]device{d})[0]
	m.eventually(func() error {
		list, err := m.Client.ResourceV1().ResourceSlices().List(m.t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		tainted := slices.ContainsFunc(list.Items, func(slice resourceapi.ResourceSlice) bool {
			return slices.ContainsFunc(slice.Spec.Devices, func(published resourceapi.Device) bool {
				return published.Name == name && slices.ContainsFunc(published.Taints, func(t resourceapi.DeviceTaint) bool { return t.Key == key })
			})
		})
		if tainted != want {
			return fmt.Errorf("%s has the taint %s: %t", d, key, tainted)
		}
		return nil
	})
}
