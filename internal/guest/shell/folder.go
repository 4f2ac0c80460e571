package shell

import (
	"os"
	"path/filepath"
)

// Commands run as the guest's user and can break any folder that the guest needs. The guest
// repairs these folders itself, because without a working shell no command could.

// ensureUsable makes dir a folder that its owner can enter and use.
func ensureUsable(dir string) error {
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
	if err := ensureUsable(own); err != nil {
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
