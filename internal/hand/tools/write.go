package tools

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/wakeful/wakeful/internal/toolspec"
	"github.com/wakeful/wakeful/sandbox"
)

func write(ctx context.Context, s *Set, _ Caller, in toolspec.Input) (sandbox.Result, error) {
	name, content := in.String("file_path"), in.String("content")
	if strings.HasSuffix(name, "/") {
		return sandbox.Result{}, fmt.Errorf("%s names a directory; give the path of a file", name)
	}
	if err := s.writing.take(ctx); err != nil {
		return sandbox.Result{}, err
	}
	defer s.writing.release()
	path, err := s.resolve(name)
	if err != nil {
		return sandbox.Result{}, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return sandbox.Result{}, err
	}
	f, size, err := s.open(path, os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return sandbox.Result{}, err
	}
	defer f.Close()
	if err := overwrite(f, size, []byte(content)); err != nil {
		return sandbox.Result{}, err
	}
	return text(fmt.Sprintf("Wrote %s to %s.", plural(len(content), "byte"), name)), nil
}

// overwrite replaces a file's content in place, which keeps its mode, owner
// and links. The file grows first, so that a full disk leaves it as it was.
func overwrite(f *os.File, size int64, data []byte) error {
	shared := min(size, int64(len(data)))
	if _, err := f.WriteAt(data[shared:], shared); err != nil {
		_ = f.Truncate(size) // the first failure is the one to report
		return err
	}
	if _, err := f.WriteAt(data[:shared], 0); err != nil {
		return err
	}
	return f.Truncate(int64(len(data)))
}
