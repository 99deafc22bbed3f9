package explain

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/kerf-gpu/kerf/internal/cli/manifest"
	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/fleet/installed"
)

// gangFacts are read when a gang first needs them.
type gangFacts struct {
	// written are the PodGroups of files, which outrank the cluster's.
	written map[gangs.Key]*gangs.Declaration
	// marked has, by namespace, the pods of each gang. It has nil for a namespace whose pods could not be read.
	marked map[string]map[gangs.Key][]*corev1.Pod
	levels []string
	// levelsHidden says that levels are the default ones only because the controller could not be read.
	levelsHidden bool
	// running spares reading a gang again for each member that has a node.
	running map[gangs.Key]*gangCase
}

func newGangFacts() gangFacts {
	return gangFacts{written: map[gangs.Key]*gangs.Declaration{}, marked: map[string]map[gangs.Key][]*corev1.Pod{}, running: map[gangs.Key]*gangCase{}}
}

// membersOf returns the cluster's pods that have a gang's marker.
func (cl *Cluster) membersOf(ctx context.Context, key gangs.Key) (_ []*corev1.Pod, known bool, _ error) {
	marked, asked := cl.gangs.marked[key.Namespace]
	if !asked && cl.client != nil {
		marked = map[gangs.Key][]*corev1.Pod{}
		err := snapshot.Each(ctx, cl.client.CoreV1().Pods(key.Namespace).List, metav1.ListOptions{}, func(pod *corev1.Pod) {
			if own, isMember := gangs.KeyOf(pod); isMember {
				marked[own] = append(marked[own], pod)
			}
		})
		if apierrors.IsForbidden(err) {
			marked = nil
		} else if err != nil {
			return nil, false, err
		}
		cl.gangs.marked[key.Namespace] = marked
	}
	return slices.Clone(marked[key]), marked != nil, nil
}

// podGroupOf returns nil if the gang is known to have none.
func (cl *Cluster) podGroupOf(ctx context.Context, key gangs.Key) (_ *gangs.Declaration, known bool, _ error) {
	resource, declares := key.Kind.PodGroups()
	switch written := cl.gangs.written[key]; {
	case written != nil || !declares || len(rest.IsValidPathSegmentName(key.Name)) > 0:
		return written, true, nil
	case cl.client == nil:
		return nil, false, nil
	}
	result := cl.client.Discovery().RESTClient().Get().AbsPath("/apis", resource.Group, resource.Version, "namespaces", key.Namespace, resource.Resource, key.Name).
		SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	switch err := result.Error(); {
	case apierrors.IsForbidden(err):
		return nil, false, nil
	case apierrors.IsNotFound(err):
		// If the answer names no object, the version is not served. Kubernetes may then have the PodGroup in an older one.
		status, _ := errors.AsType[*apierrors.StatusError](err)
		named := status != nil && status.ErrStatus.Details != nil && status.ErrStatus.Details.Name == key.Name
		return nil, named || key.Kind != gangs.Kubernetes, nil
	case err != nil:
		return nil, false, fmt.Errorf("get the PodGroup %s: %w", key, err)
	}
	body, _ := result.Raw() // It has no error.
	declared, err := manifest.DecodePodGroup(key.Kind, body)
	if err != nil {
		return nil, false, fmt.Errorf("read the PodGroup %s: %w", key, err)
	}
	return declared, true, nil
}

func (cl *Cluster) readLevels(ctx context.Context) {
	if cl.gangs.levels != nil {
		return
	}
	if cl.gangs.levels = gangs.DefaultLevels; cl.client != nil {
		var err error
		cl.gangs.levels, err = installed.TopologyLevels(ctx, cl.client)
		cl.gangs.levelsHidden = err != nil
	}
}
