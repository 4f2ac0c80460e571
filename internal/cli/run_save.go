package cli

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// saveFile writes a session's file below dir, and returns its path. It never overwrites a file
// and never leaves a partial one. If the name is taken, it tries NAME-2, NAME-3 and so on. If
// one of those files has the same content, it returns that file instead.
func saveFile(dir, name string, write func(io.Writer) error) (saved string, isNew bool, err error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", false, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", false, err
	}
	defer root.Close()
	name = withoutGitFolders(name)
	if err := root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return "", false, err
	}

	draftName := ".partial-" + rand.Text()
	draft, err := root.OpenFile(draftName, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return "", false, err
	}
	defer func() { _ = root.Remove(draftName) }() // it is gone if it has been renamed
	sum := sha256.New()
	if err := errors.Join(write(io.MultiWriter(draft, sum)), draft.Close()); err != nil {
		return "", false, err
	}

	extension := path.Ext(name)
	stem := strings.TrimSuffix(name, extension)
	for n := 2; ; n++ {
		claim, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		switch {
		case err == nil:
			err = errors.Join(claim.Close(), root.Rename(draftName, name))
			return filepath.Join(dir, name), err == nil, err
		case !errors.Is(err, fs.ErrExist):
			return "", false, err
		case hasSum(root, name, sum.Sum(nil)):
			return filepath.Join(dir, name), false, nil
		}
		name = fmt.Sprintf("%s-%d%s", stem, n, extension)
	}
}

// withoutGitFolders renames each .git in a path, since git would run what a sandbox had written there.
func withoutGitFolders(name string) string {
	segments := strings.Split(name, "/")
	for i, segment := range segments {
		if strings.EqualFold(segment, ".git") {
			segments[i] = "_git"
		}
	}
	return strings.Join(segments, "/")
}

// hasSum reports whether name is a readable regular file whose SHA-256 is want.
func hasSum(root *os.Root, name string, want []byte) bool {
	if info, err := root.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := root.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return err == nil && bytes.Equal(sum.Sum(nil), want)
}
