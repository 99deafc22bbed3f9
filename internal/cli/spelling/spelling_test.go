package spelling

import "testing"

func TestNearest(t *testing.T) {
	names := []string{"index", "memory", "parentUUID", "uuid", "type", "1g.10gb", "node-1"}
	for word, want := range map[string]string{
		"memroy": "memory", "parent_uuid": "parentUUID", "UUID": "uuid", "1G10GB": "1g.10gb", "nod-1": "node-1",
		"1g.20gb": "", "node-2": "", "name": "", "id": "", "": "",
	} {
		if got, found := Nearest(word, names); got != want || found != (want != "") {
			t.Errorf("%q is taken for %q, want %q", word, got, want)
		}
	}
}
