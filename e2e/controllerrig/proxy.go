package controllerrig

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"
)

// Proxy stands between one program and the API server.
type Proxy struct {
	writes atomic.Int64
	// stalls has a *sync.RWMutex for each resource, locked while its watch is held up.
	stalls sync.Map
}

// Handler forwards requests with the credentials of config.
func (p *Proxy) Handler(config *rest.Config) (http.Handler, error) {
	server, err := url.Parse(config.Host)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(config)
	return &httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  log.New(io.Discard, "", 0), // Each watch ends in an error when its program exits.
		Rewrite: func(r *httputil.ProxyRequest) {
			if r.In.Method != http.MethodGet && !strings.HasPrefix(r.In.URL.Path, "/apis/coordination.k8s.io/") {
				p.writes.Add(1)
			}
			r.SetURL(server)
			// A server closes a request's body once the answer begins, and a proxy that still reads it drops the answer.
			if r.Out.Body != nil {
				body, _ := io.ReadAll(r.Out.Body) // If it is cut short, its length makes the request fail.
				r.Out.Body = io.NopCloser(bytes.NewReader(body))
			}
		},
		ModifyResponse: func(r *http.Response) error {
			if r.Request.URL.Query().Has("watch") {
				r.Body = stallable{r.Body, p.stall(path.Base(r.Request.URL.Path))}
			}
			return nil
		},
	}, err
}

func (p *Proxy) stall(resource string) *sync.RWMutex {
	stall, _ := p.stalls.LoadOrStore(resource, &sync.RWMutex{})
	return stall.(*sync.RWMutex)
}

// Writes counts the requests to change anything but a lease, failed ones included.
func (p *Proxy) Writes() int64 { return p.writes.Load() }

// Stall holds back the events of a resource, so that its cache lags until resume is called.
func (p *Proxy) Stall(resource string) (resume func()) {
	stall := p.stall(resource)
	stall.Lock()
	return sync.OnceFunc(stall.Unlock)
}

type stallable struct {
	io.ReadCloser
	stall *sync.RWMutex
}

func (s stallable) Read(buffer []byte) (int, error) {
	n, err := s.ReadCloser.Read(buffer)
	s.stall.RLock()
	defer s.stall.RUnlock()
	return n, err
}
