// Package e2e tests Kerf as users run it: from the chart, on a real cluster
// whose GPUs alone are simulated. Run it with make e2e.
package e2e
