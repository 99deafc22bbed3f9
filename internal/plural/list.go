package plural

import (
	"fmt"
	"strings"
)

// FirstFew lists at most that many names and counts the rest, as in "a, b and 3 more".
func FirstFew(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
