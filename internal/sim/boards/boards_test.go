package boards

import (
	"slices"
	"strings"
	"testing"
)

func TestBothFormsRoundTrip(t *testing.T) {
	tests := map[string]struct{ input, plain, label string }{
		"mixed":           {"A100-40GB:4+mig,L4:2", "A100-40GB:4+mig,L4:2", "A100-40GB.4.mig_L4.2"},
		"case and spaces": {" h100-80gb : 8 + Pairs , t4:1 ", "H100-80GB:8+pairs,T4:1", "H100-80GB.8.pairs_T4.1"},
		"no count":        {"A30+vgpu+mig,L4", "A30:1+mig+vgpu,L4:1", "A30.1.mig.vgpu_L4.1"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			list, err := Parse(tc.input)
			if err != nil {
				t.Fatal(err)
			}
			if list.String() != tc.plain || list.Label() != tc.label {
				t.Errorf("got %s and %s, want %s and %s", list, list.Label(), tc.plain, tc.label)
			}
			if again, err := ParseLabel(tc.label); err != nil || !slices.Equal(again, list) {
				t.Errorf("ParseLabel = %v, %v; want %v", again, err, list)
			}
		})
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for input, want := range map[string]string{
		"":                      "the known boards are A100-40GB",
		"H100:8":                `unknown board "H100"`,
		"L4:0":                  "count from 1 to 32",
		"L4:two":                "count from 1 to 32",
		"L4:2+fast":             `unknown option "fast"`,
		"L4:2+mig":              "L4 has no MIG mode",
		"T4:2+pairs":            "T4 has no NVLink",
		"T4:2+vgpu+passthrough": "not both",
		"L4:20,T4:20":           "at most 32",
	} {
		if _, err := Parse(input); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) = %v, want an error containing %q", input, err, want)
		}
	}
}
