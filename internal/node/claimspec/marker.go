package claimspec

import (
	"bytes"
	"os"
	"path/filepath"

	cdispec "tags.cncf.io/container-device-interface/specs-go"
)

func markerPath(uid string) string {
	return "/dev/kerf/" + uid
}

// marker is an empty mount by which a claim's containers can be found. NVML
// would miss one that has no process on the GPU just now.
func marker(uid string) *cdispec.Mount {
	return &cdispec.Mount{HostPath: "/dev/null", ContainerPath: markerPath(uid), Options: []string{"ro", "nosuid", "bind"}}
}

// Marked returns the UIDs of the claims that a process's container was given,
// from its directory in a proc tree.
func Marked(process string) (uids []string) {
	mounts, _ := os.ReadFile(filepath.Join(process, "mountinfo"))
	for _, rest := range bytes.Split(mounts, []byte(" "+markerPath("")))[1:] {
		uid, _, _ := bytes.Cut(rest, []byte(" "))
		uids = append(uids, string(uid))
	}
	return uids
}
