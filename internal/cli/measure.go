package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/internal/cli/measure"
	"github.com/kerf-gpu/kerf/internal/cli/measure/load"
	"github.com/kerf-gpu/kerf/internal/cli/replica"
)

func newMeasureCommand(cluster *cluster) *cobra.Command {
	var options measureOptions
	command := &cobra.Command{
		Use:   "measure deployment/NAME --sizes SIZES --latency TIME",
		Short: "Load-test a service at each size, and find the rate that it sustains",
		Long: `Load-test a service at each size, and find the rate that it sustains.

One replica runs at each size in turn, in a scratch namespace that is removed at the end.
The load rises until the objective breaks. Errors and late answers are not good requests.
A size takes some minutes. Its row then goes into the file that kerf size reads, where
other rows stay. The Deployment itself is not changed.

The exit code is 3 if no size meets the objective.`,
		Example: `  kerf measure deployment/ranker --sizes 1g.10gb,2g.20gb,gpu --latency 200ms --path /predict --body request.json
  kerf measure -f ranker.yaml --sizes 1g.10gb,3g.40gb --batches 1,8,32 --latency 200ms --price 2.50
  kerf measure chat --sizes 3g.40gb,gpu --stream --body prompts.jsonl --latency 500ms --same-namespace`,
		Args: cobra.MaximumNArgs(1),
		ValidArgsFunction: cluster.complete(func(ctx context.Context, client kubernetes.Interface) ([]string, error) {
			namespace, _ := cluster.namespace() // The client was made from the same kubeconfig.
			return listNames(ctx, client.AppsV1().Deployments(namespace).List)
		}),
	}
	format := addOutputFlag(command)
	options.addFlags(command)
	command.AddCommand(newGeneratorCommand())
	command.RunE = func(command *cobra.Command, args []string) error {
		name, err := deploymentName(args, options.manifest)
		if err != nil {
			return err
		}
		request, err := options.request(command)
		if err != nil {
			return err
		}
		client, err := cluster.client()
		if err != nil {
			return err
		}
		if request.Deployment, err = findDeployment(command, cluster, client, name, options.manifest); err != nil {
			return err
		}
		// A closed pipe or terminal must not leave a GPU taken. Under nohup, the test goes on.
		signal.Ignore(syscall.SIGPIPE)
		ending := []os.Signal{os.Interrupt}
		if !signal.Ignored(syscall.SIGHUP) {
			ending = append(ending, syscall.SIGHUP)
		}
		ctx, stop := signal.NotifyContext(command.Context(), ending...)
		defer stop()
		progress := &measureProgress{command: command}
		request.Driver, request.Observer = cluster.driver, progress
		report, err := measure.Run(ctx, client, request)
		if progress.clear(); report == nil || len(report.Results) == 0 {
			return err
		}
		if err := cmp.Or(write(command, format, report, printMeasurements), err); err != nil {
			return err
		}
		if !slices.ContainsFunc(report.Results, func(r measure.Result) bool { return r.RatePerSecond > 0 }) {
			return errNo
		}
		return nil
	}
	return command
}

func newGeneratorCommand() *cobra.Command {
	return &cobra.Command{
		Use: measure.GeneratorCommand + " PLAN HOST:PORT", Short: "Generate the load, in the cluster", Hidden: true, Args: cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			plan, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer plan.Close()
			return load.Generate(command.Context(), plan, args[1], command.OutOrStdout())
		},
	}
}

// deploymentName may be empty if there is a file.
func deploymentName(args []string, file string) (string, error) {
	if len(args) == 0 && file != "" {
		return "", nil
	}
	kind, name, hasKind := strings.Cut(strings.Join(args, ""), "/")
	if !hasKind {
		kind, name = "deployment", kind
	}
	if name == "" || !slices.Contains([]string{"deployment", "deployments", "deploy"}, strings.TrimSuffix(strings.ToLower(kind), ".apps")) {
		return "", usagef("name a Deployment, as in deployment/ranker, or give its file with -f")
	}
	return name, nil
}

func findDeployment(command *cobra.Command, cluster *cluster, client kubernetes.Interface, name, file string) (*appsv1.Deployment, error) {
	namespace, err := cluster.namespace()
	if err != nil {
		return nil, err
	}
	if file == "" {
		d, err := client.AppsV1().Deployments(namespace).Get(command.Context(), name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("the namespace %s has no Deployment %s; choose another with -n, or give its file with -f", namespace, name)
		}
		return d, err
	}
	all, err := replica.ReadDeployments(file, command.InOrStdin())
	if err != nil {
		return nil, err
	}
	var names []string
	for _, d := range all {
		if names = append(names, d.Name); d.Name == name || name == "" && len(all) == 1 {
			d.Namespace = cmp.Or(cluster.namespaceFlag(), d.Namespace, namespace)
			return d, nil
		}
	}
	return nil, usagef("name one of the Deployments in %s: %s", file, strings.Join(names, ", "))
}
