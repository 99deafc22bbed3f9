package cli_test

import (
	"strings"
	"testing"
)

func TestMeasureRefusesWrongFlags(t *testing.T) {
	const fine = "ranker --sizes gpu --latency 1s "
	for args, want := range map[string]string{
		"--sizes gpu --latency 1s":           "name a Deployment",
		"pod/a --sizes gpu --latency 1s":     "name a Deployment",
		"ranker --latency 1s":                "give the sizes",
		"ranker --sizes gpu":                 "as in --latency 200ms",
		fine + "--sizes half":                "write a MIG profile",
		fine + "--batches 0":                 "--batches must",
		fine + "--percentile 0.99":           "from 50 to 100",
		fine + "--percentile NaN":            "from 50 to 100",
		fine + "--whole-latency 5s":          "goes with --stream",
		fine + "--latency 5m":                "--answer-timeout",
		fine + "--stream":                    "needs a --body",
		fine + "--path predict":              "as in /predict",
		fine + "-H secret":                   "--header number 1",
		fine + "--price -1":                  "from 0 to 10000000",
		fine + "--price 1 --prices list.csv": "none of the others",
	} {
		_, stderr, code := run(t, strings.Fields("kerf --kubeconfig absent measure "+args)...)
		if code != 2 || !strings.Contains(stderr, want) {
			t.Errorf("%s: exit code %d, %q; want 2, %q", args, code, stderr, want)
		}
	}
}
