package carve

import (
	"cmp"
	"errors"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// configure applies the settings that holders asked for and restores those
// that nobody asks for any more. It says whether all are as they should be.
func (p *pass) configure(t target) bool {
	if p.layout.MIGEnabled {
		return true
	}
	step := Configure
	if t.timeSlice == "" {
		step = Restore
	}
	return p.attempt(step, gpu.Partition{}, func() error { return p.setTimeSlice(t.timeSlice) })
}

var errNotRecorded = errors.New("the old value could not be recorded")

func (p *pass) setTimeSlice(asked gpu.TimeSlice) (err error) {
	wanted := cmp.Or(asked, gpu.TimeSlice(p.own.Before.TimeSlice))
	if wanted == "" || p.occasion == InBackground && asked == p.timeSlice && asked != "" {
		return nil
	}
	if p.timeSlice, err = p.hardware.TimeSlice(); err != nil {
		return err
	}
	own := p.own
	if p.timeSlice != wanted {
		own.Before.TimeSlice = cmp.Or(own.Before.TimeSlice, string(p.timeSlice))
		if !p.save(own) {
			return errNotRecorded
		}
		if err := p.hardware.SetTimeSlice(wanted); err != nil {
			return err
		}
		p.timeSlice = wanted
	}
	if asked == "" {
		own.Before.TimeSlice = ""
		p.save(own)
	}
	return nil
}
