// Package consolidation tests the controller's moves on a cluster with real
// kubelets and kerf-scheduler.
package consolidation
