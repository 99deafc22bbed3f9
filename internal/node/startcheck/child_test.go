package startcheck

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

func TestACheckPassesRefusesOrIsGivenUp(t *testing.T) {
	over, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range []struct {
		ctx          context.Context
		script, want string
	}{
		{t.Context(), "true", "<nil>"},
		{t.Context(), "echo it is gone >&2; exit 1", "it is gone"},
		{t.Context(), "kill -9 $$", "killed"},
		{over, "sleep 86400 & wait", "does not answer"},
	} {
		if got := fmt.Sprint(RunChild(c.ctx, exec.Command("sh", "-c", c.script))); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %q", c.script, got, c.want)
		}
	}
}
