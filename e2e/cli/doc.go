// Package cli tests the kerf program against the local cluster.
package cli
