package measure

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kerf-gpu/kerf/internal/cli/measure/load"
	"github.com/kerf-gpu/kerf/internal/cli/textfile"
)

// MaxBodyBytes is for a whole file of bodies, which travels in a Secret.
const MaxBodyBytes = 512 << 10

// ReadBodies returns each line of a .jsonl file, and any other file whole.
func ReadBodies(path string) (bodies [][]byte, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	raw, err := io.ReadAll(io.LimitReader(file, MaxBodyBytes+1))
	if err != nil {
		return nil, err
	}
	text, err := textfile.Read(bytes.NewReader(raw), MaxBodyBytes)
	if err != nil {
		return nil, fmt.Errorf("%s is larger than %d KiB, which is the limit; use smaller or fewer bodies", path, MaxBodyBytes>>10)
	}
	switch extension := strings.ToLower(filepath.Ext(path)); {
	case len(bytes.TrimSpace(text)) == 0:
		return nil, fmt.Errorf("%s is empty; save a request's body in it", path)
	case json.Valid(text):
		return [][]byte{bytes.TrimSpace(text)}, nil
	case extension == ".json":
		return nil, fmt.Errorf("%s is not JSON; mend it, or end its name in .jsonl if it has a body on each line", path)
	case extension != ".jsonl" && extension != ".ndjson":
		return [][]byte{raw}, nil
	}
	for i, line := range bytes.Split(text, []byte("\n")) {
		if line = bytes.TrimSpace(line); json.Valid(line) {
			bodies = append(bodies, line)
		} else if len(line) > 0 {
			return nil, fmt.Errorf("%s, line %d: not JSON; write one whole body on each line", path, i+1)
		}
	}
	return bodies, nil
}

// Complete fills in what a request's bodies imply: the method, the path, the type and the wish for a stream.
func Complete(request *load.Request) error {
	if request.Stream {
		if err := askForStream(request); err != nil {
			return err
		}
	}
	request.Path = cmp.Or(request.Path, "/")
	if len(request.Bodies) == 0 {
		request.Method = cmp.Or(request.Method, http.MethodGet)
		return nil
	}
	request.Method = cmp.Or(request.Method, http.MethodPost)
	kind := "application/json"
	if !json.Valid(request.Bodies[0]) {
		kind = http.DetectContentType(request.Bodies[0])
	}
	request.Header.Set("Content-Type", cmp.Or(request.Header.Get("Content-Type"), kind))
	return nil
}

func askForStream(request *load.Request) error {
	errBody := errors.New(`--stream needs a --body like {"model": "NAME", "messages": [{"role": "user", "content": "..."}], "max_tokens": 100}`)
	if len(request.Bodies) == 0 {
		return errBody
	}
	request.Bodies = slices.Clone(request.Bodies)
	for i, body := range request.Bodies {
		var fields map[string]json.RawMessage
		if json.Unmarshal(body, &fields) != nil || fields == nil {
			return errBody
		}
		if fields["prompt"] != nil {
			request.Path = cmp.Or(request.Path, "/v1/completions")
		}
		request.Path, fields["stream"] = cmp.Or(request.Path, "/v1/chat/completions"), json.RawMessage("true")
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(fields); err != nil {
			return err
		}
		request.Bodies[i] = text.Bytes()
	}
	return nil
}
