package cli_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestEachFailureIsOneLineWithItsExitCode(t *testing.T) {
	answering := func(code int) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }))
		t.Cleanup(server.Close)
		return server.URL
	}
	gone := httptest.NewServer(http.NotFoundHandler())
	gone.Close()
	dir := t.TempDir()
	broken := filepath.Join(dir, "broken")
	if err := os.WriteFile(broken, []byte("clusters: {"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBECONFIG", filepath.Join(dir, "none"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")

	for args, want := range map[string]struct {
		code int
		text string
	}{
		"status":                        {1, "no cluster is configured; set KUBECONFIG"},
		"status --kubeconfig " + broken: {1, "read the kubeconfig"},
		"status --context nowhere":      {1, `"nowhere" does not exist`},
		"status -s " + gone.URL:         {1, "cannot reach the API server at " + gone.URL},
		"status -s " + answering(401):   {1, "does not accept your credentials"},
		"status -s " + answering(404):   {1, "use Kubernetes 1.34 or later"},
		"stauts":                        {2, "Did you mean this? status"},
		"status --bogus":                {2, "unknown flag: --bogus (see kerf status --help)"},
		"status -o wide":                {2, "choose text, json or yaml"},
		"drain node/a --gpu 0 --dry-run=client -s " + answering(404): {3, `no node named "a"`},
		"uncordon a --gpu 0 --dry-run -s " + answering(404):          {3, `no node named "a"`},
		"drain pod/a --gpu 0":             {2, "as NAME or node/NAME"},
		"drain a --gpu 0 --dry-run=maybe": {2, "choose server, client or none"},
		"plan":                            {2, `"jobs" not set`},
	} {
		stdout, stderr, code := run(t, strings.Fields("kerf "+args)...)
		if code != want.code || stdout != "" || !strings.Contains(stderr, want.text) || strings.Count(stderr, "\n") != 1 {
			t.Errorf("%s: got %d, %q and %q; want %d and one line with %q", args, code, stdout, stderr, want.code, want.text)
		}
	}
}
