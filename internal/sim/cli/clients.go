package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kerf-gpu/kerf/internal/sim"
)

func (a *app) clientCommands() []*cobra.Command {
	return []*cobra.Command{
		a.gpuCommand("mig GPU on|off", "Switch MIG mode", func(m *sim.Machine, gpu int, args []string) error {
			on, err := parseSwitch(args[0])
			if err != nil {
				return err
			}
			return m.SetMIG(gpu, on)
		}),
		a.createCommand(),
		a.numberCommand("destroy GPU INSTANCE", "Destroy a GPU instance, by its id", "instance", (*sim.Machine).DestroyInstance),
		a.holdCommand(),
		a.numberCommand("release GPU PID", "End a process or a leaked handle", "PID", (*sim.Machine).Release),
	}
}

// numberCommand returns a command that takes a GPU and a number.
func (a *app) numberCommand(use, short, what string, run func(m *sim.Machine, gpu, n int) error) *cobra.Command {
	return a.gpuCommand(use, short, func(m *sim.Machine, gpu int, args []string) error {
		n, err := parseNumber(what, args[0])
		if err != nil {
			return err
		}
		return run(m, gpu, n)
	})
}

func (a *app) createCommand() *cobra.Command {
	var (
		cmd   *cobra.Command
		start int
		bare  bool
	)
	cmd = a.gpuCommand("create GPU PROFILE", "Create a GPU instance and print its id", func(m *sim.Machine, gpu int, args []string) error {
		create := m.CreateInstance
		if bare {
			create = m.CreateBareInstance
		}
		gi, err := create(gpu, args[0], start)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), gi.ID)
		return err
	})
	cmd.Flags().IntVar(&start, "start", sim.Anywhere, "the first memory `slice`; -1 lets the hardware choose")
	cmd.Flags().BoolVar(&bare, "bare", false, "create no compute instance")
	return cmd
}

func (a *app) holdCommand() *cobra.Command {
	var (
		process  sim.Process
		instance int
	)
	cmd := a.numberCommand("hold GPU PID", "Start an imaginary process on a GPU or an instance", "PID", func(m *sim.Machine, gpu, pid int) error {
		process.PID = pid
		return m.Hold(gpu, instance, process)
	})
	instanceFlag(cmd, &instance)
	cmd.Flags().IntVar(&process.MemoryMiB, "memory", 0, "the memory that it uses, in `MiB`")
	cmd.Flags().IntVar(&process.Utilization, "busy", 0, "how busy it keeps its device, in `percent`")
	cmd.Flags().IntVar(&process.MemoryUtilization, "memory-busy", 0, "how busy it keeps the memory, in `percent`")
	cmd.Flags().IntVar(&process.TensorUtilization, "tensor-busy", 0, "how busy it keeps the tensor cores, in `percent`")
	cmd.Flags().IntVar(&process.EncoderUtilization, "encoder-busy", 0, "how busy it keeps the encoders, in `percent`")
	cmd.Flags().IntVar(&process.DecoderUtilization, "decoder-busy", 0, "how busy it keeps the decoders, in `percent`")
	cmd.Flags().BoolVar(&process.Leaked, "leaked", false, "make it a leaked handle, which no process list shows")
	return cmd
}

func instanceFlag(cmd *cobra.Command, instance *int) {
	cmd.Flags().IntVar(instance, "instance", sim.WholeGPU, "the `id` of a GPU instance; -1 is the whole GPU")
}
