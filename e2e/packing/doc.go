// Package packing tests kerf-scheduler and its routing on a real control plane
// with made-up Nodes, and benchmarks it against the stock scheduler.
package packing
