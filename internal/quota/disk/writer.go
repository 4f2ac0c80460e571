package disk

import (
	"errors"
	"io"
)

// ErrReserve means that a write would have used the reserve.
var ErrReserve = errors.New("the server's disk is nearly full, and the rest is kept for the log; delete sessions or files to make room")

// OutsideReserve returns a writer to a file in dir that fails with [ErrReserve] rather than use the reserve.
func OutsideReserve(file io.Writer, dir string) io.Writer { return guardedWriter{file, dir} }

type guardedWriter struct {
	file io.Writer
	dir  string
}

func (w guardedWriter) Write(p []byte) (int, error) {
	space, err := Stat(w.dir)
	if err != nil {
		return 0, err
	}
	if !space.Bytes.Fits(int64(len(p))) {
		return 0, ErrReserve
	}
	return w.file.Write(p)
}

// Fits reports whether size more bytes would stay out of the reserve.
func (r Room) Fits(size int64) bool { return r.Reserve == 0 || r.Free-size >= r.Reserve }
