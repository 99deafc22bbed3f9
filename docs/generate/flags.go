package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kerf-gpu/kerf/internal/cli"
	"github.com/kerf-gpu/kerf/internal/controller"
	"github.com/kerf-gpu/kerf/internal/node/mps/supervisor"
	"github.com/kerf-gpu/kerf/internal/node/plugin"
)

func writeFlags(w io.Writer) error {
	fmt.Fprint(w, "# Flags\n\nA subcommand also takes the flags that its program lists as inherited. `kerf-scheduler` has kube-scheduler's flags.\n")
	for _, program := range []*cobra.Command{cli.NewCommand(), plugin.NewCommand(), controller.NewCommand(), supervisor.NewCommand()} {
		writeCommand(w, "##", program)
	}
	return nil
}

func writeCommand(w io.Writer, heading string, command *cobra.Command) {
	fmt.Fprintf(w, "\n%s %s\n\n%s.\n\n```text\n%s\n%s", heading, command.CommandPath(), command.Short, command.UseLine(), command.LocalNonPersistentFlags().FlagUsages())
	if inherited := command.PersistentFlags(); inherited.HasAvailableFlags() {
		fmt.Fprintf(w, "Inherited:\n%s", inherited.FlagUsages())
	}
	fmt.Fprintln(w, "```")
	for _, subcommand := range command.Commands() {
		if subcommand.IsAvailableCommand() {
			writeCommand(w, heading+"#", subcommand)
		}
	}
}
