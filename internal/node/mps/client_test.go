package mps

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestStartAndStop(t *testing.T) {
	const tooOld, refused = "the node's kerf-mps pod is too old", "no GPU; see the log"
	agree := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }
	for name, test := range map[string]struct {
		supervisor     http.HandlerFunc
		onlyUser, hook bool
		// start and stop are how the errors begin.
		start, stop string
	}{
		"served":             {supervisor: agree, start: "<nil>", stop: "<nil>"},
		"no supervisor":      {start: "call kerf-mps: " + ErrNoSupervisor.Error(), stop: "<nil>"},
		"refused":            {supervisor: func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no GPU", http.StatusConflict) }, start: refused, stop: refused},
		"the hook is there":  {supervisor: agree, onlyUser: true, hook: true, start: "<nil>", stop: "<nil>"},
		"the hook is absent": {supervisor: agree, onlyUser: true, start: tooOld, stop: "<nil>"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir()) // A socket's path must be short.
			d := Directory(".")
			if test.supervisor != nil {
				listener, err := net.Listen("unix", d.Socket())
				must(t, err)
				mux := http.NewServeMux()
				mux.Handle("POST "+SyncPath+"uid", test.supervisor)
				server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: mux}}
				server.Start()
				defer server.Close()
			}
			if test.hook {
				must(t, os.MkdirAll(d.Home("a").Hook(), 0o755))
			}
			check := func(err error, wantErr string, want Request) {
				t.Helper()
				if !strings.HasPrefix(fmt.Sprint(err), wantErr) {
					t.Errorf("got the error %v, want %s", err, wantErr)
				}
				stored, err := d.Read("uid")
				must(t, err)
				if diff := cmp.Diff(want, stored); diff != "" {
					t.Error(diff)
				}
			}
			request := Request{Daemons: []Daemon{{Name: "a", OnlyUser: test.onlyUser}}}
			check(d.Start(t.Context(), "uid", request), test.start, request)
			check(d.Stop(t.Context(), "uid"), test.stop, Request{})
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
