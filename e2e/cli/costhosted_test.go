package cli

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

var (
	quoted      = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	namelessSet = regexp.MustCompile(`__name__|(?:^|\W)\{`)
	call        = regexp.MustCompile(`(\w+)\s*\(`)
	// oldWords may stand before a bracket in Prometheus 2.44. Add one only if that version has it.
	oldWords = strings.Fields(`by without on ignoring group_left group_right and or unless bool sum min max avg count group topk bottomk
		absent rate increase delta changes timestamp time vector scalar sort sort_desc histogram_quantile label_replace clamp_min clamp_max
		avg_over_time min_over_time max_over_time sum_over_time count_over_time last_over_time`)
)

// checkForGoogle holds a query to the page "PromQL compatibility" of Google's managed
// Prometheus: each selector has a metric's exact name, and no function is newer than 2.44.
func checkForGoogle(query string) error {
	bare := quoted.ReplaceAllString(query, `""`)
	if namelessSet.MatchString(bare) {
		return fmt.Errorf("a selector lacks an exact name in %s", query)
	}
	for _, word := range call.FindAllStringSubmatch(bare, -1) {
		if !slices.Contains(oldWords, word[1]) {
			return fmt.Errorf("%s is not known to be in Prometheus 2.44, in %s", word[1], query)
		}
	}
	return nil
}

// hostedPrometheus puts Google's limits before a Prometheus, and Mimir's demand for a tenant.
func hostedPrometheus(t *testing.T, address string) string {
	t.Helper()
	target, err := url.Parse(address)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Scope-OrgID") == "" {
			http.Error(w, "no org id", http.StatusUnauthorized)
			return
		}
		var body bytes.Buffer
		r.Body = io.NopCloser(io.TeeReader(r.Body, &body))
		if err := checkForGoogle(r.FormValue("query")); err != nil {
			t.Error(err)
		}
		r.Body = io.NopCloser(&body)
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestAlertsAndDashboardSuitGooglesPrometheus(t *testing.T) {
	for _, refused := range []string{`{__name__=~"a|b"}`, `sum({job="a"})`, `first_over_time(a[1m])`} {
		if checkForGoogle(refused) == nil {
			t.Errorf("the check lets %s pass", refused)
		}
	}
	expression := regexp.MustCompile(`"expr":(` + quoted.String() + `)`)
	for _, path := range []string{"helm/kerf/files/alerts.yaml", "deployments/dashboards/kerf.json"} {
		text, err := os.ReadFile("../../" + path)
		must(t, err)
		text, err = yaml.YAMLToJSON(text)
		must(t, err)
		found := expression.FindAllSubmatch(text, -1)
		if len(found) == 0 {
			t.Errorf("%s has no query", path)
		}
		for _, match := range found {
			var query string
			must(t, yaml.Unmarshal(match[1], &query))
			if err := checkForGoogle(query); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}
