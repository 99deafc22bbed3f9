package nvidia

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"k8s.io/utils/ptr"
	cdispec "tags.cncf.io/container-device-interface/specs-go"
)

var (
	capabilityMajor = regexp.MustCompile(`(?m)^\s*(\d+) nvidia-caps$`)
	capabilityMinor = regexp.MustCompile(`(?m)^DeviceFileMinor: (\d+)$`)
)

// capabilityNodes describes the device nodes that grant capabilities, named by
// their files below /proc/driver/nvidia/capabilities. The runtime creates the
// nodes in the container, so they need not exist on the node.
func (r Root) capabilityNodes(capabilities ...string) ([]*cdispec.DeviceNode, error) {
	major, err := readNumber(filepath.Join(r.Proc, "devices"), capabilityMajor)
	if err != nil {
		return nil, err
	}
	var nodes []*cdispec.DeviceNode
	for _, capability := range capabilities {
		minor, err := readNumber(filepath.Join(r.Proc, "driver/nvidia/capabilities", capability), capabilityMinor)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, &cdispec.DeviceNode{
			Path:     fmt.Sprintf("/dev/nvidia-caps/nvidia-cap%d", minor),
			Type:     "c",
			Major:    major,
			Minor:    minor,
			FileMode: ptr.To[os.FileMode](0o444),
		})
	}
	return nodes, nil
}

func readNumber(path string, line *regexp.Regexp) (int64, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, fmt.Errorf("find a MIG capability: %w", err)
	}
	match := line.FindSubmatch(text)
	if match == nil {
		return 0, fmt.Errorf("find a MIG capability: no line of %s matches %s", path, line)
	}
	return strconv.ParseInt(string(match[1]), 10, 64)
}
