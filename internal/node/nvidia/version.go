package nvidia

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"
)

// OldestDriver is the first release whose NVML Kerf can read. Earlier ones of
// its branch write process lists in another size under the same function name.
const OldestDriver = "535.104.05"

// firstWithOpenProfiles is the first branch that tells a GPU's MIG profiles while MIG is off.
const firstWithOpenProfiles = "550.0"

func checkSupported(driverVersion string) error {
	if older(driverVersion, OldestDriver) {
		return fmt.Errorf("the NVIDIA driver is %s, and Kerf needs %s or later; upgrade the driver", driverVersion, OldestDriver)
	}
	return nil
}

// older is false for a version that cannot be read, which no old driver has.
func older(driverVersion, than string) bool {
	parsed, err := version.ParseGeneric(driverVersion)
	return err == nil && parsed.LessThan(version.MustParseGeneric(than))
}
