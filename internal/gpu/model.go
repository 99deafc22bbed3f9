package gpu

import (
	"slices"
	"strings"
	"unicode"
)

// ModelWords are the words of a product name, or of what a user calls it, in one case and order.
func ModelWords(model string) []string {
	words := strings.FieldsFunc(strings.ReplaceAll(strings.ToLower(model), " gb", "gb"), func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
	words = slices.DeleteFunc(words, func(word string) bool { return word == "nvidia" })
	slices.Sort(words)
	return slices.Compact(words)
}

// IsModel says whether a product name has all the words of a user's name for a model.
func IsModel(product, name string) bool {
	has := ModelWords(product)
	return !slices.ContainsFunc(ModelWords(name), func(word string) bool { return !slices.Contains(has, word) })
}
