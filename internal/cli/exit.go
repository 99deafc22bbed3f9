package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kerf-gpu/kerf/internal/cli/drain"
)

// The exit codes.
const (
	exitDone = iota
	exitFailed
	exitUsage
	exitNo
)

// errNo ends a command that has printed its answer, and the answer is no.
var errNo = errors.New("the answer is no")

// usageError is a wrong use of flags that only the command itself can see.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// execute runs a command, and turns its error into one line and an exit code.
func execute(ctx context.Context, root *cobra.Command, cluster *cluster) int {
	// Whatever fails before a command has begun is cobra's verdict on the command line.
	begun := false
	for _, command := range root.Commands() {
		run := command.RunE
		command.RunE = func(command *cobra.Command, args []string) error {
			begun = true
			return run(command, args)
		}
	}
	command, err := root.ExecuteContextC(ctx)
	_, misused := errors.AsType[usageError](err)
	_, unmatched := errors.AsType[drain.NoMatchError](err)
	switch {
	case err == nil:
		return exitDone
	case errors.Is(err, errNo):
		return exitNo
	case unmatched:
		root.PrintErrln("Error:", errorLine(err))
		return exitNo
	case ctx.Err() != nil && !errors.Is(err, drain.ErrInterrupted):
		root.PrintErrln("Error: interrupted")
		return exitFailed
	case misused || !begun:
		root.PrintErrf("Error: %s (see %s --help)\n", errorLine(err), command.CommandPath())
		return exitUsage
	}
	root.PrintErrln("Error:", errorLine(cluster.withRemedy(err)))
	return exitFailed
}

func errorLine(err error) string {
	lines := strings.FieldsFunc(err.Error(), func(r rune) bool { return r == '\n' || r == '\r' || r == '\t' })
	return oneLine(strings.Join(lines, " "))
}
