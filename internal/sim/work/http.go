package work

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/pflag"
)

const vllmMetrics = `# TYPE vllm:num_requests_waiting gauge
vllm:num_requests_waiting{engine="0",model_name="kerf-sim"} %d
# TYPE vllm:kv_cache_usage_perc gauge
vllm:kv_cache_usage_perc{engine="0",model_name="kerf-sim"} %g
`

func (w *worker) serve(ctx context.Context, address string, mux *http.ServeMux, fail context.CancelCauseFunc) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	mux.HandleFunc("GET /metrics", func(response http.ResponseWriter, _ *http.Request) {
		w.mu.Lock()
		load := w.load
		w.mu.Unlock()
		response.Header().Set("Content-Type", "text/plain; version=0.0.4")
		fmt.Fprintf(response, vllmMetrics, load.Waiting, load.KVCache)
	})
	mux.HandleFunc("POST /load", func(response http.ResponseWriter, request *http.Request) {
		if err := w.change(request); err != nil {
			http.Error(response, err.Error(), http.StatusBadRequest)
		}
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { fail(server.Serve(listener)) }()
	return nil
}

// change sets the parts of the load that a request's form names.
func (w *worker) change(request *http.Request) error {
	if err := request.ParseForm(); err != nil {
		return err
	}
	if len(request.Form) == 0 {
		return errors.New("name what to change, as in /load?busy=50")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	load, flags := w.load, pflag.NewFlagSet("load", pflag.ContinueOnError)
	load.AddFlags(flags)
	for name := range request.Form {
		if err := flags.Set(name, request.Form.Get(name)); err != nil {
			return err
		}
	}
	return w.apply(load)
}
