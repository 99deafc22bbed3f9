// Package harness ties clusters and programs to the life of a test, and measures them.
package harness

import (
	"context"
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

var must = testcheck.Must

// StartCluster returns a cluster that lasts as long as the test, in a directory of the test's.
func StartCluster(t testing.TB, config cluster.Config) *cluster.Cluster {
	t.Helper()
	config.Dir = t.TempDir()
	t.Cleanup(func() { must(t, cluster.Down(context.WithoutCancel(t.Context()), config.Dir)) })
	c, err := cluster.Start(t.Context(), config)
	must(t, err)
	return c
}

// LogOnFailure has a test that fails log what some kubectl commands print.
func LogOnFailure(t testing.TB, c *cluster.Cluster, commands ...string) {
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		for _, command := range commands {
			// The output of a failed kubectl is its explanation.
			output, _ := c.KubectlCommand(context.WithoutCancel(t.Context()), strings.Fields(command)...).CombinedOutput()
			t.Logf("%s\n%s", command, output)
		}
	})
}
