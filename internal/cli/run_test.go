package cli_test

import (
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/internal/cli"
)

// run runs a command line, whose first word is the program's name.
func run(t *testing.T, args ...string) (stdout, stderr string, code int) {
	t.Helper()
	var out, errOut strings.Builder
	code = cli.Run(t.Context(), args, cli.Streams{In: strings.NewReader(""), Out: &out, Err: &errOut})
	return out.String(), errOut.String(), code
}
