package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/cli/explain/advice"
	"github.com/kerf-gpu/kerf/internal/cli/manifest"
)

func newExplainCommand(cluster *cluster) *cobra.Command {
	var paths []string
	command := &cobra.Command{
		Use:   "explain (POD | KIND/NAME | -f FILE)",
		Short: "Say why a pod, workload or claim gets no GPU, and what would make it fit",
		Long: fmt.Sprintf(`Say why a pod, workload or claim gets no GPU, and what would make it fit. Nothing is changed.

KIND is pod, resourceclaim, deployment, statefulset, replicaset, daemonset, job or
cronjob, in any of kubectl's spellings.

With -f it judges claims, templates and workloads before they are applied: each
alone, and then all replicas together. It tries them on the API server as a dry run.
Pods that must start together are judged as a gang.
The exit code is 3 if something does not fit, or cannot use its devices.

The limits are %d MiB a file (%d for --slices), %d workloads, claims and templates,
and %d pods.`, manifest.Written.MaxBytes>>20, manifest.Printed.MaxBytes>>20, explain.MaxObjects, explain.MaxPods),
		Example: `  kerf explain trainer-0 -n research
  kerf explain deploy/chat
  kerf explain resourceclaim/shared-gpu
  kerf explain -f deployments/examples/partition.yaml
  helm template my-chart | kerf explain -f - --slices slices.yaml -o json`,
		Args: cobra.MaximumNArgs(2),
	}
	format, source := addOutputFlag(command), addSlicesFlag(command, cluster)
	command.Flags().StringArrayVarP(&paths, "filename", "f", nil, "`FILE` of YAML or JSON, or - for standard input; may be repeated")
	command.ValidArgsFunction = cluster.complete(func(ctx context.Context, client kubernetes.Interface) ([]string, error) {
		namespace, err := cluster.namespace()
		if err != nil {
			return nil, err
		}
		return listNames(ctx, client.CoreV1().Pods(namespace).List)
	})

	command.RunE = func(command *cobra.Command, args []string) error {
		var report *explain.Report
		namespace, err := cluster.namespace()
		switch {
		case (len(args) == 0) == (len(paths) == 0):
			return usagef("give either a pod's name or -f FILE")
		case source.path == "-" && slices.Contains(paths, "-"):
			return usagef("only one of -f and --slices can read standard input")
		case err != nil:
		case len(paths) > 0:
			report, err = explainFiles(command, source, paths, namespace)
		default:
			report, err = explainObject(command, source, strings.Join(args, "/"), namespace)
		}
		if err == nil {
			err = write(command, format, report, printExplanation)
		}
		switch {
		case err != nil:
			return err
		case report.Failed():
			return errNo
		case report.Verdict == explain.Unknown:
			return errors.New("could not tell whether it fits")
		}
		return nil
	}
	return command
}

func explainFiles(command *cobra.Command, source *deviceSource, paths []string, namespace string) (*explain.Report, error) {
	files := &manifest.Objects{}
	for _, path := range paths {
		if err := files.ReadFile(path, command.InOrStdin(), manifest.Written, namespace); err != nil {
			return nil, err
		}
	}
	warn(command, files.Warnings...)
	if err := explain.CheckLimits(files); err != nil {
		return nil, err
	}
	state, err := source.read(command)
	if err != nil {
		return nil, err
	}
	return state.Files(command.Context(), files)
}

// kinds are what explain finds in a cluster, with their API groups and short names.
var kinds = []struct{ name, group, short string }{
	{"Pod", "", "po"},
	{"ResourceClaim", "resource.k8s.io", "claim"},
	{"Deployment", "apps", "deploy"},
	{"StatefulSet", "apps", "sts"},
	{"ReplicaSet", "apps", "rs"},
	{"DaemonSet", "apps", "ds"},
	{"Job", "batch", "job"},
	{"CronJob", "batch", "cj"},
}

// kindOf reads kubectl's RESOURCE[.VERSION][.GROUP].
func kindOf(spelt string) (string, error) {
	resource, group, _ := strings.Cut(strings.ToLower(spelt), ".")
	group = strings.TrimPrefix(strings.TrimPrefix(group, "v1"), ".")
	var names []string
	for _, kind := range kinds {
		name := strings.ToLower(kind.name)
		if slices.Contains([]string{name, name + "s", kind.short, kind.short + "s"}, resource) && strings.HasPrefix(kind.group, group) {
			return kind.name, nil
		}
		names = append(names, name)
	}
	return "", usagef("%s is none of %s; name one of its pods, or pipe kubectl get -o yaml into -f -", spelt, strings.Join(names, ", "))
}

func explainObject(command *cobra.Command, source *deviceSource, object, namespace string) (*explain.Report, error) {
	spelt, name, typed := strings.Cut(object, "/")
	if !typed {
		spelt, name = "pod", object
	}
	kind, err := kindOf(spelt)
	switch {
	case err != nil:
		return nil, err
	case name == "" || strings.Contains(name, "/"):
		return nil, usagef("give one object, as NAME, KIND/NAME or KIND NAME")
	case kind == "ResourceClaim":
		state, err := source.read(command)
		if err != nil {
			return nil, err
		}
		return state.Claim(command.Context(), namespace, name)
	case source.path != "":
		return nil, usagef("with --slices there is no cluster to find a %s in; give its manifest with -f", strings.ToLower(kind))
	}
	client, err := source.cluster.client()
	if err != nil {
		return nil, err
	}
	var (
		pod      *corev1.Pod
		workload *explain.Workload
	)
	if kind == "Pod" {
		pod, err = client.CoreV1().Pods(namespace).Get(command.Context(), name, metav1.GetOptions{})
	} else {
		workload, err = explain.ReadWorkload(command.Context(), client, kind, namespace, name)
	}
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("there is no %s %s in the namespace %s; choose another with -n, or give a file with -f", strings.ToLower(kind), name, namespace)
	} else if err != nil {
		return nil, err
	}
	state, err := source.read(command)
	switch {
	case err != nil:
		return nil, err
	case workload != nil:
		return state.Workload(command.Context(), workload)
	}
	return state.Pod(command.Context(), pod)
}

// deviceSource is the cluster, or the file of --slices.
type deviceSource struct {
	cluster *cluster
	path    string
}

func addSlicesFlag(command *cobra.Command, cluster *cluster) *deviceSource {
	source := &deviceSource{cluster: cluster}
	command.Flags().StringVar(&source.path, "slices", "", "`FILE` of ResourceSlices, and optionally classes, claims and nodes, to use instead of a cluster")
	return source
}

func (s *deviceSource) read(command *cobra.Command) (state *explain.Cluster, err error) {
	if s.path == "" {
		var client kubernetes.Interface
		if client, err = s.cluster.client(); err == nil {
			state, err = explain.FromCluster(command.Context(), client, s.cluster.driver)
		}
	} else {
		file := &manifest.Objects{}
		if err = file.ReadFile(s.path, command.InOrStdin(), manifest.Printed, metav1.NamespaceDefault); err == nil {
			state, err = explain.FromFile(command.Context(), file, s.cluster.driver)
		}
	}
	if err == nil {
		state.Advisor = advice.New(state)
		warn(command, state.Warnings...)
	}
	return state, err
}
