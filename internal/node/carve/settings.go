package carve

import (
	"cmp"
	"errors"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// configure applies the settings that holders asked for and restores those
// that nobody asks for any more. It says whether all are as they should be.
func (p *pass) configure(t target) bool {
	if p.layout.MIGEnabled {
		return true
	}
	var applied, undone []error
	note := func(asked bool, err error) {
		if asked {
			applied = append(applied, err)
		} else {
			undone = append(undone, err)
		}
	}
	note(t.timeSlice != "", p.setTimeSlice(t.timeSlice))
	note(t.computeMode != "", p.setComputeMode(t.computeMode))

	ok := p.attempt(Restore, gpu.Partition{}, func() error { return errors.Join(undone...) })
	if len(applied) > 0 {
		ok = p.attempt(Configure, gpu.Partition{}, func() error { return errors.Join(applied...) }) && ok
	}
	return ok
}

func (p *pass) setTimeSlice(asked gpu.TimeSlice) error {
	// A reset leaves no other trace than the default interval, so any other is read again.
	if p.occasion == InBackground && asked == gpu.TimeSliceDefault && asked == p.timeSlice {
		return nil
	}
	p.timeSlice = ""
	err := setting[gpu.TimeSlice]{
		read:    p.hardware.TimeSlice,
		write:   p.hardware.SetTimeSlice,
		before:  func(own *record.Changes) *string { return &own.Before.TimeSlice },
		of:      func(use gpu.Use) gpu.TimeSlice { return use.TimeSlice },
		message: "Set the time slice",
	}.converge(p, asked)
	if err == nil {
		p.timeSlice = asked
	}
	return err
}

func (p *pass) setComputeMode(asked gpu.ComputeMode) error {
	return setting[gpu.ComputeMode]{
		read:    p.hardware.ComputeMode,
		write:   p.hardware.SetComputeMode,
		before:  func(own *record.Changes) *string { return &own.Before.ComputeMode },
		of:      func(use gpu.Use) gpu.ComputeMode { return use.ComputeMode },
		message: "Set the compute mode",
	}.converge(p, asked)
}

// setting is a value of the whole GPU, which would outlive the claim that asked for it.
type setting[T ~string] struct {
	read  func() (T, error)
	write func(T) error
	// before finds the place of the value to restore.
	before func(*record.Changes) *string
	// of returns the value that a use asks for.
	of func(gpu.Use) T
	// message is logged when the value changes.
	message string
}

var errNotRecorded = errors.New("the old value could not be recorded")

// converge sets what was asked for, or with nothing asked, what was there before.
func (s setting[T]) converge(p *pass, asked T) error {
	own := p.own
	before := s.before(&own)
	wanted := cmp.Or(asked, T(*before))
	if wanted == "" {
		return nil
	}
	current, err := s.read()
	if err != nil {
		return err
	}
	if current != wanted {
		*before = cmp.Or(*before, string(current))
		if !p.save(own) {
			return errNotRecorded
		}
		if err := s.write(wanted); err != nil {
			return err
		}
		asks := func(use gpu.Use) bool { return s.of(use) != "" }
		p.logChange(s.message, p.causeOf(target{}, asks, restored), "from", string(current), "to", string(wanted))
	}
	if asked == "" {
		*before = ""
		p.save(own)
	}
	return nil
}
