//go:build !linux

package checkpoint

import "github.com/wakeful/wakeful/internal/format/blob"

// A monitor needs Linux, where guests run.
type monitor struct{}

func canMonitor(folder) bool { return false }

func newMonitor(folder) *monitor { return nil }

func (*monitor) unchangedSince(blob.Hash) bool { return false }

func (*monitor) watch(folder) bool { return true }

func (*monitor) markUnsure() {}

func (*monitor) walked(blob.Hash) {}

func (*monitor) close() {}
