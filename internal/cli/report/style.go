package report

import (
	_ "embed"
	"html/template"
)

//go:embed templates/style.css
var style string

// Style is the page's style sheet, for other pages that should look the same.
func Style() template.CSS { return template.CSS(style) }
