package serve

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

const maxRequestBytes = 16 << 20

// dialect is the JSON of one of OpenAI's two endpoints, as vLLM writes it.
type dialect struct {
	chunkObject, wholeObject string
	// opening is a choice without a token, if the stream begins with one.
	opening string
	// token and whole are the part of a choice that holds its text.
	token, whole string
}

var (
	chat = dialect{
		"chat.completion.chunk", "chat.completion", `"delta":{"role":"assistant","content":""}`,
		`"delta":{"content":%q}`, `"message":{"role":"assistant","content":%q}`,
	}
	completion = dialect{"text_completion", "text_completion", "", `"text":%q`, `"text":%q`}
)

type server struct {
	Model
	*engine
}

// AddRoutes serves the model on a part of a GPU's compute.
func (m Model) AddRoutes(mux *http.ServeMux, compute float64) {
	s := server{m, newEngine(m, compute)}
	mux.HandleFunc("GET /health", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/{$}", s.predict)
	mux.HandleFunc("/predict", s.predict)
	mux.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) { s.complete(w, r, chat) })
	mux.HandleFunc("POST /v1/completions", func(w http.ResponseWriter, r *http.Request) { s.complete(w, r, completion) })
}

func (s server) predict(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err == nil && sleepUntil(r.Context(), s.book(time.Now())) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintln(w, `{"simulated":true}`)
	}
}

func (s server) complete(w http.ResponseWriter, r *http.Request, d dialect) {
	var request struct {
		Stream bool `json:"stream"`
	}
	w.Header().Set("Content-Type", "application/json")
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes)).Decode(&request); err != nil {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintln(w, `{"error":{"message":"the body is not a JSON object","type":"BadRequestError","code":400}}`)
		return
	}
	now := time.Now()
	first := s.book(now)
	tokenAt := func(i int) time.Time { return first.Add(time.Duration(i) * s.TokenTime) }
	document := func(object, text, finishReason string) string {
		return fmt.Sprintf(`{"id":"kerf-sim","object":%q,"created":%d,"model":"kerf-sim","choices":[{"index":0,%s,"finish_reason":%s}]}`,
			object, now.Unix(), text, finishReason)
	}
	if !request.Stream {
		if sleepUntil(r.Context(), tokenAt(s.Tokens-1)) {
			fmt.Fprintln(w, document(d.wholeObject, fmt.Sprintf(d.whole, strings.Repeat("la ", s.Tokens)), `"length"`))
		}
		return
	}
	w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	send := func(data string) {
		fmt.Fprintf(w, "data: %s\n\n", data)
		_ = http.NewResponseController(w).Flush() // The context says when the client has gone.
	}
	// vLLM holds this chunk back until the engine has answered. Sent at once, it catches a client that takes it for a token.
	if d.opening != "" {
		send(document(d.chunkObject, d.opening, "null"))
	}
	for i := range s.Tokens {
		if !sleepUntil(r.Context(), tokenAt(i)) {
			return
		}
		finishReason := "null"
		if i == s.Tokens-1 {
			finishReason = `"length"`
		}
		send(document(d.chunkObject, fmt.Sprintf(d.token, "la "), finishReason))
	}
	send("[DONE]")
}

func sleepUntil(ctx context.Context, moment time.Time) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(time.Until(moment)):
		return true
	}
}
