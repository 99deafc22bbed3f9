// Package autoscaling tests the scaler with the real KEDA and HPA, and benchmarks it.
// The test has the tag interop, and `make interop-keda` runs it.
package autoscaling
