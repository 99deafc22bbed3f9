package load

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/kerf-gpu/kerf/internal/sim/serve"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

func clientOf(t *testing.T, request Request, handler http.HandlerFunc) *client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	if request.Method = http.MethodPost; request.Timeout == 0 {
		request.Timeout = time.Minute
	}
	return newClient(request, server.Listener.Addr().String())
}

func never(answer) bool { return false }

// The server answers none until it has all, so a closed loop would wait for ever.
func TestRequestsDoNotWaitForAnswers(t *testing.T) {
	const count = 30
	var (
		arrived sync.WaitGroup
		mu      sync.Mutex
		seen    = map[string]int{}
	)
	arrived.Add(count)
	request := Request{Path: "/p?q=1", Header: http.Header{"X-Key": {"k"}}, Bodies: [][]byte{[]byte("a"), []byte("b")}}
	c := clientOf(t, request, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		seen[r.RequestURI+r.Header.Get("X-Key")+string(body)]++
		mu.Unlock()
		arrived.Done()
		arrived.Wait()
	})
	answers := c.send(t.Context(), make([]time.Duration, count), never)
	if len(answers) != count || slices.ContainsFunc(answers, func(a answer) bool { return a.err != nil }) || seen["/p?q=1ka"] != 15 || seen["/p?q=1kb"] != 15 {
		t.Errorf("answers %v, requests %v", answers, seen)
	}
}

func TestLatencyCountsFromWhenARequestWasDue(t *testing.T) {
	c := clientOf(t, Request{}, func(http.ResponseWriter, *http.Request) {})
	if a := c.send(t.Context(), []time.Duration{-time.Hour}, never)[0]; a.sent < time.Hour || a.first < a.sent || a.err != nil {
		t.Errorf("%+v, want an hour's delay in it", a)
	}
}

func TestBadAnswers(t *testing.T) {
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/login")
			http.Error(w, "no\nway", code)
		}
	}
	for want, c := range map[string]struct {
		request     Request
		handler     http.HandlerFunc
		misdirected bool
	}{
		"404 Not Found no way": {Request{}, status(404), true},
		"302 Found":            {Request{}, status(302), true},
		"429 Too Many":         {Request{}, status(429), false},
		"503 Service":          {Request{}, status(503), false},
		"not a stream":         {Request{Stream: true}, status(200), true},
		"unexpected EOF":       {Request{}, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "9") }, false},
		"within 1ms":           {Request{Timeout: time.Millisecond}, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, false},
	} {
		err := clientOf(t, c.request, c.handler).send(t.Context(), []time.Duration{0}, never)[0].err
		if _, misdirected := errors.AsType[misdirectedError](err); !strings.Contains(fmt.Sprint(err), want) || misdirected != c.misdirected {
			t.Errorf("%v, misdirected %t; want %q, %t", err, misdirected, want, c.misdirected)
		}
	}
}

func TestStreams(t *testing.T) {
	const (
		role  = `data: {"choices":[{"index":0,"delta":{"role":"assistant","content":""},"finish_reason":null}]}` + "\n\n"
		token = `data: {"error":null,"choices":[{"index":0,"delta":{"content":" "}}]}` + "\n\n"
		usage = `data: {"choices":[],"usage":{"total_tokens":3}}` + "\n\n"
		done  = "data: [DONE]\n\n"
	)
	for name, c := range map[string]struct{ untilToken, rest, err string }{
		"chat":         {role + ": ping\n\n" + token, token + usage + done, ""},
		"completion":   {`data: {"choices":[{"text":""}]}` + "\n\n" + `data: {"choices":[{"text":"a"}]}` + "\n\n", done, ""},
		"reasoning":    {role + `data: {"choices":[{"delta":{"content":null,"reasoning_content":"hm"}}]}` + "\n\n", token + done, ""},
		"a tool call":  {role + `data: {"choices":[{"delta":{"tool_calls":[{"index":0}]}}]}` + "\n\n", done, ""},
		"other layout": {"id: 1\r\ndata:{\"choices\":\r\ndata:[{\"text\":\"a\"}]}\r\n\r\n", "data:[DONE]", ""},
		"an error":     {role + token, `data: {"error":{"message":"engine died"}}` + "\n\n" + done, "engine died"},
		"aborted":      {token, `data: {"choices":[{"delta":{},"finish_reason":"abort"}]}` + "\n\n" + done, "carried an error"},
		"no end":       {token, usage, "without [DONE]"},
		"no token":     {"", role + done, "no token"},
		"not JSON":     {"", "data: hello\n\n" + done, "not OpenAI's"},
	} {
		text := strings.NewReader(c.untilToken + c.rest)
		read := 0
		err := readStream(iotest.OneByteReader(text), func() { read += int(text.Size()) - text.Len() })
		if read != len(c.untilToken) || (err == nil) != (c.err == "") || !strings.Contains(fmt.Sprint(err), c.err) {
			t.Errorf("%s: first token at byte %d, error %v; want %d, %q", name, read, err, len(c.untilToken), c.err)
		}
	}
	if err := readStream(io.MultiReader(strings.NewReader(token), iotest.ErrReader(io.ErrUnexpectedEOF)), func() {}); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a broken stream gave %v", err)
	}
}

func TestSimulatedStreams(t *testing.T) {
	for _, path := range []string{"/v1/chat/completions", "/v1/completions"} {
		mux := http.NewServeMux()
		serve.Model{Rate: 100, Batch: 1, Tokens: 3, TokenTime: 10 * time.Millisecond}.AddRoutes(mux, 0.5)
		c := clientOf(t, Request{Path: path, Stream: true, Bodies: [][]byte{[]byte(`{"stream":true}`)}}, mux.ServeHTTP)
		if a := c.send(t.Context(), []time.Duration{0}, never)[0]; a.err != nil || a.first < 20*time.Millisecond || a.whole < 40*time.Millisecond {
			t.Errorf("%s: %+v, want the first token after 20 ms or more, and the end after 40", path, a)
		}
	}
}

func TestGenerateLogsAWrongPath(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	plan, err := json.Marshal(Plan{Request: Request{Method: "GET", Path: "/x", Timeout: time.Minute}, Step: time.Millisecond})
	testcheck.Must(t, err)
	var log bytes.Buffer
	testcheck.Must(t, Generate(t.Context(), bytes.NewReader(plan), server.Listener.Addr().String(), &log))
	var event Event
	testcheck.Must(t, json.Unmarshal(log.Bytes(), &event))
	if !event.Outcome.Misdirected || !strings.Contains(event.Outcome.Failure, "GET /x got 404") {
		t.Errorf("logged %s", &log)
	}
}
