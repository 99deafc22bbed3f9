package load

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

const maxEventBytes = 4 << 20

// chunk is an event of /v1/chat/completions or /v1/completions.
type chunk struct {
	Object  string           `json:"object"`
	Error   *json.RawMessage `json:"error"`
	Choices []struct {
		Text  string `json:"text"`
		Delta struct {
			Content          string            `json:"content"`
			Reasoning        string            `json:"reasoning"`
			ReasoningContent string            `json:"reasoning_content"`
			ToolCalls        []json.RawMessage `json:"tool_calls"`
		} `json:"delta"`
		FinishReason string `json:"finish_reason"`
	} `json:"choices"`
}

// readStream reads server-sent events up to [DONE], and calls firstToken at the first with content.
func readStream(body io.Reader, firstToken func()) error {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxEventBytes)
	var data []byte
	begun := false
	for lines.Scan() {
		if value, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:")); ok {
			data = append(append(data, value...), '\n')
		}
		event := bytes.TrimSpace(data)
		switch {
		case len(data) > maxEventBytes:
			return fmt.Errorf("an event of the stream is over %d MiB", maxEventBytes>>20)
		case string(event) == "[DONE]" && begun:
			return nil
		case string(event) == "[DONE]":
			return errors.New("the stream had no token")
		case len(lines.Bytes()) > 0 || len(event) == 0:
			continue
		}
		token, err := hasToken(event)
		if err != nil {
			return err
		}
		if data = data[:0]; token && !begun {
			begun = true
			firstToken()
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("the stream broke: %w", err)
	}
	return errors.New("the stream ended without [DONE]")
}

func hasToken(event []byte) (has bool, err error) {
	var c chunk
	if json.Unmarshal(event, &c) != nil {
		return false, fmt.Errorf("the stream has an event that is not OpenAI's: %s", excerpt(string(event)))
	}
	// vLLM has sent status 200 by the time that it fails, and follows the error with [DONE].
	failed := c.Error != nil || c.Object == "error"
	for _, choice := range c.Choices {
		delta := choice.Delta
		has = has || choice.Text != "" || delta.Content != "" || delta.Reasoning != "" || delta.ReasoningContent != "" || len(delta.ToolCalls) > 0
		failed = failed || choice.FinishReason == "abort" || choice.FinishReason == "error"
	}
	if failed {
		return false, fmt.Errorf("the stream carried an error: %s", excerpt(string(event)))
	}
	return has, nil
}
