package version

import "k8s.io/apimachinery/pkg/util/version"

// SoundAccounting is the first release of Kubernetes whose scheduler neither
// forgets the counters of a shared device nor leaks those of a rejected one.
var SoundAccounting = version.MajorMinor(1, 36).WithPatch(3)

// AccountsSoundly says whether an API server's gitVersion is SoundAccounting or later. One that cannot be read is not.
func AccountsSoundly(gitVersion string) bool {
	release, err := version.ParseGeneric(gitVersion)
	return err == nil && release.AtLeast(SoundAccounting)
}
