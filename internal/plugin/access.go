package plugin

import (
	"bytes"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"os"
	"strings"

	"github.com/kerf-gpu/kerf/internal/usage/report"
)

// guarded admits callers with the token in a file, which is read each time so
// that a new Secret takes effect. Without a file it admits only this host.
func guarded(tokenFile string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if tokenFile == "" {
			if caller, err := netip.ParseAddrPort(r.RemoteAddr); err != nil || !caller.Addr().IsLoopback() {
				http.Error(w, "this is served only on loopback addresses; start the plugin with --usage-token-file", http.StatusForbidden)
				return
			}
			next.ServeHTTP(w, r)
			return
		}
		token, err := os.ReadFile(tokenFile)
		if token = bytes.TrimSpace(token); err != nil || len(token) == 0 {
			http.Error(w, "the plugin's --usage-token-file is unreadable or empty; check the Secret kerf-usage", http.StatusServiceUnavailable)
			return
		}
		given := r.Header.Get(report.TokenHeader)
		if scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " "); given == "" && strings.EqualFold(scheme, "Bearer") {
			given = bearer
		}
		if subtle.ConstantTimeCompare([]byte(strings.TrimSpace(given)), token) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "send the token of the Secret kerf-usage as a bearer token", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
