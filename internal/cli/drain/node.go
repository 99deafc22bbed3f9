// Package drain does the work of kerf drain and kerf uncordon. It marks GPUs on their Node,
// where the plugin sees them, and evicts their pods as kubectl drain would. It keeps no state
// of its own. kubectl's library for this is not used, as it would link most of kubectl.
package drain

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/leaving"
)

// closedCause is that of the claims which a drain closes.
const closedCause = "drain"

// NoMatchError says that there is no such node or GPU.
type NoMatchError struct{ error }

// Node is the one whose GPUs are drained.
type Node struct {
	Name, Driver string
	Client       kubernetes.Interface
	// Report reads its GPUNode.
	Report func(context.Context) (*v1alpha1.GPUNode, error)
	// Say prints a line of progress.
	Say func(string)
}

// selection is some of a node's GPUs.
type selection struct {
	*Node
	gpus   []target
	dryRun DryRun
}

func (n *Node) choose(ctx context.Context, words []string, dryRun DryRun) (*selection, error) {
	node, err := n.Client.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, NoMatchError{fmt.Errorf("there is no node named %q; kerf status lists those with GPUs", n.Name)}
	} else if err != nil {
		return nil, err
	}
	report, err := n.Report(ctx)
	if apierrors.IsNotFound(err) && len(leaving.DrainsOf(node)) == 0 {
		return nil, NoMatchError{fmt.Errorf("no plugin of Kerf's has reported the GPUs of node %s; run kerf doctor if it should have", n.Name)}
	} else if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	gpus, err := resolve(node, report, words)
	return &selection{n, gpus, dryRun}, err
}

// Uncordon offers GPUs again.
func (n *Node) Uncordon(ctx context.Context, words []string, dryRun DryRun) error {
	s, err := n.choose(ctx, words, dryRun)
	if err != nil {
		return err
	}
	marks := map[string]*string{}
	for _, g := range s.gpus {
		for _, drain := range g.drains {
			marks[drain.Annotation()] = nil
		}
	}
	if err := s.annotate(ctx, marks); err != nil {
		return err
	}
	for _, g := range s.gpus {
		if len(g.drains) == 0 {
			s.report("%s already uncordoned%s", g, g.caveat)
		} else {
			s.report("%s uncordoned%s", g, g.caveat)
		}
	}
	// A drain that was killed has left its claims closed.
	claims, err := s.claims(ctx)
	for _, claim := range claims {
		if leaving.ClosedFor(claim) == closedCause && dryRun == NoDryRun && err == nil {
			err = s.patch(ctx, claim, leaving.Reopen())
		}
	}
	return err
}

func (s *selection) cordon(ctx context.Context) error {
	marks := map[string]*string{}
	for _, g := range s.gpus {
		if len(g.drains) == 0 {
			marks[g.Annotation()] = &g.Name
		}
	}
	if err := s.annotate(ctx, marks); err != nil {
		return err
	}
	for _, g := range s.gpus {
		if len(g.drains) > 0 {
			s.report("%s already cordoned", g)
		} else {
			s.report("%s cordoned", g)
		}
	}
	return nil
}

func (s *selection) annotate(ctx context.Context, marks map[string]*string) error {
	if len(marks) == 0 || s.dryRun == ClientDryRun {
		return nil
	}
	_, err := s.Client.CoreV1().Nodes().Patch(ctx, s.Name, types.MergePatchType, leaving.Annotate("", marks), metav1.PatchOptions{DryRun: s.dryRunOption()})
	return err
}

func (s *selection) dryRunOption() []string {
	if s.dryRun != NoDryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}

// report tells of a change.
func (s *selection) report(format string, args ...any) {
	if s.dryRun != NoDryRun {
		format += " (dry run)"
	}
	s.Say(fmt.Sprintf(format, args...))
}

func (s *selection) owns(device string) bool {
	return slices.ContainsFunc(s.gpus, func(g target) bool { return g.Owns(device) })
}

// holds leaves out admin access.
func (s *selection) holds(claim *resourceapi.ResourceClaim) bool {
	return slices.ContainsFunc(fleet.HeldOf(s.Driver, claim), func(r resourceapi.DeviceRequestAllocationResult) bool {
		return r.Pool == s.Name && s.owns(r.Device)
	})
}

// claims lists those that hold the GPUs.
func (s *selection) claims(ctx context.Context) (held []*resourceapi.ResourceClaim, err error) {
	err = snapshot.Each(ctx, s.Client.ResourceV1().ResourceClaims(corev1.NamespaceAll).List, metav1.ListOptions{}, func(claim *resourceapi.ResourceClaim) {
		if s.holds(claim) {
			held = append(held, claim.DeepCopy())
		}
	})
	return held, err
}

func (s *selection) patch(ctx context.Context, claim *resourceapi.ResourceClaim, patch []byte) error {
	_, err := s.Client.ResourceV1().ResourceClaims(claim.Namespace).Patch(ctx, claim.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return ignoreNotFound(err)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func nameOf(object metav1.Object) string { return object.GetNamespace() + "/" + object.GetName() }
