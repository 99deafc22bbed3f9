package doctor

import (
	"crypto/x509"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/client-go/util/cert"
)

// judgeTrust looks only at the authorities that the API server is given, as the certificate itself is in a Secret.
func (c *cluster) judgeTrust(check *Check) {
	if slices.ContainsFunc(c.hooks, c.lacksAuthority) {
		check.add(Finding{
			Severity: Problem, Reason: "WebhookUntrusted", Seen: "the webhook's caBundle is empty or has expired, so the API server cannot call it",
			Remedy:  "kerf-controller sets it, so read its log; if a tool that syncs the chart wipes the field, have it ignore that",
			Command: c.kubectl("logs deployment/%s", c.fullname.Of("controller")),
		})
	}
}

func (c *cluster) lacksAuthority(hook admissionv1.ValidatingWebhook) bool {
	authorities, _ := cert.ParseCertsPEM(hook.ClientConfig.CABundle) // One that cannot be read has none.
	return !slices.ContainsFunc(authorities, func(authority *x509.Certificate) bool { return c.now.Before(authority.NotAfter) })
}
