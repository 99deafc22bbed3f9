package proof

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"

	cdispec "tags.cncf.io/container-device-interface/specs-go"
)

func (n *node) readSpec(c *claim) (spec cdispec.Spec, err error) {
	data, err := os.ReadFile(n.spec(c))
	if err == nil {
		err = json.Unmarshal(data, &spec)
	}
	return spec, err
}

// runContainer starts a process with the mounts under /dev that a claim's spec has now.
func (n *node) runContainer(c *claim) (stop func()) {
	spec, err := n.readSpec(c)
	n.Must(err)
	command := exec.Command("sh", "-ec", `mount -t tmpfs none /dev; for path; do mkdir -p "$path"; mount --bind "$path" "$path"; done; echo; exec cat`, "sh")
	for _, mount := range spec.ContainerEdits.Mounts {
		if strings.HasPrefix(mount.ContainerPath, "/dev/") {
			command.Args = append(command.Args, mount.ContainerPath)
		}
	}
	command.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	input, err := command.StdinPipe()
	n.Must(err)
	output, err := command.StdoutPipe()
	n.Must(errors.Join(err, command.Start()))
	_, err = output.Read(make([]byte, 1))
	n.Must(err)
	return func() { n.Must(errors.Join(input.Close(), command.Wait())) }
}
