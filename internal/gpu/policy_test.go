package gpu

import (
	"fmt"
	"strings"
	"testing"
)

func board() *GPU {
	profile := func(id uint32, name string, most, size int, starts ...int) Profile {
		return Profile{ID: id, Name: name, MaxInstances: most, Size: size, Starts: starts, Resources: Resources{MemoryBytes: int64(size)}}
	}
	return &GPU{MemoryBytes: 8, Profiles: []Profile{
		profile(19, "1g", 7, 1, 0, 1, 2, 3, 4, 5, 6),
		profile(20, "1g+me", 1, 1, 0, 1, 2, 3, 4, 5, 6),
		profile(14, "2g", 3, 2, 0, 2, 4),
		profile(9, "3g", 2, 4, 0, 4),
		profile(5, "4g", 1, 4, 0),
	}}
}

func TestArrange(t *testing.T) {
	g := board()
	for name, test := range map[string]struct {
		wanted string
		fixed  []Partition
		want   string
	}{
		"in first-fit order":          {wanted: "1g 1g 1g", want: "1g@6 1g@4 1g@5"},
		"large ones first":            {wanted: "1g 1g 2g 3g", want: "3g@4 2g@0 1g@2 1g@3"},
		"as many as fit":              {wanted: "4g 4g 1g+me 1g+me 2g 2g", want: "4g@0 2g@4 1g+me@6"},
		"beside a foreign partition":  {wanted: "3g 1g", fixed: []Partition{g.Profiles[0].At(6)}, want: "3g@0 1g@4"},
		"a profile of another board":  {wanted: "9g 4g", want: "4g@0"},
		"nothing beside a full board": {wanted: "1g", fixed: []Partition{g.Profiles[3].At(0), g.Profiles[3].At(4)}},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, p := range g.Arrange(strings.Fields(test.wanted), test.fixed) {
				got = append(got, fmt.Sprintf("%s@%d", p.Profile, p.Start))
			}
			if strings.Join(got, " ") != test.want {
				t.Errorf("got %v, want %s", got, test.want)
			}
		})
	}
}
