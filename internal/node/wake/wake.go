// Package wake lets one goroutine of kerf-plugin tell another that it has work.
package wake

// Signal wakes the goroutine that receives from it. Those sent while that is busy count as one.
type Signal chan struct{}

// New returns a signal that has not been sent.
func New() Signal {
	return make(Signal, 1)
}

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
