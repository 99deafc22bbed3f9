package rig

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/kerf-gpu/kerf/internal/fleet/usage/fetch"
	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
)

// Scraper calls a plugin's TLS port, and trusts only the certificate in its GPUNode.
type Scraper struct {
	// Address is for the plugin's --https-address.
	Address string
	// Token starts as one of the ServiceAccount scraper, which may read usage.
	Token string

	rig       *Rig
	transport *http.Transport
}

// NewScraper may be called once for a rig.
func (r *Rig) NewScraper() *Scraper {
	r.tb.Helper()
	r.Kubectl("create", "serviceaccount", "scraper")
	_, err := r.Cluster.Feed(r.tb.Context(), `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: scraper},
  rules: [{apiGroups: [kerf.dev], resources: [gpunodes/usage], verbs: [get]}]}`, "create")
	r.Must(err)
	r.Kubectl("create", "clusterrolebinding", "scraper", "--clusterrole=scraper", "--serviceaccount="+Namespace+":scraper")
	return &Scraper{Address: r.FreeAddress(), Token: r.Token("scraper", "--audience="+report.Audience, "--duration=24h"), rig: r}
}

// Token returns a new one of a ServiceAccount. The flags are those of kubectl create token.
func (r *Rig) Token(account string, flags ...string) string {
	r.tb.Helper()
	return strings.TrimSpace(r.Kubectl(append([]string{"create", "token", account}, flags...)...))
}

// Get returns the body of an answer whose status is 200.
func (s *Scraper) Get(path string) ([]byte, error) {
	ctx := s.rig.tb.Context()
	if s.transport == nil {
		certificate, err := s.rig.Cluster.Kubectl(ctx, "get", "gpunode", Node, "--output=jsonpath={.status.plugin.certificate}")
		if err != nil {
			return nil, err
		}
		config, err := fetch.Trusting(certificate)
		if err != nil {
			return nil, err
		}
		s.transport = &http.Transport{TLSClientConfig: config}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+s.Address+path, http.NoBody)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+s.Token)
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers %s: %s", path, response.Status, body)
	}
	return body, err
}
