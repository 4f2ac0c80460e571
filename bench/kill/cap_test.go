//go:build linux && extended

package main

import (
	"io"
	"testing"
)

// Under a tight cap, most calls are logged close to a stop of their sandbox.
func TestKillsUnderACap(t *testing.T) {
	t.Parallel()
	passes(t, trial{kills: 60, clients: 6, maxSandboxes: 2, seed: 3, progress: io.Discard})
}
