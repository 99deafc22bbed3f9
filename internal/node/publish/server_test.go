package publish

import "testing"

func TestVersionsThatCanBeTrustedWithOverlap(t *testing.T) {
	for version, want := range map[string]bool{
		"v1.34.3": false, "v1.35.12": false, "v1.36.2-eks-1": false, "garbage": false,
		"v1.36.3-gke.100": true, "v1.36.10+k3s1": true, "v1.37.0": true,
	} {
		if got := judgeVersion(version) == ""; got != want {
			t.Errorf("%s: got %t", version, got)
		}
	}
}
