// Package page writes the fleet's report: one HTML file that loads nothing and runs no script.
package page

import (
	"cmp"
	"embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/cost"
	"github.com/kerf-gpu/kerf/internal/overview"
	"github.com/kerf-gpu/kerf/internal/usage/live"
	"github.com/kerf-gpu/kerf/internal/usage/report"
)

const (
	// Above this, the map drops its text.
	mostLabelledGPUs = 96
	mostRows         = 12
)

// Page is what the report shows.
type Page struct {
	Cluster, Version string
	Time             time.Time
	Fleet            *overview.Overview
	Usage            live.Usage
	// Cost and Plan may be nil.
	Cost *cost.Report
	Plan *v1alpha1.GPUConsolidationStatus
	// Warnings say what could not be learnt.
	Warnings []string
}

//go:embed templates
var files embed.FS

// Write renders the page.
func (p *Page) Write(w io.Writer) error {
	numbers := message.NewPrinter(language.English)
	page, err := template.New("page.html").Funcs(template.FuncMap{
		"model":    overview.Model,
		"join":     strings.Join,
		"count":    func(n int) string { return numbers.Sprint(n) },
		"figure":   func(x float64) string { return numbers.Sprintf("%.2f", x) },
		"percent":  func(ratio float64) string { return fmt.Sprintf("%.0f%%", 100*ratio) },
		"width":    func(ratio float64) string { return fmt.Sprintf("%.4g%%", 100*ratio) },
		"over":     func(part float64, whole int) float64 { return part / float64(max(1, whole)) },
		"ratio":    func(part, whole float64) float64 { return part / cmp.Or(whole, 1) },
		"gib":      func(bytes int64) string { return fmt.Sprintf("%.1f", float64(bytes)/(1<<30)) },
		"when":     func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04") },
		"money":    func(m cost.Money) string { return p.inCurrency(numbers.Sprintf("%.2f", m.Float())) },
		"unit":     func(price float64) string { return p.inCurrency(numbers.Sprintf("%.4f", price)) },
		"quantity": func(q resource.Quantity) float64 { return q.AsApproximateFloat64() },
	}).ParseFS(files, "templates/*")
	if err != nil {
		return err
	}
	return page.Execute(w, p)
}

func (p *Page) inCurrency(amount string) string {
	if len([]rune(p.Cost.Currency)) > 1 {
		return amount + "\u00a0" + p.Cost.Currency
	}
	return p.Cost.Currency + amount
}

// Dense says that the fleet is too large for a map with text.
func (p *Page) Dense() bool { return p.Fleet.Totals.GPUs > mostLabelledGPUs }

// Top is the first rows of a longer list.
type Top[Row any] struct {
	Rows []Row
	Of   int
}

func top[Row any](rows []Row) Top[Row] { return Top[Row]{rows[:min(len(rows), mostRows)], len(rows)} }

// Claims lists those that waste most first, and then those that were not measured.
func (p *Page) Claims() Top[report.Claim] {
	var claims []report.Claim
	for _, node := range p.Usage.Nodes {
		claims = append(claims, node.Claims...)
	}
	waste := func(c report.Claim) float64 {
		if c.BusyRatio == nil {
			return -1
		}
		return c.AllocatedRatio - *c.BusyRatio
	}
	slices.SortFunc(claims, func(a, b report.Claim) int {
		return cmp.Or(cmp.Compare(waste(b), waste(a)), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Device, b.Device))
	})
	return top(claims)
}

// Gaps lists the first of the gaps in the cost's data.
func (p *Page) Gaps() Top[cost.Gap] { return top(p.Cost.Gaps) }

// HasOpenCost says whether any namespace has a cost of CPU.
func (p *Page) HasOpenCost() bool {
	return slices.ContainsFunc(p.Cost.Namespaces, func(n cost.Namespace) bool { return n.CPUCost != nil })
}
