package shell

import (
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// maxPipe is the most that an unprivileged process can make a pipe hold.
const maxPipe = 1 << 20

// A process substitution, as in exec > >(tee log), may still be writing when
// its command is over. It cannot be told from a background job, so whatever
// holds the pipe gets a short while.
const (
	lingerQuiet = 250 * time.Millisecond // since the last output
	lingerTotal = time.Second
)

// A capture collects one command's output from a named pipe. Each command has its own pipe,
// so what a background job prints later does not end up in another command's result.
type capture struct {
	path    string
	r       *os.File
	w       *os.File // keeps r from ending before the shell has opened the pipe
	output  output
	stopped chan struct{}
}

func newCapture(out output, dir string) (c *capture, err error) {
	c = &capture{path: filepath.Join(dir, rand.Text()[:10]), output: out, stopped: make(chan struct{})}
	if err = syscall.Mkfifo(c.path, 0o600); err != nil {
		if err = reclaim(dir); err == nil {
			err = syscall.Mkfifo(c.path, 0o600)
		}
	}
	if err != nil {
		return nil, err
	}
	if c.r, err = os.OpenFile(c.path, os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
		c.w, err = os.OpenFile(c.path, os.O_WRONLY|syscall.O_NONBLOCK, 0)
	}
	if err != nil {
		c.r.Close()
		os.Remove(c.path)
		return nil, err
	}
	go func() {
		defer close(c.stopped)
		_, _ = io.Copy(&c.output, c.r) // until the deadline that stop sets
	}()
	return c, nil
}

func (c *capture) stop() {
	_ = c.r.SetReadDeadline(time.Unix(1, 0)) // a pipe always takes a deadline
	<-c.stopped
	_ = c.r.SetReadDeadline(time.Time{})
}

// linger collects output from processes that still hold the pipe after the command has
// finished. It returns at once if there are none.
func (c *capture) linger() {
	c.stop()
	c.w.Close()
	buf := make([]byte, 32<<10)
	for end := time.Now().Add(lingerTotal); ; {
		_ = c.r.SetReadDeadline(time.Now().Add(min(lingerQuiet, time.Until(end))))
		n, err := c.r.Read(buf)
		if err != nil {
			return
		}
		_, _ = c.output.Write(buf[:n])
	}
}

// finish returns all that was written so far. It cannot wait for the pipe's
// end, which a background job may put off for ever.
func (c *capture) finish() string {
	c.stop()
	if raw, err := c.r.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			buf := make([]byte, 4<<10)
			for left := maxPipe; left > 0; {
				n, _ := syscall.Read(int(fd), buf)
				if n <= 0 {
					return
				}
				_, _ = c.output.Write(buf[:n])
				left -= n
			}
		})
	}
	return c.output.finish()
}

// close drains the pipe for as long as background jobs hold it, so that they
// neither block nor die of SIGPIPE.
func (c *capture) close() {
	c.stop()
	os.Remove(c.path)
	c.w.Close()
	go func() {
		defer c.r.Close()
		_, _ = io.Copy(io.Discard, c.r)
	}()
}
