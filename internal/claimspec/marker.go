package claimspec

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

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

// InUse says whether a container with a claim's spec still runs on the node
// whose proc tree is given.
func InUse(proc, uid string) (bool, error) {
	tables, err := filepath.Glob(filepath.Join(proc, "[0-9]*", "mountinfo"))
	if err != nil || len(tables) == 0 {
		return false, fmt.Errorf("no processes are visible in %s; mount the node's root there", proc)
	}
	needle := []byte(" " + markerPath(uid) + " ")
	for _, table := range tables {
		mounts, err := os.ReadFile(table)
		exited := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) || errors.Is(err, syscall.EINVAL)
		if err != nil && !exited {
			return false, err
		}
		if bytes.Contains(mounts, needle) {
			return true, nil
		}
	}
	return false, nil
}
