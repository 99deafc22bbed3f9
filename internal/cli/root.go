// Package cli is the command line of the program kerf: the root command, the flags
// that commands share, and the printing of results. A command has a file here with
// its flags, and does its work in the package of its name below. All of it builds
// without cgo, for Linux, macOS and Windows.
package cli

import (
	"context"
	"io"
	"path/filepath"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/version"
)

// The names under which kubectl finds a plugin, and its completion.
const (
	pluginName     = "kubectl-kerf"
	completionName = "kubectl_complete-kerf"
)

// The headings of the commands in the help.
const (
	clusterGroup = "cluster"
	sizingGroup  = "sizing"
	offlineGroup = "offline"
)

// Streams are a program's standard input, output and error.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// Run runs kerf with the arguments of a process, and returns its exit code.
func Run(ctx context.Context, args []string, streams Streams) int {
	// client-go logs what it also returns as an error.
	klog.SetLogger(logr.Discard())
	cluster := &cluster{}
	root := newRoot(cluster)
	program, args := strings.TrimSuffix(filepath.Base(args[0]), ".exe"), args[1:]
	if program == completionName {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	if program == pluginName {
		callAsPlugin(root)
	}
	root.SetArgs(args)
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.Err)
	return execute(ctx, root, cluster)
}

// NewCommand returns kerf's commands, for the manual. Run runs them.
func NewCommand() *cobra.Command { return newRoot(&cluster{}) }

func newRoot(cluster *cluster) *cobra.Command {
	root := &cobra.Command{
		Use:   "kerf",
		Short: "Get more out of the GPUs of a Kubernetes cluster",
		Long: `Get more out of the GPUs of a Kubernetes cluster.

The exit code is 0 for done, 1 for failed, 2 for wrong usage, and 3 if the answer
is no: nothing matches, a claim does not fit, or a problem was found.`,
		Version:       version.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	cluster.addFlags(root)
	// kubectl's flags would bury each command's own.
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), "{{.InheritedFlags.FlagUsages | trimTrailingWhitespaces}}",
		`  kubectl's, such as --context and -n. "{{.Root.DisplayName}} --help" lists them.`, 1))
	addGroup(root, &cobra.Group{ID: clusterGroup, Title: "On a cluster:"}, []*cobra.Command{
		newStatusCommand(cluster),
		newDevicesCommand(cluster),
		newExplainCommand(cluster),
		newTopCommand(cluster),
		newDoctorCommand(cluster),
		newCostCommand(cluster),
		newReportCommand(cluster),
		newDrainCommand(cluster),
		newUncordonCommand(cluster),
	})
	addGroup(root, &cobra.Group{ID: sizingGroup, Title: "To find what to ask for:"}, []*cobra.Command{
		newAssessCommand(cluster),
		newRecommendCommand(cluster),
		newMeasureCommand(cluster),
		newSizeCommand(cluster),
	})
	addGroup(root, &cobra.Group{ID: offlineGroup, Title: "On files:"}, []*cobra.Command{newReplayCommand(), newPlanCommand()})
	return root
}

func addGroup(root *cobra.Command, group *cobra.Group, commands []*cobra.Command) {
	root.AddGroup(group)
	for _, command := range commands {
		command.GroupID = group.ID
		root.AddCommand(command)
	}
}

func callAsPlugin(root *cobra.Command) {
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl kerf"}
	for _, command := range root.Commands() {
		command.Example = strings.ReplaceAll(command.Example, "  kerf ", "  kubectl kerf ")
	}
}
