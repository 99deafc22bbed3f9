package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"
)

// output is the value of the -o flag.
type output string

const (
	outputText output = "text"
	outputJSON output = "json"
	outputYAML output = "yaml"
)

var outputs = []string{string(outputText), string(outputJSON), string(outputYAML)}

func addOutputFlag(command *cobra.Command) *output {
	o := new(outputText)
	command.Flags().VarP(o, "output", "o", "text, json or yaml")
	completeFlag(command, "output", choices(outputs...))
	return o
}

func (o *output) String() string { return string(*o) }
func (o *output) Type() string   { return "format" }

func (o *output) Set(value string) error {
	if *o = output(value); !slices.Contains(outputs, value) {
		return errors.New("choose text, json or yaml")
	}
	return nil
}

// write prints a command's result in the chosen format.
func write[T any](command *cobra.Command, format *output, result T, asText func(io.Writer, T) error) error {
	w := command.OutOrStdout()
	switch *format {
	case outputJSON:
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(result)
	case outputYAML:
		text, err := yaml.Marshal(result)
		if err == nil {
			_, err = w.Write(text)
		}
		return err
	}
	return asText(w, result)
}

// savePage replaces an earlier page only by a whole one. The path - is standard output.
func savePage(command *cobra.Command, path string, render func(io.Writer) error) error {
	var page bytes.Buffer
	if err := render(&page); err != nil {
		return err
	}
	if path == "-" {
		_, err := page.WriteTo(command.OutOrStdout())
		return err
	}
	if err := os.WriteFile(path, page.Bytes(), 0o666); err != nil {
		return fmt.Errorf("%w; give -o a file in a folder that you can write to", err)
	}
	command.PrintErrln("Wrote", oneLine(path))
	return nil
}

// warn prints on standard error what limits an answer without preventing it.
func warn(command *cobra.Command, warnings ...string) {
	for _, warning := range warnings {
		command.PrintErrln("Warning:", oneLine(warning))
	}
}
