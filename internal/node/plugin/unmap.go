package plugin

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// unmapStartup lets go of the program's read-only pages, and the kernel maps again
// those that are used. Many serve only to register every type of Kubernetes' API.
func unmapStartup() error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	smaps, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		return err
	}
	for _, m := range pristineMappings(string(smaps), program) {
		if _, _, errno := unix.Syscall(unix.SYS_MADVISE, m.start, m.end-m.start, unix.MADV_DONTNEED); errno != 0 {
			return errno
		}
	}
	return nil
}

type mapping struct{ start, end uintptr }

// pristineMappings are a file's read-only mappings, but for those that the loader
// wrote to before it protected them. Such pages count as anonymous, and would be lost.
func pristineMappings(smaps, file string) (pristine []mapping) {
	var current mapping
	candidate := false
	for line := range strings.Lines(smaps) {
		fields := strings.Fields(line)
		switch {
		case len(fields) < 2:
		case !strings.HasSuffix(fields[0], ":"):
			_, err := fmt.Sscanf(fields[0], "%x-%x", &current.start, &current.end)
			candidate = err == nil && !strings.Contains(fields[1], "w") && fields[len(fields)-1] == file
		case fields[0] == "Anonymous:":
			candidate = candidate && fields[1] == "0"
		case fields[0] == "Swap:" && fields[1] == "0" && candidate:
			pristine = append(pristine, current)
		}
	}
	return pristine
}
