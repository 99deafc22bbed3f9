// Package autoscaling tests the scaler with the real KEDA and HPA, and benchmarks it.
package autoscaling
