package shell

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// Limits on output, in bytes.
const (
	maxOutput  = 30_000    // returned whole
	maxFile    = 32 << 20  // saved from one command
	maxArchive = 128 << 20 // saved from all
)

// maxFiles is how many outputs are saved.
const maxFiles = 500

const endSize = maxOutput / 2

// A headTail holds the first and last bytes of what is written to it.
type headTail struct {
	head, tail []byte
	size       int64
}

func (e *headTail) Write(p []byte) (int, error) {
	e.size += int64(len(p))
	n := min(len(p), endSize-len(e.head))
	e.head = append(e.head, p[:n]...)
	e.tail = append(e.tail, p[n:]...)
	if extra := len(e.tail) - endSize; extra > 0 {
		e.tail = slices.Delete(e.tail, 0, extra)
	}
	return len(p), nil
}

func (e *headTail) isWhole() bool { return e.size <= maxOutput }

// cut returns both ends, with no broken character, and a note between them.
func (e *headTail) cut(where string) string {
	head, tail := trimPartialRune(e.head), e.tail
	for i := 1; i < utf8.UTFMax && !utf8.RuneStart(tail[0]); i++ {
		tail = tail[1:]
	}
	omitted := e.size - int64(len(head)+len(tail))
	return fmt.Sprintf("%s\n[%d bytes left out. %s]\n%s", validUTF8(head), omitted, where, validUTF8(tail))
}

// An output holds the head and tail of a command's output. Once the output is too long to
// return whole, it is also saved to a file.
type output struct {
	archive  *archive
	rendered bool  // the result is to be what a terminal would show
	live     *Live // may be nil

	raw     headTail
	mayDraw bool

	file  *os.File
	saved int64
	err   error // why no more is saved
}

// Write never fails: trouble with the file must not disturb the command.
func (o *output) Write(p []byte) (int, error) {
	if o.raw.isWhole() && o.raw.size+int64(len(p)) > maxOutput {
		o.beginSaving()
	}
	o.save(p)
	if o.live != nil && o.rendered {
		o.live.add(p)
	}
	o.mayDraw = o.mayDraw || mayDraw(p)
	return o.raw.Write(p)
}

func (o *output) beginSaving() {
	o.file, o.err = o.archive.create()
	o.save(o.raw.head)
	o.save(o.raw.tail)
}

func (o *output) save(p []byte) {
	if o.file == nil || o.err != nil || o.saved == maxFile {
		return
	}
	var n int
	n, o.err = o.file.Write(p[:min(int64(len(p)), maxFile-o.saved)])
	o.saved += int64(n)
}

func (o *output) finish() string {
	defer func() { o.file.Close() }()
	if o.rendered && o.mayDraw {
		if text, drawn := o.render(); drawn {
			return text
		}
	}
	if o.raw.isWhole() {
		return validUTF8(slices.Concat(o.raw.head, o.raw.tail))
	}
	return o.raw.cut(o.where("whole output"))
}

// render returns what a terminal would show, if the output was drawn for one.
func (o *output) render() (text string, drawn bool) {
	var source io.Reader
	switch {
	case o.raw.isWhole():
		source = bytes.NewReader(slices.Concat(o.raw.head, o.raw.tail))
	case o.saved == o.raw.size:
		source = io.NewSectionReader(o.file, 0, o.saved)
	default: // the middle is gone
		source = strings.NewReader(o.raw.cut(o.where("whole output")))
	}
	var shown headTail
	if !render(&shown, source) {
		return "", false
	}
	if o.raw.isWhole() {
		o.beginSaving()
	}
	note := "Shown as a terminal would show it. " + o.where("raw output")
	if !shown.isWhole() {
		return shown.cut(note), true
	}
	text = string(slices.Concat(shown.head, shown.tail))
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return text + "[" + note + "]", true
}

// where says where the saved output is.
func (o *output) where(what string) string {
	switch {
	case o.file == nil:
		return fmt.Sprintf("The %s could not be saved: %v", what, o.err)
	case o.saved < o.raw.size:
		return fmt.Sprintf("The first %d of %d bytes are in %s", o.saved, o.raw.size, o.file.Name())
	}
	return fmt.Sprintf("The %s is in %s", what, o.file.Name())
}

func validUTF8(p []byte) string { return strings.ToValidUTF8(string(p), "\uFFFD") }

// An archive is the folder of saved outputs.
type archive struct {
	dir string
	mu  sync.Mutex
}

const archivePattern = "output-*.txt"

// create makes an output file, and deletes old ones so that the new file can grow to its
// limit.
func (a *archive) create() (*os.File, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := reclaim(a.dir); err != nil {
		return nil, err
	}
	entries, _ := os.ReadDir(a.dir) // what cannot be listed cannot be pruned
	var files []fs.FileInfo
	for _, e := range entries {
		if ours, _ := filepath.Match(archivePattern, e.Name()); ours {
			if info, err := e.Info(); err == nil {
				files = append(files, info)
			}
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int {
		return cmp.Or(b.ModTime().Compare(a.ModTime()), strings.Compare(a.Name(), b.Name()))
	})
	total := int64(maxFile)
	for i, f := range files {
		total += f.Size()
		if total > maxArchive || i+1 >= maxFiles {
			os.Remove(filepath.Join(a.dir, f.Name()))
		}
	}
	return os.CreateTemp(a.dir, archivePattern)
}
