package tools

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/wakeful/wakeful/internal/guest/toolspec"
	"github.com/wakeful/wakeful/sandbox"
)

func write(ctx context.Context, s *Set, _ Caller, in toolspec.Input) (sandbox.Result, error) {
	name := in.String("file_path")
	content := in.String("content")
	if strings.HasSuffix(name, "/") {
		return sandbox.Result{}, fmt.Errorf("%s names a directory; give the path of a file", name)
	}
	if err := s.writing.acquire(ctx); err != nil {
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
	data, note, err := encodeLike(readStart(path, sampleSize), content)
	if err != nil {
		return sandbox.Result{}, fmt.Errorf("%s is unchanged: %w", name, err)
	}
	f, size, err := s.open(path, os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return sandbox.Result{}, err
	}
	defer f.Close()
	if err := overwrite(f, size, data); err != nil {
		return sandbox.Result{}, err
	}
	out := fmt.Sprintf("Wrote %s to %s.", plural(len(data), "byte"), name)
	if note != "" {
		out = withNote(out, "%s", note)
	}
	return text(out), nil
}

// sampleSize is how much of a file decides its encoding and line endings.
const sampleSize = 1 << 20

// encodeLike returns content in the encoding and line endings of the file that
// begins with start, and a note if the model could not have expected the result.
func encodeLike(start []byte, content string) (data []byte, note string, err error) {
	if isBinaryFile(start) {
		return []byte(content), "", nil
	}
	enc := encodingOf(start)
	var kept []string
	if enc.mark != "" {
		content = strings.TrimPrefix(content, byteOrderMark)
		kept = append(kept, enc.name+" with a byte order mark")
	}
	// If content contains a CR, its line endings are kept as they are.
	old := enc.decode(start)
	mostlyCRLF := 2*strings.Count(old, "\r\n") > strings.Count(old, "\n")
	if mostlyCRLF && strings.Contains(content, "\n") && !strings.Contains(content, "\r") {
		content = strings.ReplaceAll(content, "\n", "\r\n")
		kept = append(kept, "CRLF line endings")
	}
	if len(kept) > 0 {
		note = "Kept from the old file: " + strings.Join(kept, ", and ") + ". To change that, remove the file first."
	}
	if enc.mark == "" && !isUTF8(start, sampleSize) && !isASCII(content) {
		return nil, "", fmt.Errorf("it is not UTF-8, so content outside ASCII would change its encoding, and \uFFFD would replace its characters. "+
			"To replace it with UTF-8, remove or convert it first. %s", convertAdvice)
	}
	return enc.encode(content), note, nil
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
