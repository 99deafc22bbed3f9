package claimspec

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"

	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/kerf-gpu/kerf/internal/node/startcheck"
)

func markerPath(uid string) string {
	return startcheck.MarkerDir + uid
}

// ShareMarker tells the containers of one of a claim's holds from those of its others.
func ShareMarker(uid string, generation, hold int) string {
	return fmt.Sprintf("%s_%d_%d", uid, generation, hold)
}

// marker is an empty mount by which a claim's containers can be found. NVML
// would miss one that has no process on the GPU just now.
func marker(uid string) *cdispec.Mount {
	return &cdispec.Mount{HostPath: "/dev/null", ContainerPath: markerPath(uid), Options: []string{"ro", "nosuid", "bind"}}
}

// Marked returns the UIDs of the claims that a process's container was given,
// and its ShareMarkers, from its directory in a proc tree.
func Marked(process string) (uids []string) {
	mounts, _ := os.ReadFile(filepath.Join(process, "mountinfo"))
	for _, rest := range bytes.Split(mounts, []byte(" "+markerPath("")))[1:] {
		uid, _, _ := bytes.Cut(rest, []byte(" "))
		uids = append(uids, string(uid))
	}
	return uids
}
