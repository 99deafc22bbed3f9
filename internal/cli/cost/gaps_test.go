package cost

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/kerf-gpu/kerf/internal/cli/prom"
)

func TestResultsFromUncountedTimeDoNotCheapenTheRest(t *testing.T) {
	day := func(n int) time.Time { return time.Date(2026, time.March, n, 0, 0, 0, 0, time.UTC) }
	bill := Bill{GPUCost: &Held[Money]{Total: 600}, TotalCost: new(Money(600))}
	// The first day is beyond retention. On the third, Prometheus was down. Another node came after it.
	r := Report{
		Start: day(1), End: day(5), Namespaces: []Namespace{{Workloads: []Workload{{Name: "w", Bill: bill}}}},
		Timeline: []Point{{Time: day(2)}, {Time: day(3), TotalGPUs: new(1.0)}, {Time: day(4)}, {Time: day(5), TotalGPUs: new(2.0)}},
		Gaps:     []Gap{{Kind: BeforeFirstSample, Start: day(1), End: day(4)}, {Kind: Bridged, Start: day(3), End: day(4)}},
	}
	var outcomes Outcomes
	for n := 1; n <= 4; n++ {
		outcomes.rows = append(outcomes.rows, outcome{id: fmt.Sprint(n), workload: "w", finished: day(n).Add(time.Hour), passed: true})
	}
	r.countOutcomes(&outcomes)
	if got := r.Namespaces[0].Workloads[0].Outcomes; got.Verified != 3 || *got.CostPerVerified != 2 || r.Outcomes.InGaps != 1 {
		t.Errorf("got %+v, and left out %+v", got, r.Outcomes)
	}
}

func TestClaimsAtTheEdgeOfALongGapAreMarked(t *testing.T) {
	start := time.Date(2026, time.March, 2, 0, 0, 0, 0, time.UTC)
	type scrape struct {
		minute, pluginAge int
		claim             string
	}
	for name, c := range map[string]struct {
		scrapes []scrape
		want    string
	}{
		"an outage":        {[]scrape{{0, 99, "early"}, {1, 100, "before"}, {59, 1, "after"}}, "before after"},
		"an upgrade":       {[]scrape{{0, 99, "a"}, {57, 156, "a"}, {59, 1, "a"}}, ""},
		"a bridged gap":    {[]scrape{{0, 99, "a"}, {59, 158, "a"}}, ""},
		"a node that left": {[]scrape{{0, 99, "early"}, {1, 100, "last"}}, "last"},
		"beyond retention": {[]scrape{{58, 999, "first"}, {59, 1000, "later"}}, "first"},
		"a new node":       {[]scrape{{59, 1, "a"}}, ""},
	} {
		m := meter{window: span{start, start.Add(time.Hour)}}
		for _, s := range c.scrapes {
			m.scrape(&reading{
				time: start.Add(time.Duration(s.minute) * time.Minute), allocated: float64(s.pluginAge * 60),
				claims: map[claimKey]counters{{name: s.claim}: {allocated: 30}},
			})
		}
		m.finish()
		var got []string
		for _, claim := range m.interrupted {
			got = append(got, claim.name)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAPluginThatWasDownAsTheWindowBeganIsToldFromANewNode(t *testing.T) {
	start := time.Date(2026, time.March, 2, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		// down is how long the window had no plugin, and wait how long the plugin then had no claim.
		down, wait time.Duration
		// scraped is the plugin's age at its first scrape.
		scraped time.Duration
		marked  bool
	}{
		"an outage":                              {time.Hour, 0, 20 * time.Second, true},
		"an outage, with counters still at zero": {time.Hour, 0, 0, true},
		"an upgrade":                             {time.Minute, 0, 20 * time.Second, false},
		"a new node":                             {time.Hour, 5 * time.Second, 20 * time.Second, false},
	} {
		at := func(age time.Duration) *reading {
			held := (age - c.wait).Seconds() / 4
			return &reading{
				time: start.Add(c.down + age), allocated: held, unallocated: age.Seconds() - held,
				claims: map[claimKey]counters{{name: "quarter"}: {allocated: held}},
			}
		}
		for _, leaps := range []bool{false, true} {
			m := meter{window: span{start, start.Add(2 * time.Hour)}}
			first, second := at(c.scraped), at(c.scraped+time.Minute)
			m.scrape(first)
			if !leaps {
				m.scrape(second)
			} else if !m.takeStep(span{first.time, second.time}, second) {
				t.Fatalf("%s: the readings do not add up", name)
			}
			if marked := len(m.interrupted) > 0; marked != c.marked {
				t.Errorf("%s, leaping %v: marked is %v", name, leaps, marked)
			}
		}
	}
}

func TestADayThatOpenCostLacksIsReported(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.FormValue("window"), "2026-03-01") {
			fmt.Fprint(w, `{"code": 200, "data": [{}]}`)
			return
		}
		fmt.Fprint(w, `{"code": 200, "data": [{"a/b": {"properties": {"namespace": "a", "pod": "b"}, "cpuCost": 1}}]}`)
	}))
	defer server.Close()
	address, err := prom.ParseAddress(server.URL)
	check(t, err)
	openCost, err := address.Connect("OpenCost", "", nil)
	check(t, err)
	start := time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC)
	r := Report{Start: start, End: start.AddDate(0, 0, 3)}
	costs, err := r.hostCosts(t.Context(), openCost, owners{})
	check(t, err)
	if costs[object{"a", kindPod, "b"}].cpu != 2 || !strings.Contains(fmt.Sprint(r.Warnings), "begin at 2026-03-01T00:00:00Z, so") {
		t.Errorf("got %v, and the warnings %q", costs, r.Warnings)
	}
}
