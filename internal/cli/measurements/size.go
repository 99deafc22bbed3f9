package measurements

import (
	"errors"
	"regexp"
	"strings"
)

// Size is what one replica runs on: a MIG profile's name, or Whole. A share is
// no size, because its rate depends on its neighbours.
type Size string

// Whole is a GPU without MIG.
const Whole Size = "gpu"

var profilePattern = regexp.MustCompile(`^(?:nvidia\.com/)?(?:mig[- ]?)?([1-9][0-9]?g\.[1-9][0-9]{0,3}gb(?:[-+.][a-z.]{1,8})?)$`)

// ParseSize also reads a profile as nvidia-smi and the device plugin spell it.
func ParseSize(text string) (Size, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	switch text {
	case "gpu", "whole", "full", "nvidia.com/gpu":
		return Whole, nil
	}
	match := profilePattern.FindStringSubmatch(text)
	if match == nil {
		return "", errors.New("write a MIG profile, as in 1g.10gb, or gpu for a whole one")
	}
	// A resource's name cannot hold a plus sign.
	return Size(strings.Replace(match[1], "gb.", "gb+", 1)), nil
}
