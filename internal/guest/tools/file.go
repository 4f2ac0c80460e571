package tools

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// The file tools run inside the guest, so /proc would let them into the guest's own memory
// and descriptors. Commands are separate processes, and may use /proc.
var errProc = errors.New("the file tools do not reach into /proc; use bash")

// resolve returns the absolute path that name leads to, free of symbolic links. The path
// need not exist. It may not pass through /proc.
func (s *Set) resolve(name string) (string, error) {
	const maxPath, maxLinks = 4096, 40
	if name == "" || len(name) > maxPath || strings.ContainsRune(name, 0) {
		return "", fmt.Errorf("%.80q is not a path: it must have 1 to %d bytes and no NUL", name, maxPath)
	}
	rest := s.expandHome(name)
	if !filepath.IsAbs(rest) {
		rest = s.workdir + "/" + rest
	}
	path := "/"
	for links := 0; rest != ""; {
		var step string
		step, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(path, step)
		if next == "/proc" {
			return "", fmt.Errorf("%s: %w", name, errProc)
		}
		target, err := os.Readlink(next)
		if err != nil {
			path = next
			continue
		}
		links++
		if links > maxLinks {
			return "", fmt.Errorf("%s: %w", name, syscall.ELOOP)
		}
		rest = target + "/" + rest
		if filepath.IsAbs(target) {
			path = "/"
		}
	}
	return path, nil
}

// expandHome reads a leading ~ as the shell does.
func (s *Set) expandHome(name string) string {
	if startsAtHome(name) {
		return cmp.Or(s.shells.Home(), "~") + name[1:]
	}
	return name
}

func startsAtHome(name string) bool { return name == "~" || strings.HasPrefix(name, "~/") }

// open opens the regular file that name leads to.
func (s *Set) open(name string, flag int) (*os.File, int64, error) {
	path, err := s.resolve(name)
	if err != nil {
		return nil, 0, err
	}
	// Merely opening a device or a pipe has effects, so look first.
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return nil, 0, notRegular(path, info)
	}
	f, size, err := openRegular(path, flag)
	if errors.Is(err, fs.ErrNotExist) {
		err = notFound(path)
	}
	return f, size, err
}

// openRegular checks the file after opening it, since a command may have swapped any part of
// the path since it was resolved.
func openRegular(path string, flag int) (*os.File, int64, error) {
	f, err := openNoMagicLinks(path, flag|syscall.O_NOFOLLOW|syscall.O_NONBLOCK|syscall.O_NOCTTY)
	if err != nil {
		return nil, 0, err
	}
	const procMagic = 0x9fa0
	var system syscall.Statfs_t
	info, err := f.Stat()
	switch {
	case err != nil:
	case !info.Mode().IsRegular():
		err = notRegular(path, info)
	case syscall.Fstatfs(int(f.Fd()), &system) != nil || system.Type == procMagic:
		err = fmt.Errorf("%s: %w", path, errProc)
	default:
		return f, info.Size(), nil
	}
	f.Close()
	return nil, 0, err
}

func notRegular(path string, info fs.FileInfo) error {
	if info.IsDir() {
		return fmt.Errorf("%s is a directory; list it with glob or bash", path)
	}
	return fmt.Errorf("%s is a device, pipe or socket, not a regular file; use bash", path)
}

// readAll reads a file that may hold at most limit bytes.
func readAll(r io.Reader, limit int64) (data []byte, fits bool, err error) {
	data, err = io.ReadAll(io.LimitReader(r, limit+1))
	return data, int64(len(data)) <= limit, err
}

// readStart returns the start of a regular file, or nothing if it cannot be read.
func readStart(path string, limit int64) []byte {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	f, size, err := openRegular(path, os.O_RDONLY)
	if err != nil {
		return nil
	}
	defer f.Close()
	data := make([]byte, min(size, limit))
	n, _ := io.ReadFull(f, data)
	return data[:n]
}

// sniffSize is how much of a file decides whether it is text.
const sniffSize = 8 << 10

func isBinary(start []byte) bool { return bytes.IndexByte(start, 0) >= 0 }

// display returns path as a model would write it: relative to the workdir, if it is inside.
func display(workdir, path string) string {
	if rel, ok := strings.CutPrefix(path, workdir+"/"); ok && !startsAtHome(rel) {
		return rel
	}
	return path
}
