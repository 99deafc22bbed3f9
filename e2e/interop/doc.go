// Package interop tests Kerf and its simulator against NVIDIA's own programs, and against OpenCost.
// The tests have the tag interop, and `make interop-nvidia interop-opencost PEERS=DIR` runs them.
package interop
