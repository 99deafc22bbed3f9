// Package dist tests what `make install` and `make dist` give to users. The tests
// that build a clone have the tag dist, and `make test-dist` runs them.
package dist
