// Package hostconfig finds what the host's programs need in /etc and /run, beyond the few
// files that every sandbox has.
//
// /etc is full of credentials, so the rule is to show only what anybody could download: a
// file that a package of the distribution shipped, and that is still exactly as shipped.
// Sandboxes see a copy of each, so a secret that is added later never shows.
package hostconfig

import (
	"crypto/md5" //nolint:gosec // what dpkg records
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// Limits on the copy. A file that would exceed one is left out.
const (
	maxFileSize  = 256 << 10
	maxTotalSize = 8 << 20
	maxFiles     = 4000
)

// A Host is a machine whose settings are copied. It is safe for concurrent use.
type Host struct {
	Root   string   // of its file system
	Copy   string   // the folder that holds the copy of /etc
	Hidden []string // paths that are never copied

	mu    sync.Mutex
	stamp string // of the package database, when view was made
	view  *View
}

// A View is what sandboxes get of a [Host].
type View struct {
	Files   []string // the paths of the files in the copy, such as /etc/chromium.d/README
	RunDirs []string // the names of the folders in /run that programs expect to write to
}

// View brings the copy up to date if packages have changed. Otherwise it costs one stat.
func (h *Host) View() View {
	h.mu.Lock()
	defer h.mu.Unlock()
	var stamp string
	if info, err := os.Stat(filepath.Join(h.Root, dpkgStatus)); err == nil {
		stamp = fmt.Sprint(info.ModTime().UnixNano(), info.Size())
	}
	if _, err := os.Stat(h.Copy); h.view != nil && stamp == h.stamp && (err == nil || len(h.view.Files) == 0) {
		return *h.view
	}
	files, err := h.copyFiles()
	h.view = &View{Files: files, RunDirs: runDirs(h.Root)}
	h.stamp = stamp
	if err != nil {
		h.stamp = "incomplete" // as on a full disk, so the next sandbox tries again
	}
	return *h.view
}

// copyFiles updates the copy in place, since running sandboxes have it mounted.
func (h *Host) copyFiles() (files []string, err error) {
	room := maxTotalSize
	for _, file := range shippedFiles(h.Root) {
		if len(files) == maxFiles || h.isHidden(file.path) {
			continue
		}
		content, mode, unchanged := h.read(file)
		if !unchanged || len(content) > room {
			continue
		}
		if err = write(filepath.Join(h.Copy, strings.TrimPrefix(file.path, "/etc/")), content, mode); err != nil {
			break
		}
		room -= len(content)
		files = append(files, file.path)
	}
	slices.Sort(files)
	if err == nil {
		h.removeOthers(files)
	}
	return files, err
}

func (h *Host) isHidden(path string) bool {
	return slices.ContainsFunc(h.Hidden, func(hidden string) bool { return path == hidden || strings.HasPrefix(path, hidden+"/") })
}

// read returns a file's content if every user may read it, and it is as it was shipped.
func (h *Host) read(file shippedFile) (content []byte, mode fs.FileMode, unchanged bool) {
	path := filepath.Join(h.Root, file.path)
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() || info.Mode()&0o004 == 0 || info.Size() > maxFileSize {
		return nil, 0, false
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, 0, false
	}
	defer f.Close()
	content, err = io.ReadAll(io.LimitReader(f, maxFileSize))
	sum := fmt.Sprintf("%x", md5.Sum(content)) //nolint:gosec // as above
	return content, 0o644 | info.Mode()&0o111, err == nil && sum == file.md5
}

// write replaces a file atomically, unless it has that content already.
func write(path string, content []byte, mode fs.FileMode) error {
	if old, err := os.ReadFile(path); err == nil && slices.Equal(old, content) {
		return nil
	}
	if err := mkdirPublic(filepath.Dir(path)); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	if err = errors.Join(err, f.Chmod(mode), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name()) // or else a later update does it
	}
	return err
}

// mkdirPublic ignores the umask, since sandboxes may run as another user.
func mkdirPublic(dir string) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if err := mkdirPublic(filepath.Dir(dir)); err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755))
}

// removeOthers removes the copies of files that have since been changed, hidden or removed.
func (h *Host) removeOthers(sorted []string) {
	_ = filepath.WalkDir(h.Copy, func(path string, entry fs.DirEntry, err error) error { // never fails
		if err != nil || entry.IsDir() {
			return nil //nolint:nilerr // the rest can still be removed
		}
		if _, wanted := slices.BinarySearch(sorted, "/etc"+strings.TrimPrefix(path, h.Copy)); !wanted {
			_ = os.Remove(path) // what stays is public anyway
		}
		return nil
	})
}
