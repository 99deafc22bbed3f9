package cli_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestCostReadsATokenFileAsItReadsOtherFiles(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer ab" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, `{"status": "success", "data": {"resultType": "vector", "result": []}}`)
	}))
	defer server.Close()
	const accepted, refused = "has no samples", "holds no token"
	for name, c := range map[string]struct{ content, want string }{
		"plain":           {"ab\n", accepted},
		"marked UTF-8":    {"\ufeffab\r\n", accepted},
		"marked UTF-16":   {"\xff\xfea\x00b\x00", accepted},
		"unmarked UTF-16": {"a\x00b\x00", refused},
		"two lines":       {"a\rb", refused},
		"too large":       {strings.Repeat("a", 1<<20), refused},
	} {
		path := filepath.Join(t.TempDir(), "token")
		if err := os.WriteFile(path, []byte(c.content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, stderr, _ := run(t, "kerf", "cost", "--window=1m", "--prometheus", server.URL, "--prometheus-token-file", path); !strings.Contains(stderr, c.want) {
			t.Errorf("%s: got %q, want %q", name, stderr, c.want)
		}
	}
}

func TestCostSaysWhatIsWrongInOneLine(t *testing.T) {
	t.Setenv("KUBECONFIG", os.DevNull)
	t.Setenv("KERF_PROMETHEUS", "")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/api/v1/namespaces/monitoring/services/prometheus:web/proxy/prefix/api/v1/query",
			r.URL.Path == "/guarded/api/v1/query" && r.Header.Get("Authorization") == "Bearer secret":
			fmt.Fprint(w, `{"status": "success", "data": {"resultType": "vector", "result": []}}`)
		case strings.Contains(r.URL.Path, "/mimir/") && r.Header.Get("X-Scope-OrgID") == "ml":
			fmt.Fprint(w, `{"status": "success", "data": {"resultType": "vector", "result": []}}`)
		case strings.Contains(r.URL.Path, "/mimir/"), strings.HasPrefix(r.URL.Path, "/stripped"):
			http.Error(w, "no org id", http.StatusUnauthorized)
		case strings.HasPrefix(r.URL.Path, "/guarded"):
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasPrefix(r.URL.Path, "/login"):
			fmt.Fprint(w, "<html>\n</html>")
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	closed := httptest.NewServer(nil)
	closed.Close()
	for _, c := range []struct {
		args, token, want string
		code              int
	}{
		{"", "", "name a Prometheus", 2},
		{"--prometheus=prometheus:9090", "", "write a URL", 2},
		{"--prometheus=service/a/../b:1", "", "write a URL", 2},
		{"--prometheus=URL --window=7", "", "--window", 2},
		{"--prometheus=URL --window=400d", "", "366 days", 2},
		{"--prometheus=URL --end=3/2/2026", "", "--date-order", 2},
		{"--prometheus=URL --end=2999-01-01", "", "has not come yet", 2},
		{"--prometheus=" + closed.URL, "", "cannot reach Prometheus", 1},
		{"--prometheus=URL", "", "404 Not Found; check the address", 1},
		{"--prometheus=URL/login", "", "other than its API's JSON", 1},
		{"--prometheus=URL/guarded", "", "give a token", 1},
		{"--prometheus=URL/guarded", "secret", "has no samples", 1},
		{"--prometheus=URL/mimir", "", "name yours with --prometheus-tenant", 1},
		{"--prometheus=URL/mimir --prometheus-tenant=ml", "secret", "has no samples", 1},
		{"--prometheus=service/a/b:web/mimir --server=URL", "", "name yours with --prometheus-tenant", 1},
		{"--prometheus=service/a/b:web/mimir --server=URL --prometheus-tenant=ml", "", "has no samples", 1},
		{"--prometheus=URL/stripped --prometheus-tenant=ml", "", "drops the header", 1},
		{"--prometheus=URL --prometheus-tenant=é", "", "in ASCII", 2},
		{"--prometheus=URL --group-by=team", "", "namespace or quota", 2},
		{"--prometheus=URL --prometheus-label=a}=b", "", "not a label's name", 1},
		{"--prometheus=service/monitoring/prometheus:web/prefix --server=URL", "", "has no samples", 1},
		{"--prometheus=service/monitoring/prometheus:web --server=URL", "secret", "passes no token", 1},
		{"--prometheus=service/monitoring/prometheus:web", "", "no cluster is configured", 1},
	} {
		t.Setenv("KERF_PROMETHEUS_TOKEN", c.token)
		stdout, stderr, code := run(t, strings.Fields("kerf cost --window=1m "+strings.ReplaceAll(c.args, "URL", server.URL))...)
		if code != c.code || stdout != "" || !strings.Contains(stderr, c.want) || strings.Count(stderr, "\n") != 1 {
			t.Errorf("%s: exit code %d, %q; want %d, %q", c.args, code, stderr, c.code, c.want)
		}
	}
}
