// Package interop tests Kerf and its simulator against NVIDIA's own programs.
// The tests have the tag interop, and `make interop-nvidia PEERS=DIR` runs them.
package interop
