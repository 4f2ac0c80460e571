package recall

import "testing"

// LimitWork lowers what one call reads, until the test ends.
func LimitWork(t *testing.T, positions int64, bytes int) {
	oldPositions, oldBytes := maxPositions, maxBytes
	maxPositions = positions
	maxBytes = bytes
	t.Cleanup(func() {
		maxPositions = oldPositions
		maxBytes = oldBytes
	})
}
