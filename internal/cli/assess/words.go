package assess

import (
	"fmt"
	"math"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"golang.org/x/text/number"

	"github.com/kerf-gpu/kerf/internal/cli/cost"
)

var numbers = message.NewPrinter(language.English)

// Number has separators, and the fewer decimals the larger it is.
func Number[T int | int64 | float64](x T) string {
	decimals := 0
	if x < 10 {
		decimals = 2
	} else if x < 100 {
		decimals = 1
	}
	return numbers.Sprint(number.Decimal(x, number.MaxFractionDigits(decimals)))
}

// count is for a noun that takes an s.
func count[T int | int64 | float64](x T, noun string) string {
	if Number(x) == "1" {
		return "1 " + noun
	}
	return Number(x) + " " + noun + "s"
}

// Money is in whole units, as an estimate deserves.
func (r *Report) Money(m cost.Money) string {
	return cost.InCurrency(numbers.Sprintf("%.0f", math.Round(m.Float())), r.Currency)
}

// Price keeps the decimals of a price for an hour.
func (r *Report) Price(price float64) string {
	return cost.InCurrency(numbers.Sprint(number.Decimal(price, number.MinFractionDigits(2), number.MaxFractionDigits(4))), r.Currency)
}

// Headline is the result in one sentence.
func (r *Report) Headline() string {
	best := r.Best()
	switch best.Nodes {
	case r.Today.Nodes:
		return fmt.Sprintf("Kerf finds nothing to free: the pods keep today's %s.", count(r.Today.Nodes, "GPU node"))
	case 0:
		return fmt.Sprintf("No pod needs today's %s%s.", count(r.Today.Nodes, "GPU node"), r.saving(best))
	}
	how := "Packed"
	if best.GPUs < r.Packed.GPUs || best.Nodes < r.Packed.Nodes {
		how = "Packed and right-sized"
	}
	return fmt.Sprintf("%s, the same pods would fit on %s of today's %s%s.", how, Number(best.Nodes), count(r.Today.Nodes, "GPU node"), r.saving(best))
}

func (r *Report) saving(p Plan) string {
	if p.SavedPerMonth == nil || *p.SavedPerMonth == 0 {
		return ", which would free " + count(r.Today.GPUs-p.GPUs, "GPU")
	}
	return fmt.Sprintf(", which would save %s a month", r.Money(*p.SavedPerMonth))
}

// Summary says how many GPUs are allocated, and how many do work.
func (r *Report) Summary() string {
	held := fmt.Sprintf("Pods hold %s of the %s.", Number(r.Today.AllocatedGPUs), count(r.Today.GPUs, "GPU"))
	switch {
	case r.Use == nil:
		return held + " Without metrics this is packing alone: how much they work is unknown, and no pod is made smaller."
	case r.Use.MeasuredGPUs == 0:
		return held + " The metrics do not say how much they work."
	case r.Use.UnknownGPUs > 0:
		return held + fmt.Sprintf(" The %s with metrics did the work of %s on average. The work of the other %s is unknown.",
			count(r.Use.MeasuredGPUs, "GPU"), Number(r.Use.WorkingGPUs), Number(r.Use.UnknownGPUs))
	}
	return held + fmt.Sprintf(" On average they did the work of %s.", count(r.Use.WorkingGPUs, "fully busy GPU"))
}
