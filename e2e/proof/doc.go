// Package proof kills, starves and confuses the real kerf-plugin, and checks
// from the simulator's own state that no GPU is lost or double-booked.
// docs/reference/testing.md has the method.
package proof
