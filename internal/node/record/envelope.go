package record

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	kjson "sigs.k8s.io/json"
)

// formatVersion rises only when an older release could misread a record.
const formatVersion = 1

// ErrNewerFormat marks a record that only a later release can read.
var ErrNewerFormat = errors.New("written by a newer Kerf; run that release again, or drain the node before going back")

// envelope wraps each record. The checksum covers the version and the stored
// bytes, so it holds whichever fields the reader knows.
type envelope struct {
	Version int             `json:"version"`
	SHA256  string          `json:"sha256"`
	Data    json.RawMessage `json:"data"`
}

// fields are a record's top-level members.
type fields map[string]json.RawMessage

// encode wraps a value, carrying along fields that a later release wrote.
func encode[T any](value T, unknown fields) ([]byte, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	if len(unknown) > 0 {
		merged := maps.Clone(unknown)
		if err := json.Unmarshal(data, &merged); err != nil {
			return nil, err
		}
		if data, err = json.Marshal(merged); err != nil {
			return nil, err
		}
	}
	return json.Marshal(envelope{Version: formatVersion, SHA256: checksum(formatVersion, data), Data: data})
}

// decode unwraps a value and returns the fields that its type has no place for.
func decode[T any](stored []byte) (value T, unknown fields, err error) {
	var e envelope
	if err := json.Unmarshal(stored, &e); err != nil {
		return value, nil, err
	}
	switch {
	case e.SHA256 != checksum(e.Version, e.Data):
		return value, nil, errors.New("the checksum does not match")
	case e.Version > formatVersion:
		return value, nil, fmt.Errorf("format %d was %w", e.Version, ErrNewerFormat)
	}
	// A name that matched in another case would be both read and kept as unknown.
	if err := errors.Join(kjson.UnmarshalCaseSensitivePreserveInts(e.Data, &value), json.Unmarshal(e.Data, &unknown)); err != nil {
		return value, nil, err
	}
	var known fields
	data, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(data, &known)
	}
	maps.DeleteFunc(unknown, func(name string, _ json.RawMessage) bool { return known[name] != nil })
	return value, unknown, err
}

func checksum(version int, data []byte) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d:%s", version, data))
	return hex.EncodeToString(sum[:])
}
