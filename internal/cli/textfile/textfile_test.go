package textfile

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestRead(t *testing.T) {
	const limit = 8
	for name, c := range map[string]struct {
		file, want string
		err        error
	}{
		"empty":                 {},
		"UTF-8":                 {file: "é\n", want: "é\n"},
		"marked UTF-8":          {file: "\ufeffé", want: "é"},
		"marked UTF-16LE":       {file: "\xff\xfe\xe9\x00\r\x00\n\x00", want: "é\n"},
		"marked UTF-16BE":       {file: "\xfe\xff\x00\xe9", want: "é"},
		"UTF-16 is not guessed": {file: "a\x00", want: "a\x00"},
		"Latin-1 is not either": {file: "\xe9a", want: "\ufffda"},
		"mixed line ends":       {file: "a\r\nb\rc\n", want: "a\nb\nc\n"},
		"at the limit":          {file: "12345678", want: "12345678"},
		"over the limit":        {file: "123456789", err: ErrTooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := Read(strings.NewReader(c.file), limit)
			if diff := cmp.Diff(c.want, string(got)); diff != "" || !errors.Is(err, c.err) {
				t.Error(err, diff)
			}
		})
	}
}
