package plugin

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/internal/usage/report"
)

func TestGuarded(t *testing.T) {
	dir := t.TempDir()
	token, empty := filepath.Join(dir, "token"), filepath.Join(dir, "empty")
	if err := errors.Join(os.WriteFile(token, []byte("secret\n"), 0o600), os.WriteFile(empty, []byte("\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	const here, elsewhere = "127.0.0.1:1", "192.0.2.1:1"
	for name, tc := range map[string]struct {
		file, caller, authorization string
		want                        int
	}{
		"the token":             {token, elsewhere, "Bearer secret", http.StatusOK},
		"in Kerf's own header":  {token, elsewhere, "secret", http.StatusOK},
		"another token there":   {token, elsewhere, "secre", http.StatusUnauthorized},
		"a lower-case scheme":   {token, elsewhere, "bearer secret", http.StatusOK},
		"another token":         {token, elsewhere, "Bearer secre", http.StatusUnauthorized},
		"another scheme":        {token, elsewhere, "Basic secret", http.StatusUnauthorized},
		"no token, on the host": {token, here, "", http.StatusUnauthorized},
		"an empty file":         {empty, here, "Bearer ", http.StatusServiceUnavailable},
		"a missing file":        {filepath.Join(dir, "missing"), here, "Bearer ", http.StatusServiceUnavailable},
		"no file, on the host":  {"", here, "", http.StatusOK},
		"no file, over IPv6":    {"", "[::1]:1", "", http.StatusOK},
		"no file, elsewhere":    {"", elsewhere, "Bearer ", http.StatusForbidden},
	} {
		request, answer := httptest.NewRequest(http.MethodGet, "/metrics", nil), httptest.NewRecorder()
		request.RemoteAddr = tc.caller
		if strings.Contains(tc.authorization, " ") {
			request.Header.Set("Authorization", tc.authorization)
		} else {
			request.Header.Set(report.TokenHeader, tc.authorization)
		}
		served := false
		guarded(tc.file, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served = true })).ServeHTTP(answer, request)
		if answer.Code != tc.want || served != (tc.want == http.StatusOK) {
			t.Errorf("%s: got %d (served: %v), want %d", name, answer.Code, served, tc.want)
		}
	}
}
