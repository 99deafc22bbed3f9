package libnvml

import "C"

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/kerf-gpu/kerf/internal/sim/driver"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

// status is nvmlReturn_t.
type status int32

// report turns an error into a status. No status can describe the simulator's
// own failures, so those are printed too.
func report(err error) status {
	if _, refusal := errors.AsType[hardware.Return](err); err != nil && !refusal {
		fmt.Fprintln(os.Stderr, "kerf-sim:", err)
	}
	return status(hardware.Code(err))
}

// system runs a call that concerns no particular GPU.
func system(call string, run func(*session) error) status {
	s, err := currentSession()
	if err == nil {
		err = s.Intercept(call, driver.NoGPU)
	}
	if err == nil {
		err = s.Pace(call, driver.NoGPU)
	}
	if err == nil {
		err = run(s)
	}
	return report(err)
}

// query runs a call that reads what a handle names. It takes no lock.
func query(call string, h handle, accepts kind, read func(target) error) status {
	s, err := enter(call, h)
	if err != nil {
		return report(err)
	}
	if err := s.Pace(call, h.gpu()); err != nil {
		return report(err)
	}
	t, err := s.find(h, accepts)
	if err != nil {
		return report(err)
	}
	return report(read(t))
}

// change runs a call that changes what a handle names, under its GPU's lock.
func change(call string, h handle, accepts kind, write func(target) error) status {
	s, err := enter(call, h)
	if err != nil {
		return report(err)
	}
	if err := s.Update(h.gpu(), func(g *hardware.GPU) error {
		t, err := s.resolve(g, h, accepts)
		if err != nil {
			return err
		}
		if err := write(t); err != nil {
			return err
		}
		g.Changes++
		return s.Pace(call, g.Index)
	}); err != nil {
		return report(err)
	}
	return report(s.KillIfDue())
}

func enter(call string, h handle) (*session, error) {
	s, err := currentSession()
	if err != nil {
		return nil, err
	}
	if err := s.Intercept(call, h.gpu()); err != nil {
		return nil, err
	}
	// The hardware may have been replaced while the call hung.
	return currentSession()
}

// kerfUnmodelled serves the functions of unmodelled.c.
//
//export kerfUnmodelled
func kerfUnmodelled(symbol *C.char) status {
	return system(driver.CallName(C.GoString(symbol)), func(*session) error { return hardware.ErrNotSupported })
}

// errorStrings holds C strings that callers may keep for ever.
var errorStrings = struct {
	sync.Mutex
	byText map[string]*C.char
}{byText: map[string]*C.char{}}

//export nvmlErrorString
func nvmlErrorString(code status) *C.char {
	text := hardware.Return(code).Error()
	errorStrings.Lock()
	defer errorStrings.Unlock()
	if errorStrings.byText[text] == nil {
		errorStrings.byText[text] = C.CString(text)
	}
	return errorStrings.byText[text]
}
