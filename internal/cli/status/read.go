package status

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/cli/nodeusage"
	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
)

// Scope says which GPUs to show. Nodes must pass both Names and Labels, where those are set.
type Scope struct {
	Driver string
	Names  []string
	Labels labels.Selector
}

// Read lists what an overview needs. Slices and claims are required.
// What else the caller may not read becomes a warning.
func Read(ctx context.Context, client kubernetes.Interface, scope Scope) (sources Sources, err error) {
	var nodesErr, reportedErr, usageErr, quotasErr error
	group, listing := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		sources.Snapshot, err = snapshot.Read(listing, client, scope.Driver)
		return err
	})
	group.Go(func() error {
		sources.Nodes, nodesErr = readNodes(listing, client)
		reportedErr = sources.readGPUNodes(listing, client)
		return nil
	})
	group.Go(func() error {
		var quotas []v1alpha1.GPUQuota
		if quotas, quotasErr = snapshot.GPUQuotas(listing, client); quotasErr == nil {
			sources.Quotas = quotasOf(quotas)
		}
		return nil
	})
	group.Go(func() error {
		if len(scope.Names) > 0 {
			sources.Usage, usageErr = nodeusage.ReadNodes(listing, client, scope.Driver, scope.Names)
		} else {
			sources.Usage, usageErr = nodeusage.Read(listing, client, scope.Driver)
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return sources, err
	}
	if nodesErr != nil && scope.Labels != nil {
		return sources, nodesErr
	}
	if err := cmp.Or(nodesErr, reportedErr); err != nil {
		sources.Warnings = append(sources.Warnings, fmt.Sprint("health may rest on the devices' taints alone, and free may be too high: ", err))
	}
	if quotasErr != nil {
		sources.Warnings = append(sources.Warnings, fmt.Sprint("any quotas are left out: ", quotasErr))
	}
	if err := sources.narrow(scope); err != nil {
		return sources, err
	}
	if usageErr != nil {
		sources.Usage = nodeusage.Usage{Running: sources.Usage.Running}
	} else {
		sources.addMissingPlugins()
	}
	if sources.Usage.Running == nil && len(sources.Reported) > 0 {
		sources.Warnings = append(sources.Warnings, "the plugins' pods cannot be seen, so free may include the GPUs of a node whose plugin is down")
	}
	if silent := slices.Sorted(maps.Keys(sources.Usage.Silent)); usageErr != nil {
		sources.Warnings = append(sources.Warnings, fmt.Sprint("how busy the GPUs are is unknown: ", usageErr))
	} else if len(silent) > 0 {
		sources.Warnings = append(sources.Warnings, fmt.Sprintf("%d of %d nodes did not say how busy they are, such as %s: %s",
			len(silent), len(silent)+len(sources.Usage.Nodes), silent[0], sources.Usage.Silent[silent[0]]))
	}
	sources.Fleet, err = sources.Snapshot.Fleet(ctx)
	return sources, err
}

// addMissingPlugins counts as silent the nodes whose plugin has reported, and now has no pod to ask.
func (s *Sources) addMissingPlugins() {
	for name, reported := range s.Reported {
		if _, answered := s.Usage.Nodes[name]; !answered && len(reported.GPUs) > 0 {
			s.Usage.Silent[name] = cmp.Or(s.Usage.Silent[name], nodeusage.NotRunning)
		}
	}
}

func (s *Sources) narrow(scope Scope) error {
	// A GPUNode names no driver, so alone it would pass for any.
	if len(s.Snapshot.Nodes()) == 0 {
		s.Reported = nil
	}
	known := slices.AppendSeq(s.Snapshot.Nodes(), maps.Keys(s.Reported))
	for _, name := range scope.Names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("no node named %q has GPUs of %s; leave out the name to see those that do", name, scope.Driver)
		}
	}
	keep := func(name string) bool {
		return (len(scope.Names) == 0 || slices.Contains(scope.Names, name)) &&
			(scope.Labels == nil || s.Nodes[name] != nil && scope.Labels.Matches(labels.Set(s.Nodes[name].Labels)))
	}
	s.Snapshot.KeepNodes(keep)
	maps.DeleteFunc(s.Reported, func(name string, _ v1alpha1.GPUNodeStatus) bool { return !keep(name) })
	maps.DeleteFunc(s.Usage.Nodes, func(name string, _ report.Node) bool { return !keep(name) })
	maps.DeleteFunc(s.Usage.Silent, func(name, _ string) bool { return !keep(name) })
	return nil
}

func readNodes(ctx context.Context, client kubernetes.Interface) (map[string]*corev1.Node, error) {
	nodes := map[string]*corev1.Node{}
	if err := snapshot.Each(ctx, client.CoreV1().Nodes().List, metav1.ListOptions{}, func(node *corev1.Node) { nodes[node.Name] = node }); err != nil {
		return nil, err
	}
	return nodes, nil
}

func (s *Sources) readGPUNodes(ctx context.Context, client kubernetes.Interface) error {
	var list v1alpha1.GPUNodeList
	err := snapshot.GetKerf(ctx, client, &list, "gpunodes")
	if apierrors.IsNotFound(err) {
		return nil
	}
	s.Reported, s.Plans = map[string]v1alpha1.GPUNodeStatus{}, map[string][]v1alpha1.GPUPlan{}
	for _, node := range list.Items {
		s.Reported[node.Name], s.Plans[node.Name] = node.Status, node.Spec.GPUs
	}
	return err
}
