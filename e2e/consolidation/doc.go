// Package consolidation tests the controller's moves with kerf-scheduler, on clusters
// with real kubelets and on one whose nodes are made up.
package consolidation
