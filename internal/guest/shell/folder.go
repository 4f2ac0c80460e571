package shell

import (
	"os"
	"path/filepath"
)

// Commands run as the guest's user and can spoil any folder that it needs. If
// that kept shells from running, nothing would be left to repair it with.

// enterable makes dir a folder that its owner can enter and use.
func enterable(dir string) error {
	info, err := os.Stat(dir)
	if err != nil {
		return os.MkdirAll(dir, 0o755)
	}
	if info.IsDir() && info.Mode()&0o700 != 0o700 {
		return os.Chmod(dir, info.Mode()|0o700)
	}
	return nil
}

// reclaim makes dir, which lies directly in the guest's own folder, writable
// again. It removes a file, link or pipe that has taken its place, and never
// the guest's folder itself, whose path comes from outside.
func reclaim(dir string) error {
	own := filepath.Dir(dir)
	if err := enterable(own); err != nil {
		return err
	}
	if info, err := os.Lstat(dir); err == nil && !info.IsDir() && info.Mode()&os.ModeDevice == 0 {
		os.Remove(dir)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.Chmod(dir, 0o755)
}
