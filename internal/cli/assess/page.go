package assess

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"time"

	"github.com/kerf-gpu/kerf/internal/cli/report"
	"github.com/kerf-gpu/kerf/internal/cli/status"
	"github.com/kerf-gpu/kerf/internal/version"
)

var (
	//go:embed templates/page.html
	pageTemplate string
	//go:embed templates/page.css
	pageStyle string
)

// WritePage renders the report as one HTML file that loads nothing and runs no script.
func (r *Report) WritePage(w io.Writer) error {
	page, err := template.New("page").Funcs(template.FuncMap{
		"style":   func() template.CSS { return report.Style() + template.CSS(pageStyle) },
		"version": func() string { return version.Version },
		"model":   status.Model,
		"whole":   Number[int],
		"figure":  Number[float64],
		"count":   count[int],
		"float":   func(n int) float64 { return float64(n) },
		"minus":   func(a, b int) int { return a - b },
		"percent": func(part float64, whole int) string { return fmt.Sprintf("%.0f%%", 100*part/float64(max(1, whole))) },
		"width":   func(part, whole float64) string { return fmt.Sprintf("%.4g%%", min(100, 100*part/cmp.Or(whole, 1))) },
		"gib":     func(bytes int64) string { return fmt.Sprintf("%.1f", float64(bytes)/(1<<30)) },
		"when":    func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04") },
		"widest": func(waste []Workload) float64 {
			return slices.MaxFunc(waste, func(a, b Workload) int { return cmp.Compare(a.AllocatedGPUs, b.AllocatedGPUs) }).AllocatedGPUs
		},
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	return page.Execute(w, r)
}
