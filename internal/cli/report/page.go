// Package report does the work of kerf report: it writes the results of status, cost and
// recommend, and the consolidation plan, as one HTML file that loads nothing and runs no script.
package report

import (
	"cmp"
	"embed"
	"fmt"
	"html/template"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"golang.org/x/text/number"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/cli/cost"
	"github.com/kerf-gpu/kerf/internal/cli/nodeusage"
	"github.com/kerf-gpu/kerf/internal/cli/recommend"
	"github.com/kerf-gpu/kerf/internal/cli/status"
)

const (
	// Above this, the map drops its text.
	mostLabelledGPUs = 96
	mostRows         = 12
)

// The dense map has room for the end of a name, where a domain would make all nodes alike.
var domain = regexp.MustCompile(`\.[a-z].*`)

// Page is what the report shows.
type Page struct {
	Cluster, Version string
	Time             time.Time
	Fleet            *status.Overview
	Usage            nodeusage.Usage
	// Cost, Sizes, WasteCost and Plan may be nil.
	Cost      *cost.Report
	Sizes     *recommend.Report
	WasteCost *WasteCost
	Plan      *v1alpha1.GPUConsolidationStatus
	// Warnings say what could not be learnt.
	Warnings []string
}

//go:embed templates
var files embed.FS

// Write renders the page.
func (p *Page) Write(w io.Writer) error {
	numbers := message.NewPrinter(language.English)
	page, err := template.New("page.html").Funcs(template.FuncMap{
		"model":   status.Model,
		"names":   cost.FirstNames,
		"rule":    func() string { return cost.FractionRule },
		"host":    func(node string) string { return domain.ReplaceAllString(node, "") },
		"join":    strings.Join,
		"count":   func(n int) string { return numbers.Sprint(n) },
		"figure":  func(x float64) string { return numbers.Sprintf("%.2f", x) },
		"percent": func(ratio float64) string { return fmt.Sprintf("%.0f%%", 100*ratio) },
		"width":   func(ratio float64) string { return fmt.Sprintf("%.4g%%", 100*ratio) },
		"over":    func(part float64, whole int) float64 { return part / float64(max(1, whole)) },
		"ratio":   func(part, whole float64) float64 { return part / cmp.Or(whole, 1) },
		"gib":     func(bytes int64) string { return fmt.Sprintf("%.1f", float64(bytes)/(1<<30)) },
		"when":    func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04") },
		"money":   func(m cost.Money) string { return cost.InCurrency(numbers.Sprintf("%.2f", m.Float()), p.Cost.Currency) },
		"unit": func(price float64) string {
			return cost.InCurrency(numbers.Sprint(number.Decimal(price, number.Scale(cost.Decimals(price)))), p.Cost.Currency)
		},
		"wasted": func(amount float64) string {
			return cost.InCurrency(numbers.Sprintf("%.2f", amount), p.WasteCost.Currency)
		},
		"caveat":   func() string { return recommend.Caveat },
		"mibAsGiB": func(mebibytes int64) string { return fmt.Sprintf("%.1f", float64(mebibytes)/1024) },
		"quantity": func(q resource.Quantity) float64 { return q.AsApproximateFloat64() },
	}).ParseFS(files, "templates/*")
	if err != nil {
		return err
	}
	return page.Execute(w, p)
}

// Dense says that the fleet is too large for a map with text.
func (p *Page) Dense() bool { return p.Fleet.Totals.GPUs > mostLabelledGPUs }

// Top is the first rows of a longer list.
type Top[Row any] struct {
	Rows []Row
	Of   int
}

func firstRows[Row any](rows []Row) Top[Row] {
	return Top[Row]{rows[:min(len(rows), mostRows)], len(rows)}
}

// Gaps lists the largest of the gaps in the cost's data.
func (p *Page) Gaps() Top[cost.Gap] {
	return Top[cost.Gap]{p.Cost.LargestGaps(mostRows), len(p.Cost.Gaps)}
}

// LeftOut says which outcomes are in no workload's results.
func (p *Page) LeftOut() []string { return p.Cost.Outcomes.Notes(mostRows) }

// ManyWorkloads says that one namespace's workloads would push the next out of sight.
func (p *Page) ManyWorkloads() bool {
	workloads := 0
	for _, n := range p.Cost.Namespaces {
		workloads += len(n.Workloads)
	}
	return len(p.Cost.Namespaces) > 1 && workloads > mostRows
}

// HasOpenCost says whether any namespace has a cost of CPU.
func (p *Page) HasOpenCost() bool {
	return slices.ContainsFunc(p.Cost.Namespaces, func(n cost.Namespace) bool { return n.CPUCost != nil })
}
