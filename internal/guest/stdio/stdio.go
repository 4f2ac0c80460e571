// Package stdio holds what is common to the processes that a guest owns and talks to on their
// standard input and output: MCP servers and agent programs.
package stdio

import (
	"io"
	"strings"
	"sync"
)

// A Process is a running command, with a pipe for each of its standard files.
type Process struct {
	Stdin          io.WriteCloser
	Stdout, Stderr io.ReadCloser

	Wait func() (status int) // may be called more than once
	Kill func()              // ends it and all that it has started
}

// ClosePipes ends the reads and writes that are under way, too.
func (p Process) ClosePipes() {
	p.Stdin.Close()
	p.Stdout.Close()
	p.Stderr.Close()
}

// MaxTail is how many bytes a [Tail] keeps.
const MaxTail = 2000

// A Tail keeps the end of a text. It is safe for concurrent use.
type Tail struct {
	mu   sync.Mutex
	text []byte
}

// Add appends to the text.
func (t *Tail) Add(data []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, data[max(len(data)-MaxTail, 0):]...)
	t.text = t.text[max(len(t.text)-MaxTail, 0):]
}

// Write implements [io.Writer], and never fails.
func (t *Tail) Write(data []byte) (int, error) {
	t.Add(data)
	return len(data), nil
}

// String returns the text as valid UTF-8, without the space around it.
func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSpace(strings.ToValidUTF8(string(t.text), ""))
}
