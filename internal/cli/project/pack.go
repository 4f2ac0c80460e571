package project

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/wakeful/wakeful/internal/wire"
)

// A Package is a project with its history, ready to be written as an archive.
type Package struct {
	// Notes describes any history that is left out.
	Notes []string

	project *Project
	temp    string
	extras  string // a folder of what the archive has beside the project's files, laid out as there
}

// Package gathers the project's history in a temporary folder, which Close removes.
func (p *Project) Package(ctx context.Context) (*Package, error) {
	const headers = 64 << 20 // room for the archive's own bytes, and for git's indexes
	return p.packageWithin(ctx, min(p.Size+maxHistoryBytes, wire.MaxFileSize-headers-p.Size))
}

func (p *Project) packageWithin(ctx context.Context, room int64) (*Package, error) {
	temp, err := os.MkdirTemp("", "wakeful-project")
	if err != nil {
		return nil, err
	}
	pkg := &Package{project: p, temp: temp, extras: filepath.Join(temp, "extras")}
	if err := pkg.gather(ctx, room); err != nil {
		return nil, errors.Join(err, pkg.Close())
	}
	return pkg, nil
}

// Close removes the package's temporary files.
func (pkg *Package) Close() error { return os.RemoveAll(pkg.temp) }

func (pkg *Package) gather(ctx context.Context, room int64) error {
	p := pkg.project
	for _, folder := range p.folders {
		if err := os.MkdirAll(filepath.Join(pkg.extras, folder), 0o700); err != nil {
			return err
		}
		if !hasHistory(ctx, p.Dir, folder) {
			continue
		}
		size, err := pkg.addHistory(ctx, folder, room)
		if err != nil {
			return err
		}
		room -= size
	}
	list := filepath.Join(pkg.extras, fileList)
	if err := os.MkdirAll(filepath.Dir(list), 0o700); err != nil {
		return err
	}
	var names strings.Builder
	for _, name := range p.Files {
		names.WriteString(name + "\x00")
	}
	return os.WriteFile(list, []byte(names.String()), 0o600)
}

// hasHistory reports whether a folder is the root of a repository, or is the project itself
// and lies in a repository that tracks files in it.
func hasHistory(ctx context.Context, dir, folder string) bool {
	if _, err := os.Lstat(filepath.Join(dir, folder, ".git")); err == nil {
		return true
	}
	if folder != "." {
		return false
	}
	tracked, _ := git(ctx, dir, nil, "ls-files", "-z") // it fails outside a repository
	return len(tracked) > 0
}

// addHistory adds a folder's git history and returns its size in bytes. The files are useful
// without it, so a failure of git only adds a note.
func (pkg *Package) addHistory(ctx context.Context, folder string, room int64) (int64, error) {
	scratch, err := os.MkdirTemp(pkg.temp, "scratch")
	if err != nil {
		return 0, err
	}
	var omitted []string
	for _, name := range pkg.project.Outside {
		omitted = append(omitted, strings.TrimPrefix(name, folder+"/"))
	}
	h := history{source: filepath.Join(pkg.project.Dir, folder), scratch: scratch, target: filepath.Join(pkg.extras, folder, ".git")}
	size, cuts, err := h.copyTo(ctx, room, omitted)
	switch {
	case ctx.Err() != nil:
		return 0, ctx.Err()
	case err != nil:
		pkg.Notes = append(pkg.Notes, fmt.Sprintf("left out the history of %s: %v", h.source, err))
		return 0, os.RemoveAll(h.target)
	}
	for _, cut := range cuts {
		pkg.Notes = append(pkg.Notes, fmt.Sprintf("cut the history of %s %s", h.source, cut))
	}
	return size, nil
}

// Write writes the package as a compressed tar, and the bytes of the project's files to progress too.
func (pkg *Package) Write(to, progress io.Writer) error {
	zipped, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // a valid level
	archive := tar.NewWriter(zipped)
	for _, name := range pkg.project.Files {
		if err := addFile(archive, pkg.project.Dir, name, progress); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	err := fs.WalkDir(os.DirFS(pkg.extras), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case entry.IsDir():
			return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755})
		}
		return addFile(archive, pkg.extras, name, io.Discard)
	})
	return errors.Join(err, archive.Close(), zipped.Close())
}

func addFile(archive *tar.Writer, dir, name string, progress io.Writer) error {
	if target, err := os.Readlink(filepath.Join(dir, name)); err == nil {
		return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777})
	}
	f, err := os.OpenInRoot(dir, name)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err == nil {
		err = archive.WriteHeader(&tar.Header{Name: name, Size: info.Size(), Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()})
	}
	if err == nil {
		_, err = io.CopyN(io.MultiWriter(archive, progress), f, info.Size())
	}
	return err
}
