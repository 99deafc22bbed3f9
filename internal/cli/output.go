package cli

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// output is the value of the -o flag.
type output string

const (
	outputText output = "text"
	outputJSON output = "json"
)

func addOutputFlag(command *cobra.Command) *output {
	o := new(outputText)
	command.Flags().VarP(o, "output", "o", "text or json")
	return o
}

func (o *output) String() string { return string(*o) }
func (o *output) Type() string   { return "format" }

func (o *output) Set(value string) error {
	if *o = output(value); *o != outputText && *o != outputJSON {
		return errors.New("choose text or json")
	}
	return nil
}

func printJSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// newProgressBar returns a bar that shows only if w is a terminal.
func newProgressBar(w io.Writer, label string, steps int) *progressbar.ProgressBar {
	if file, ok := w.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		return progressbar.DefaultSilent(int64(steps))
	}
	return progressbar.NewOptions(steps, progressbar.OptionSetWriter(w), progressbar.OptionSetDescription(label),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
}
