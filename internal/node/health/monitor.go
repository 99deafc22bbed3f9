// Package health turns the XIDs that kerf-plugin hears of into faults. A fault is
// stored, so it outlives the plugin, and ends when the GPU has recovered.
package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// Sensor is the source of one GPU's health.
type Sensor interface {
	// Wait returns nil if no XID comes in time.
	Wait(timeout time.Duration) (*gpu.XID, error)
	Recovery() (gpu.Recovery, error)
	// Millijoules counts from when the driver last started the GPU.
	Millijoules() (uint64, error)
	// Close makes the next Wait register anew.
	Close()
}

// Monitor holds what a node's GPUs share: the rules and the stored faults.
type Monitor struct {
	rules   Rules
	store   *record.Store[record.Faults]
	atStart map[string]record.Faults
}

// Open reads the faults stored in a directory. It returns a description of
// each damaged record, which is set aside.
func Open(dir string, rules Rules) (*Monitor, []string, error) {
	store := record.NewStore[record.Faults](dir)
	contents, err := store.Open()
	if err != nil {
		return nil, nil, fmt.Errorf("read the GPUs' faults: %w", err)
	}
	return &Monitor{rules: rules, store: store, atStart: contents.Records}, contents.SetAside(), nil
}

// Watch follows one GPU.
type Watch struct {
	*Monitor
	uuid, epoch string
	state       atomic.Pointer[State]
	saved       []record.Fault
}

// Watch resumes a GPU's stored faults, if they are from the same epoch.
func (m *Monitor) Watch(uuid, epoch string) *Watch {
	stored := m.atStart[uuid]
	w := &Watch{Monitor: m, uuid: uuid, epoch: epoch, saved: stored.Faults}
	if stored.Epoch != epoch {
		stored.Faults = nil
	}
	w.state.Store(&State{Faults: stored.Faults})
	return w
}

// State does not wait for the hardware.
func (w *Watch) State() State {
	return *w.state.Load()
}

// Run listens for XIDs, and polls as well, since those from before it listened
// are never delivered. It calls changed after each change, until ctx ends.
func (w *Watch) Run(ctx context.Context, sensor Sensor, poll time.Duration, layout func() gpu.Layout, changed func()) {
	defer sensor.Close()
	logger := klog.FromContext(ctx).WithValues("gpu", w.uuid)
	// The first wait only registers, so that the first poll is not held up.
	timeout, failed := time.Duration(0), false
	for ctx.Err() == nil {
		xid, err := sensor.Wait(timeout)
		before := w.State()
		state := before
		if xid != nil {
			logger.Info("The driver reports an XID", "xid", xid.Code, "class", w.rules.Table.Class(xid.Code))
			state = w.rules.afterXID(state, *xid, layout(), time.Now())
		}
		state = w.poll(state, sensor)
		if before.NeedsRecovery() && !state.NeedsRecovery() || before.AwaitsReset && !state.AwaitsReset {
			// The reset may have ended the registration without a word.
			sensor.Close()
		}
		if state.Recovery != before.Recovery || state.AwaitsReset != before.AwaitsReset || !slices.Equal(state.Faults, before.Faults) {
			w.state.Store(&state)
			changed()
		}
		if err := w.save(state.Faults); err != nil {
			logger.Error(err, "The GPU's faults would not survive a restart")
		}
		// A GPU that cannot be monitored is not thereby unhealthy. After a first
		// error, which a reset causes, listening resumes at once.
		if err != nil && (failed || errors.Is(err, gpu.ErrImpossible)) {
			select {
			case <-ctx.Done():
			case <-time.After(poll):
			}
		}
		timeout, failed = poll, err != nil
	}
}

func (w *Watch) poll(state State, sensor Sensor) State {
	recovery, err := sensor.Recovery()
	if err != nil {
		return state
	}
	if recovery == gpu.RecoveryUnknown && len(state.Faults) > 0 {
		if millijoules, err := sensor.Millijoules(); err == nil {
			state = afterEnergyReading(state, millijoules)
		}
	}
	return w.rules.afterPoll(state, recovery, time.Now())
}

func (w *Watch) save(faults []record.Fault) (err error) {
	switch {
	case slices.Equal(faults, w.saved):
		return nil
	case len(faults) == 0:
		err = w.store.Delete(w.uuid)
	default:
		err = w.store.Save(w.uuid, record.Faults{Epoch: w.epoch, Faults: faults})
	}
	if err == nil {
		w.saved = faults
	}
	return err
}
