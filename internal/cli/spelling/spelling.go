// Package spelling finds the name that a user of kerf meant to type.
package spelling

import (
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the name that is closest to a word, if one is close. Letter
// case and punctuation do not count, and a name with other digits is another name.
func Nearest(word string, names []string) (nearest string, found bool) {
	word = strings.Map(plain, word)
	limit := min(len(word)/2, max(2, len(word)/5))
	for _, name := range slices.Sorted(slices.Values(names)) {
		other := strings.Map(plain, name)
		if strings.Map(digit, word) != strings.Map(digit, other) || len(word) > len(other)+limit {
			continue
		}
		if distance := levenshtein.ComputeDistance(word, other); distance <= limit {
			nearest, found, limit = name, true, distance-1
		}
	}
	return nearest, found
}

// Completed returns the one name of which a word is a part, unless the word is too short to tell.
func Completed(word string, names []string) (string, bool) {
	word = strings.Map(plain, word)
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.Contains(strings.Map(plain, name), word) })
	if len(word) < 6 || len(names) != 1 {
		return "", false
	}
	return names[0], true
}

// Same says whether two words differ only in letter case and punctuation.
func Same(a, b string) bool { return strings.Map(plain, a) == strings.Map(plain, b) }

// Hint is a question to append to an error, or nothing.
func Hint(word string, names []string) string {
	if nearest, found := Nearest(word, names); found {
		return "; did you mean " + nearest + "?"
	}
	return ""
}

func plain(r rune) rune {
	if unicode.IsLetter(r) {
		return unicode.ToLower(r)
	}
	return digit(r)
}

func digit(r rune) rune {
	if unicode.IsDigit(r) {
		return r
	}
	return -1
}
