package explain_test

import (
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
)

func TestACostlyClaimDoesNotFit(t *testing.T) {
	loops := strings.Repeat("[0,1,2,3,4,5,6,7,8,9].all(i, ", 4) + "i >= 0))))"
	report := newSite(t, "H100-80GB:1").explain(claim("costly", wanting("mig@", loops)))
	if reason := report.Results[0].Reason; report.Verdict != explain.DoesNotFit || !strings.Contains(reason, "too costly to schedule") {
		t.Errorf("the verdict is %s: %s", report.Verdict, reason)
	}
}
