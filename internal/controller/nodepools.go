package controller

import (
	"os"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kerf-gpu/kerf/internal/controller/nodepools"
)

// addNodePools takes the stand-ins' image from the variables that the chart sets.
func addNodePools(mgr manager.Manager, options Options, policies *compiler, overlap bool) error {
	return nodepools.Add(mgr, program, nodepools.Options{
		Driver: options.DriverName, Namespace: options.Namespace, Overlap: overlap, Policies: policies.compile, User: int64(os.Getuid()),
		TopologyLevels: options.TopologyLevels,
		Image:          os.Getenv("KERF_IMAGE"), PullPolicy: corev1.PullPolicy(os.Getenv("KERF_IMAGE_PULL_POLICY")),
		PullSecrets: strings.FieldsFunc(os.Getenv("KERF_IMAGE_PULL_SECRETS"), func(r rune) bool { return r == ',' }),
	})
}

func newStandInCommand() *cobra.Command {
	return &cobra.Command{
		Use:   nodepools.StandInCommand,
		Short: "Do nothing until stopped, in a pod that stands for a requested node",
		Args:  cobra.NoArgs,
		Run:   func(command *cobra.Command, _ []string) { <-command.Context().Done() },
	}
}
