package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/internal/explain"
	"github.com/kerf-gpu/kerf/internal/manifest"
	"github.com/kerf-gpu/kerf/internal/snapshot"
)

func newExplainCommand(cluster *cluster) *cobra.Command {
	var paths []string
	command := &cobra.Command{
		Use:   "explain (POD | resourceclaim/NAME | -f FILE)",
		Short: "Say why a pod or claim gets no GPU, and what would make it fit",
		Long: fmt.Sprintf(`Say why a pod or claim gets no GPU, and what would make it fit. Nothing is changed.

With -f it judges claims, templates and workloads before they are applied: each
alone, and then all replicas together. The exit code is 3 if something does not fit.

The limits are %d MiB a file (%d for --slices), %d workloads, claims and templates,
and %d pods.`, manifest.Written.MaxBytes>>20, manifest.Printed.MaxBytes>>20, explain.MaxSubjects, explain.MaxPods),
		Example: `  kerf explain trainer-0 -n research
  kerf explain resourceclaim/shared-gpu
  kerf explain -f deployments/examples/partition.yaml
  helm template my-chart | kerf explain -f - --slices slices.yaml -o json`,
		Args: cobra.MaximumNArgs(2),
	}
	format, source := addOutputFlag(command), addSlicesFlag(command, cluster)
	command.Flags().StringArrayVarP(&paths, "filename", "f", nil, "`FILE` of YAML or JSON, or - for standard input; may be repeated")
	command.ValidArgsFunction = cluster.complete(func(ctx context.Context, client kubernetes.Interface) (names []string, err error) {
		namespace, err := cluster.namespace()
		if err == nil {
			err = snapshot.Each(ctx, client.CoreV1().Pods(namespace).List, metav1.ListOptions{}, func(p *corev1.Pod) { names = append(names, p.Name) })
		}
		return names, err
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
		if err := readManifest(command, files, path, manifest.Written, namespace); err != nil {
			return nil, err
		}
	}
	if err := explain.CheckLimits(files); err != nil {
		return nil, err
	}
	world, err := source.read(command)
	if err != nil {
		return nil, err
	}
	return world.Files(command.Context(), files)
}

func explainObject(command *cobra.Command, source *deviceSource, object, namespace string) (*explain.Report, error) {
	kind, name, typed := strings.Cut(object, "/")
	if !typed {
		kind, name = "pod", object
	}
	switch strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(kind), ".resource.k8s.io"), "s") {
	case "resourceclaim", "claim":
		world, err := source.read(command)
		if err != nil {
			return nil, err
		}
		return world.Claim(command.Context(), namespace, name)
	case "pod", "po":
	default:
		return nil, usagef("%s is neither a pod nor a resourceclaim; give a file with -f, or pipe in kubectl get -o yaml", object)
	}
	if source.path != "" {
		return nil, usagef("with --slices there is no cluster to find a pod in; give its manifest with -f")
	}
	client, err := source.cluster.client()
	if err != nil {
		return nil, err
	}
	pod, err := client.CoreV1().Pods(namespace).Get(command.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("there is no pod %s in the namespace %s; choose another with -n, or give a file with -f", name, namespace)
	} else if err != nil {
		return nil, err
	}
	world, err := source.read(command)
	if err != nil {
		return nil, err
	}
	return world.Pod(command.Context(), pod)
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

func (s *deviceSource) read(command *cobra.Command) (world *explain.World, err error) {
	if s.path == "" {
		var client kubernetes.Interface
		if client, err = s.cluster.client(); err == nil {
			world, err = explain.FromCluster(command.Context(), client, s.cluster.driver)
		}
	} else {
		file := &manifest.Objects{}
		if err = readManifest(command, file, s.path, manifest.Printed, metav1.NamespaceDefault); err == nil {
			world, err = explain.FromFile(command.Context(), file, s.cluster.driver)
		}
	}
	if err == nil {
		warn(command, world.Warnings...)
	}
	return world, err
}

func readManifest(command *cobra.Command, into *manifest.Objects, path string, format manifest.Format, namespace string) error {
	if path == "-" {
		return into.Read("standard input", command.InOrStdin(), format, namespace)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return into.Read(path, file, format, namespace)
}
