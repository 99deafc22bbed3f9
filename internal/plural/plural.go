// Package plural makes words agree with a number.
package plural

import "fmt"

// Count is for a noun that takes an s, as in "1 GPU" and "2 GPUs".
func Count(n int, noun string) string { return Phrase(n, noun, noun+"s") }

// Phrase is for any other words, as in "1 slice is" and "2 slices are".
func Phrase(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
