package version

import "k8s.io/apimachinery/pkg/util/version"

// SoundAccounting is the first release of Kubernetes whose scheduler neither
// forgets the counters of a shared device nor leaks those of a rejected one.
var SoundAccounting = version.MajorMinor(1, 36).WithPatch(3)
