//go:build !linux

package interpreter

import "os"

const descriptorDir = "/dev/fd"

// Executable returns the path of this program.
func Executable() (string, error) { return os.Executable() }

// macOS enforces no limit on memory, so there the watchdog is the only one.
func confineFurther(Limits) error { return nil }
