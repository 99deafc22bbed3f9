package doctor

import (
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/client-go/util/cert"

	"github.com/kerf-gpu/kerf/internal/testcheck"
)

func TestTheWebhookNeedsAnAuthorityThatHasNotExpired(t *testing.T) {
	forAYear, _, err := cert.GenerateSelfSignedCertKey("kerf", nil, nil)
	testcheck.Must(t, err)
	const untrusted = "components problem WebhookUntrusted"
	for name, tc := range map[string]struct {
		bundle []byte
		years  int
		want   string
	}{"valid": {forAYear, 0, ""}, "expired": {forAYear, 2, untrusted}, "not yet set": {nil, 0, untrusted}} {
		t.Run(name, func(t *testing.T) {
			c := healthy(2)
			c.now, c.hooks = time.Now().AddDate(tc.years, 0, 0), []admissionv1.ValidatingWebhook{{ClientConfig: admissionv1.WebhookClientConfig{CABundle: tc.bundle}}}
			expectFindings(t, c, tc.want, "")
		})
	}
}
