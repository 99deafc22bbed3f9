package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/cli/drain"
	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
)

func newDrainCommand(cluster *cluster) *cobra.Command {
	command := &cobra.Command{
		Use:   "drain NODE --gpu GPU",
		Short: "Take GPUs out for repair, and evict their pods",
		Long: `Take GPUs out for repair, and evict their pods.

No new claim gets them until they are uncordoned. Their pods are evicted within
their disruption budgets, and the command ends once no claim holds the GPUs.
Pods on the node's other GPUs stay. It is safe to interrupt, and to run again.`,
		Example: `  kerf drain node-1 --gpu 3 --dry-run
  kerf drain node-1 --gpu 3,4 --timeout 10m
  kerf drain node-1 --gpu 0000:3b:00.0 --force --delete-emptydir-data`,
	}
	var options drain.Options
	gpus, flags := addGPUArguments(command, cluster), command.Flags()
	dryRun := addDryRunFlag(command, "say what would be evicted")
	flags.BoolVar(&options.Force, "force", false, "also evict pods that no controller would recreate")
	flags.BoolVar(&options.DeleteEmptyDirData, "delete-emptydir-data", false, "also evict pods with an emptyDir, whose data is lost")
	flags.BoolVar(&options.IgnoreDaemonSets, "ignore-daemonsets", false, "leave the pods of DaemonSets on the GPUs")
	flags.Int64Var(&options.GraceSeconds, "grace-period", -1, "seconds that each pod has to end; negative for the pod's own")
	flags.DurationVar(&options.Timeout, "timeout", 0, "how long to wait before giving up; 0 for ever")
	completeFlag(command, "grace-period", cobra.NoFileCompletions)
	completeFlag(command, "timeout", cobra.NoFileCompletions)
	command.RunE = func(command *cobra.Command, args []string) error {
		if options.Timeout < 0 {
			return usagef("--timeout cannot be negative; give 0 to wait for ever")
		}
		node, err := openNode(command, cluster, args[0], *gpus)
		if err != nil {
			return err
		}
		options.DryRun = dryRun.mode
		return node.Drain(command.Context(), *gpus, options)
	}
	return command
}

func newUncordonCommand(cluster *cluster) *cobra.Command {
	command := &cobra.Command{
		Use:   "uncordon NODE --gpu GPU",
		Short: "Offer drained GPUs again",
		Long: `Offer drained GPUs again.

A card that has replaced a drained one is drained too, until it is uncordoned.`,
		Example: `  kerf uncordon node-1 --gpu 3`,
	}
	gpus := addGPUArguments(command, cluster)
	dryRun := addDryRunFlag(command, "say what would be offered again")
	command.RunE = func(command *cobra.Command, args []string) error {
		node, err := openNode(command, cluster, args[0], *gpus)
		if err != nil {
			return err
		}
		return node.Uncordon(command.Context(), *gpus, dryRun.mode)
	}
	return command
}

// addGPUArguments has a command take one node, and some of its GPUs.
func addGPUArguments(command *cobra.Command, cluster *cluster) *[]string {
	command.Args = cobra.ExactArgs(1)
	command.ValidArgsFunction = func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return cluster.complete(listNodeNames)(command, args, typed)
	}
	gpus := command.Flags().StringSlice("gpu", nil, "index, UUID or PCI address of a GPU; repeat it, or use commas, for several")
	cobra.CheckErr(command.MarkFlagRequired("gpu"))
	completeFlag(command, "gpu", func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return cluster.complete(func(ctx context.Context, client kubernetes.Interface) ([]string, error) {
			report, err := readGPUNode(ctx, client, nodeName(args[0]))
			return drain.Choices(report), err
		})(command, args, typed)
	})
	return gpus
}

func openNode(command *cobra.Command, cluster *cluster, name string, gpus []string) (*drain.Node, error) {
	if len(gpus) == 0 {
		return nil, usagef("--gpu takes an index, a UUID or a PCI address")
	}
	if name = nodeName(name); name == "" || strings.Contains(name, "/") {
		return nil, usagef("give one node, as NAME or node/NAME")
	}
	client, err := cluster.client()
	return &drain.Node{
		Name: name, Driver: cluster.driver, Client: client,
		Report: func(ctx context.Context) (*v1alpha1.GPUNode, error) { return readGPUNode(ctx, client, name) },
		Say:    func(line string) { fmt.Fprintln(command.OutOrStdout(), oneLine(strings.TrimSpace(line))) },
	}, err
}

func readGPUNode(ctx context.Context, client kubernetes.Interface, name string) (*v1alpha1.GPUNode, error) {
	node := &v1alpha1.GPUNode{}
	return node, snapshot.GetKerf(ctx, client, node, "gpunodes", name)
}

// nodeName takes off the kind, as kubectl get -o name prints it.
func nodeName(argument string) string {
	switch kind, name, typed := strings.Cut(argument, "/"); strings.ToLower(kind) {
	case "node", "nodes", "no":
		if typed {
			return name
		}
	}
	return argument
}

// dryRunFlag takes kubectl's words, and those of a boolean.
type dryRunFlag struct {
	word string
	mode drain.DryRun
}

func addDryRunFlag(command *cobra.Command, usage string) *dryRunFlag {
	value := &dryRunFlag{}
	command.Flags().VarPF(value, "dry-run", "", usage+", and change nothing: server, client or none").NoOptDefVal = "server"
	completeFlag(command, "dry-run", choices("server", "client", "none"))
	return value
}

func (f *dryRunFlag) String() string { return f.word }

func (*dryRunFlag) Type() string { return "string" }

func (f *dryRunFlag) Set(word string) error {
	switch f.word = word; word {
	case "server", "true":
		f.mode = drain.ServerDryRun
	case "client":
		f.mode = drain.ClientDryRun
	case "none", "false":
		f.mode = drain.NoDryRun
	default:
		return errors.New("choose server, client or none")
	}
	return nil
}
