// Package externalscaler is the gRPC protocol by which KEDA asks a scaler.
// It is generated, and kerf-controller serves it.
package externalscaler

//go:generate goprotoc --go_out=paths=source_relative:. --go-grpc_out=paths=source_relative:. externalscaler.proto
