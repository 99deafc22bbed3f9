// Package testcheck ends a test that cannot go on.
package testcheck

import (
	"testing"
	"time"
)

// Must ends a test that has met an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually repeats a check until it passes. The limit only ends a test that has failed.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	start := time.Now()
	for err := check(); err != nil; err = check() {
		if time.Since(start) > 2*time.Minute {
			t.Fatal(err)
		}
		time.Sleep(50*time.Millisecond + time.Since(start)/20)
	}
}
