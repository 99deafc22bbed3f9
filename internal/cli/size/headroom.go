package size

import (
	"fmt"
	"strconv"
	"strings"
)

// Headroom is a percentage to provide above each rate. It is also a flag's value.
type Headroom float64

const (
	// DefaultHeadroom is there because a measured rate is the one at which the latency is about to break.
	DefaultHeadroom Headroom = 20
	maxHeadroom     float64  = 1000
)

func (h *Headroom) String() string { return fmt.Sprintf("%g%%", float64(*h)) }

// Type names the value in a command's help.
func (h *Headroom) Type() string { return "percent" }

// Set reads 20 and 20%. It refuses 0.2 and 1.2, which may be meant for the same.
func (h *Headroom) Set(text string) error {
	number, marked := strings.CutSuffix(strings.TrimSpace(text), "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if inRange := value >= 0 && value <= maxHeadroom; err != nil || !inRange {
		return fmt.Errorf("write a percentage from 0 to %g, as in 20 or 20%%", maxHeadroom)
	}
	if !marked && value < 2 && value != 0 && value != 1 {
		meant := 100 * value
		if value > 1 {
			meant -= 100
		}
		return fmt.Errorf("it may be a percentage or a factor; write %.6g%% or %g%%", meant, value)
	}
	*h = Headroom(max(0, value))
	return nil
}

func (h Headroom) above(rate float64) float64 { return rate * (1 + float64(h)/100) }
