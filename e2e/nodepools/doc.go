// Package nodepools tests GPUNodePools with the real Karpenter and the real
// Cluster Autoscaler, whose kwok providers create Nodes with no machine behind them.
// The tests have the tag interop: `make interop-karpenter` and
// `make interop-cluster-autoscaler` run them.
package nodepools
