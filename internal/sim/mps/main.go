// Package mps stands in for NVIDIA's Multi-Process Service: the control
// daemon, its front end, its server, and a client in place of a CUDA program.
// Options, commands and variables are NVIDIA's. What goes over the socket is not.
package mps

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

const usage = `This nvidia-cuda-mps-control is part of Kerf's simulator. It supports:

  nvidia-cuda-mps-control -f [-M]        run the daemon, for several users with -M
  nvidia-cuda-mps-control                pass the commands on standard input to it
  nvidia-cuda-mps-control client [-allocate MIB] [-hold]
                                         act as a CUDA program`

var multiUserOptions = []string{"-M", "-multiuser-server", "--multiuser-server"}

// Control runs nvidia-cuda-mps-control.
func Control(args []string, stdin io.Reader, stdout io.Writer) error {
	// From inside, no path is too long for a socket.
	pipes := cmp.Or(os.Getenv("CUDA_MPS_PIPE_DIRECTORY"), "/tmp/nvidia-mps")
	if err := os.Chdir(pipes); err != nil {
		return fmt.Errorf("%w: %w", errNoDaemon, err)
	}
	if len(args) == 0 {
		return passCommands(stdin, stdout)
	}
	if args[0] == "client" {
		return runClient(args[1:], stdout)
	}
	others := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return slices.Contains(multiUserOptions, arg) })
	if !slices.Equal(others, []string{"-f"}) {
		return fmt.Errorf("unexpected arguments %q\n\n%s", args, usage)
	}
	return runDaemon(len(args) > 1, stdout)
}

func passCommands(stdin io.Reader, stdout io.Writer) error {
	lines := bufio.NewScanner(stdin)
	for lines.Scan() {
		connection, answer, err := call(question{Command: lines.Text()})
		if err != nil {
			return err
		}
		_, err = io.WriteString(stdout, answer.Output)
		if err := errors.Join(err, connection.Close()); err != nil {
			return err
		}
	}
	return lines.Err()
}
