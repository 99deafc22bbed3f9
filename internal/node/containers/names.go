package containers

import (
	"os"
	"path/filepath"
	"strings"
)

// Names are what Kubernetes calls a container.
type Names struct {
	Namespace, Pod, PodUID, Container string
}

// Names reads the link that the kubelet makes for a container's log once that has
// started, from POD_NAMESPACE_CONTAINER-ID.log to NAMESPACE_POD_UID/CONTAINER/N.log.
// They are empty without it.
func (h Host) Names(id string) (names Names) {
	dir := filepath.Join(string(h), "var/log/containers")
	links, _ := os.ReadDir(dir)
	for _, link := range links {
		name, ok := strings.CutSuffix(link.Name(), "-"+id+".log")
		if !ok {
			continue
		}
		if fields := strings.Split(name, "_"); len(fields) == 3 {
			names = Names{Pod: fields[0], Namespace: fields[1], Container: fields[2]}
		}
		if log, err := os.Readlink(filepath.Join(dir, link.Name())); err == nil {
			pod := filepath.Dir(filepath.Dir(log))
			names.PodUID = pod[strings.LastIndexByte(pod, '_')+1:]
		}
		break
	}
	return names
}
