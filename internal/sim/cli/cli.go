// Package cli is the command line of kerf-sim.
package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kerf-gpu/kerf/internal/sim"
)

// rootVariable names the environment variable that --root defaults to.
const rootVariable = "KERF_SIM_ROOT"

// app holds what all commands share.
type app struct{ root string }

// New returns the kerf-sim command.
func New() *cobra.Command {
	a := &app{}
	cmd := &cobra.Command{
		Use:               "kerf-sim",
		Short:             "Build and steer a simulated NVIDIA driver root",
		Long:              "Build and steer a simulated NVIDIA driver root.\n\nA GPU is named by its index in \"kerf-sim status\", its UUID or its PCI address.",
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	cmd.PersistentFlags().StringVar(&a.root, "root", os.Getenv(rootVariable), "the driver root's `directory`; defaults to $"+rootVariable)
	add := func(title string, commands ...*cobra.Command) {
		cmd.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, c := range commands {
			c.GroupID = title
			cmd.AddCommand(c)
		}
	}
	add("The machine", a.initCommand(), a.statusCommand())
	add("Other clients", a.clientCommands()...)
	add("In a container", a.workCommand(), a.serveCommand())
	add("Hardware events", a.eventCommands()...)
	add("The kernel module", a.moduleCommands()...)
	add("Faults in calls", a.faultCommands()...)
	return cmd
}

func (a *app) requireRoot() error {
	if a.root == "" {
		return errors.New("name the driver root with --root or $" + rootVariable)
	}
	return nil
}

// command returns a command on an existing root. It takes one argument for each
// word of use after the first.
func (a *app) command(use, short string, run func(m *sim.Machine, args []string) error) *cobra.Command {
	return &cobra.Command{
		Use:   use,
		Short: short,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != strings.Count(use, " ") {
				return fmt.Errorf("usage: %s", cmd.UseLine())
			}
			return a.requireRoot()
		},
		RunE: func(_ *cobra.Command, args []string) error {
			m, err := sim.Open(a.root)
			if err != nil {
				return err
			}
			return errors.Join(run(m, args), m.Close())
		},
	}
}

// gpuCommand returns a command whose first argument is a GPU.
func (a *app) gpuCommand(use, short string, run func(m *sim.Machine, gpu int, args []string) error) *cobra.Command {
	return a.command(use, short, func(m *sim.Machine, args []string) error {
		gpu, err := findGPU(m, args[0])
		if err != nil {
			return err
		}
		return run(m, gpu, args[1:])
	})
}

func findGPU(m *sim.Machine, name string) (int, error) {
	snapshot, err := m.Snapshot()
	if err != nil {
		return 0, err
	}
	for _, g := range snapshot.GPUs {
		if name == strconv.Itoa(g.Index) || name == g.UUID || strings.EqualFold(name, g.PCIBusID) {
			return g.Index, nil
		}
	}
	return 0, fmt.Errorf("no GPU is called %q; kerf-sim status lists them", name)
}

func parseNumber(what, text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return 0, fmt.Errorf("%s %q is not a whole number", what, text)
	}
	return n, nil
}

// parseChoice returns the position of text among the choices.
func parseChoice(text string, choices ...string) (int, error) {
	i := slices.Index(choices, strings.ToLower(text))
	if i < 0 {
		return 0, fmt.Errorf("%q is not one of %s", text, strings.Join(choices, ", "))
	}
	return i, nil
}

func parseSwitch(text string) (bool, error) {
	i, err := parseChoice(text, "off", "on")
	return i == 1, err
}
