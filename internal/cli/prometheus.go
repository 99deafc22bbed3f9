package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/kerf-gpu/kerf/internal/cli/cost"
	"github.com/kerf-gpu/kerf/internal/cli/history"
	"github.com/kerf-gpu/kerf/internal/cli/prom"
	"github.com/kerf-gpu/kerf/internal/cli/table"
	"github.com/kerf-gpu/kerf/internal/cli/textfile"
)

const (
	prometheusVariable = "KERF_PROMETHEUS"
	tokenVariable      = "KERF_PROMETHEUS_TOKEN"
	tenantVariable     = "KERF_PROMETHEUS_TENANT"
	maxTokenBytes      = 64 << 10
)

// prometheusOptions are the flags of the commands that read a window of history.
type prometheusOptions struct {
	prometheus, tokenFile, tenant string
	labels                        map[string]string
	window, end                   string
	order                         table.DateOrder
}

// addFlags words the help with what the Prometheus scrapes, and what the command does with the window.
func (o *prometheusOptions) addFlags(command *cobra.Command, scraped, verb string) {
	flags := command.Flags()
	flags.StringVar(&o.prometheus, "prometheus", "", "`URL` of the Prometheus that scrapes "+scraped+", or service/NAMESPACE/NAME:PORT (default $"+prometheusVariable+")")
	flags.StringVar(&o.tokenFile, "prometheus-token-file", "", "`FILE` with a bearer token for it (default: the token in $"+tokenVariable+")")
	flags.StringVar(&o.tenant, "prometheus-tenant", "", "`NAME` of the tenant in Mimir, sent as X-Scope-OrgID (default $"+tenantVariable+")")
	flags.StringToStringVar(&o.labels, "prometheus-label", nil, "read only series with this `NAME=VALUE`, if it holds several clusters")
	flags.StringVar(&o.window, "window", "7d", "`LENGTH` of the time to "+verb+", as in 36h, 7d or 1w")
	flags.StringVar(&o.end, "end", "", "`TIME` at which the window ends, in UTC unless it has a zone (default now)")
	addDateOrderFlag(command, &o.order)
	completeFlag(command, "window", choices("1h", "24h", "7d", "30d"))
	for _, flag := range []string{"prometheus", "prometheus-tenant", "prometheus-label", "end"} {
		completeFlag(command, flag, cobra.NoFileCompletions)
	}
}

// given says whether a Prometheus was named.
func (o *prometheusOptions) given() bool { return o.address() != "" }

func (o *prometheusOptions) address() string {
	return cmp.Or(o.prometheus, os.Getenv(prometheusVariable))
}

// connect checks the flags, and returns what they name. It sends nothing yet.
func (o *prometheusOptions) connect(cluster *cluster) (request history.Request, err error) {
	if !o.given() {
		return request, usagef("name a Prometheus with --prometheus or $%s", prometheusVariable)
	}
	request.Labels = o.labels
	if request.Start, request.End, err = o.times(time.Now()); err != nil {
		return request, err
	}
	address, err := prom.ParseAddress(o.address())
	if err != nil {
		return request, usagef("--prometheus: %w", err)
	}
	token, err := o.token()
	if err != nil {
		return request, err
	}
	tenant := cmp.Or(o.tenant, os.Getenv(tenantVariable))
	if !fitsHeader(tenant) {
		return request, usagef("the tenant is %q; write its name in ASCII, without spaces", tenant)
	}
	if request.Prometheus, err = address.Connect("Prometheus", token, cluster.restConfig); err == nil && tenant != "" {
		request.Prometheus = request.Prometheus.ForTenant(tenant)
	}
	return request, err
}

func (o *prometheusOptions) times(now time.Time) (start, end time.Time, err error) {
	window, err := table.ParseDuration(o.window)
	if err != nil || window < time.Second || window > cost.MaxDays*24*time.Hour {
		return start, end, usagef("--window is %q; write a length as in 36h, 7d or 1w, from a second to %d days", o.window, cost.MaxDays)
	}
	if o.end == "" || o.end == "now" {
		return now.Add(-window), now, nil
	}
	moment, err := table.ParseMoment(o.end, o.order)
	switch {
	case errors.Is(err, table.ErrDateOrder):
		return start, end, usagef("--end is %q: %w", o.end, err)
	case err != nil || !moment.HasDate || moment.Year() < 2000:
		return start, end, usagef("--end is %q; write a time as in 2026-03-02, \"2026-03-02 17:00\" or 2026-03-02T17:00:00+01:00", o.end)
	case moment.After(now.Add(time.Minute)):
		return start, end, usagef("--end is %q, which has not come yet: it is %s; give an earlier time, or none", o.end, now.UTC().Format(time.RFC3339))
	}
	return moment.Add(-window), moment.Time, nil
}

func (o *prometheusOptions) token() (string, error) {
	if o.tokenFile == "" {
		return strings.TrimSpace(os.Getenv(tokenVariable)), nil
	}
	file, err := os.Open(o.tokenFile)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := textfile.Read(file, maxTokenBytes)
	if err != nil && !errors.Is(err, textfile.ErrTooLarge) {
		return "", err
	}
	token := strings.TrimSpace(string(text))
	if token == "" || !fitsHeader(token) {
		return "", fmt.Errorf("%s holds no token; save the token alone, on one line, in UTF-8", o.tokenFile)
	}
	return token, nil
}

func fitsHeader(word string) bool {
	return !strings.ContainsFunc(word, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII })
}
