// Package textfile turns the bytes of a file that a user gives to kerf into text.
package textfile

import (
	"bytes"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrTooLarge says that a file is over its limit.
var ErrTooLarge = errors.New("the file is too large")

// Read returns a file as UTF-8, with \n at the ends of its lines. The file is
// taken for UTF-8 unless its byte-order mark says UTF-16.
func Read(file io.Reader, maxBytes int) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(file, int64(maxBytes)+1))
	if err != nil {
		return nil, err
	}
	if len(raw) > maxBytes {
		return nil, ErrTooLarge
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), raw)
	return bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n")), err
}
