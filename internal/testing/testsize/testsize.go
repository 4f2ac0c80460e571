// Package testsize lets a test take a small sample in the everyday run, and its
// full size with `go test -tags extended`, which `.ci/run extended` uses.
package testsize

// Pick returns the value for this run.
func Pick[T any](usual, full T) T {
	if extended {
		return full
	}
	return usual
}
