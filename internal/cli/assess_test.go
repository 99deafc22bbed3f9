package cli_test

import (
	"strings"
	"testing"
)

func TestAssessRefusesWrongUsageBeforeItConnects(t *testing.T) {
	t.Setenv("KERF_PROMETHEUS", "")
	for args, want := range map[string]string{
		"-o page.pdf":     "write text, json, yaml or a file such as assessment.html",
		"--board A1000":   "write one of A100-40GB",
		"--window 30d":    "--window needs metrics",
		"--allow-sharing": "--allow-sharing needs metrics",
		"-n search":       "leave out -n",
	} {
		if _, stderr, code := run(t, strings.Fields("kerf assess --kubeconfig absent "+args)...); code != 2 || !strings.Contains(stderr, want) {
			t.Errorf("%s: got %d and %q, want 2 and %q", args, code, stderr, want)
		}
	}
}
