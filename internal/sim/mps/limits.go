package mps

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
)

// Limits are what one client may use.
type Limits struct {
	ThreadPercentage float64       `json:"threadPercentage"`
	Devices          []DeviceLimit `json:"devices"`
}

// DeviceLimit is the memory that one client may allocate on a device.
type DeviceLimit struct {
	UUID      string `json:"uuid"`
	MemoryMiB int    `json:"memoryMiB"`
}

func (l Limits) clone() Limits {
	l.Devices = slices.Clone(l.Devices)
	return l
}

// device finds a device by its ordinal or its UUID.
func (l Limits) device(name string) (*DeviceLimit, error) {
	for i, device := range l.Devices {
		if name == strconv.Itoa(i) || name == device.UUID {
			return &l.Devices[i], nil
		}
	}
	return nil, fmt.Errorf("the server has no device %q", name)
}

func parsePercentage(text string) (float64, error) {
	if percentage, err := strconv.ParseFloat(text, 64); err == nil && percentage > 0 && percentage <= 100 {
		return percentage, nil
	}
	return 0, fmt.Errorf("%q is not a percentage above 0 and up to 100", text)
}

var memoryPattern = regexp.MustCompile(`^([1-9]\d{0,9})([GM])B?$`)

func parseMiB(text string) (int, error) {
	match := memoryPattern.FindStringSubmatch(text)
	if match == nil {
		return 0, fmt.Errorf("%q is not an integer followed by G or M", text)
	}
	amount, err := strconv.Atoi(match[1])
	if match[2] == "G" {
		amount <<= 10
	}
	return amount, err
}
