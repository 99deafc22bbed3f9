package cli

import (
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/fatih/color"
	"github.com/rivo/uniseg"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// These colour text only if standard output is a terminal, and NO_COLOR is unset.
var (
	good    = color.New(color.FgGreen).SprintFunc()
	caution = color.New(color.FgYellow).SprintFunc()
	bad     = color.New(color.FgRed).SprintFunc()
	strong  = color.New(color.Bold).SprintFunc()
	faint   = color.New(color.Faint).SprintFunc()
)

var colourCodes = regexp.MustCompile("\x1b\\[[0-9;]*m")

// printTable aligns cells, which unlike those of text/tabwriter may be coloured.
// A row's last cell does not widen its column.
func printTable(w io.Writer, rows [][]string) error {
	width := func(cell string) int { return uniseg.StringWidth(colourCodes.ReplaceAllString(cell, "")) }
	widths := map[int]int{}
	for _, row := range rows {
		for i := range len(row) - 1 {
			widths[i] = max(widths[i], width(row[i]))
		}
	}
	var text strings.Builder
	for _, row := range rows {
		line := ""
		for i, cell := range row {
			line += cell + strings.Repeat(" ", max(0, widths[i]-width(cell))+2)
		}
		text.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// oneLine quotes a text that would break a table or steer the terminal.
func oneLine(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) }) {
		return strconv.Quote(text)
	}
	return text
}

// newProgressBar returns a bar that shows only if w is a terminal.
func newProgressBar(w io.Writer, label string, steps int) *progressbar.ProgressBar {
	if file, ok := w.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		return progressbar.DefaultSilent(int64(steps))
	}
	return progressbar.NewOptions(steps, progressbar.OptionSetWriter(w), progressbar.OptionSetDescription(label),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
}
