package prom

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

// requestTimeout is a little above Prometheus's own limit on a query.
const requestTimeout = 150 * time.Second

// noTenant is what Mimir answers to a request without X-Scope-OrgID.
const noTenant = "no org id"

var servicePattern = regexp.MustCompile(`^(?:svc|services?)/([a-z0-9-]+)/((?:https?:)?[a-z0-9-]+:[a-z0-9-]+)((?:/[\w-]+)*)/?$`)

// Endpoint is a Prometheus or an OpenCost.
type Endpoint struct {
	// Name is for messages, and holds no password.
	Name    string
	URL     *url.URL
	Client  *http.Client
	proxied bool
	tenant  string
}

// Address is a URL, or a Service that the API server's proxy reaches.
type Address struct {
	text string
	url  *url.URL
	// service is the namespace, the name with its port, and the path.
	service []string
}

// ParseAddress reads http://HOST:PORT or service/NAMESPACE/NAME:PORT, either with a path.
func ParseAddress(text string) (Address, error) {
	if parts := servicePattern.FindStringSubmatch(text); parts != nil {
		return Address{text: text, service: parts[1:]}, nil
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" {
		return Address{}, errors.New("write a URL as in http://localhost:9090, or a Service as in service/NAMESPACE/NAME:PORT")
	}
	return Address{text: parsed.Redacted(), url: parsed}, nil
}

// Connect prepares a client. It asks for the cluster only if the address is a Service.
func (a Address) Connect(product, token string, cluster func() (*rest.Config, error)) (Endpoint, error) {
	e := Endpoint{Name: product + " at " + a.text, URL: a.url, proxied: a.url == nil}
	if !e.proxied {
		e.Client = &http.Client{Timeout: requestTimeout}
		if token != "" {
			e.Client.Transport = transport.NewBearerAuthRoundTripper(token, http.DefaultTransport)
			// The token is for this host alone.
			e.Client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		}
		return e, nil
	}
	if token != "" {
		return e, fmt.Errorf("the API server's proxy passes no token on to %s; give its URL, or no token", product)
	}
	config, err := cluster()
	if err != nil {
		return e, err
	}
	config = rest.CopyConfig(config)
	if config.Timeout == 0 {
		config.Timeout = requestTimeout
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return e, err
	}
	e.URL = server.JoinPath("api/v1/namespaces", a.service[0], "services", a.service[1], "proxy", a.service[2])
	e.Client, err = rest.HTTPClientFor(config)
	return e, err
}

// ForTenant returns the endpoint as one tenant of a Mimir, or of another server that reads X-Scope-OrgID.
func (e Endpoint) ForTenant(tenant string) Endpoint {
	client := *e.Client
	if client.Transport == nil {
		client.Transport = http.DefaultTransport
	}
	client.Transport = tenantTransport{tenant, client.Transport}
	e.Client, e.tenant = &client, tenant
	return e
}

type tenantTransport struct {
	tenant string
	next   http.RoundTripper
}

func (t tenantTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("X-Scope-OrgID", t.tenant)
	return t.next.RoundTrip(request)
}

// Unreachable explains a request that got no answer.
func (e Endpoint) Unreachable(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	return fmt.Errorf("cannot reach %s: %w; check the address, and that it is running", e.Name, err)
}

// Refused explains an answer that is not the API's.
func (e Endpoint) Refused(code int, body string) error {
	answer, remedy := fmt.Sprintf("%d %s", code, http.StatusText(code)), "check the address, with its port and path"
	var status metav1.Status
	if e.proxied && json.Unmarshal([]byte(body), &status) == nil && status.Message != "" {
		answer = strings.Join(strings.Fields(status.Message), " ")
	}
	switch denied := code == http.StatusUnauthorized || code == http.StatusForbidden; {
	case strings.Contains(body, noTenant) && e.tenant == "":
		answer, remedy = noTenant, "it has several tenants, so name yours with --prometheus-tenant"
	case strings.Contains(body, noTenant):
		answer, remedy = noTenant, "check that no proxy before it drops the header X-Scope-OrgID"
	case denied && e.proxied:
		remedy = "ask for get on services/proxy in that namespace, or give a URL"
	case denied:
		remedy = "give a token that may query it"
	case code == http.StatusOK:
		answer = "with something other than its API's JSON"
	case code >= http.StatusInternalServerError:
		remedy = "check that it is ready, or try a shorter window"
	}
	return fmt.Errorf("%s answered %.300s; %s", e.Name, answer, remedy)
}
