package terminal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// A Keyboard reads lines from a person, with editing and history. Its methods
// return [ErrInterrupted] for Ctrl-C, Ctrl-D or the end of ctx.
type Keyboard struct {
	history       term.History
	hidden        bool // keys have no echo
	dropTypeAhead bool // keys from before the prompt are dropped, since they cannot be meant for it
}

// IsInteractive reports whether there is a person to ask.
func IsInteractive() bool { return IsTerminal(os.Stdin) && IsTerminal(os.Stderr) }

func (k *Keyboard) read(ctx context.Context, keys io.Reader, read func(*term.Terminal) (string, error)) (string, error) {
	fd := int(os.Stdin.Fd())
	before, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	for k.dropTypeAhead && pending(fd) {
		if n, _ := os.Stdin.Read(make([]byte, 1024)); n == 0 {
			break
		}
	}
	// A new terminal each time, since Ctrl-C leaves the old one with half a line.
	t := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{keys, os.Stderr}, "")
	if k.history == nil {
		k.history = t.History
	}
	t.History = k.history
	if width, height, err := term.GetSize(fd); err == nil && width > 0 {
		_ = t.SetSize(width, height) // it only redraws a line, and there is none yet
	}
	text, err := readUntilCancelled(ctx, func() (string, error) { return read(t) })
	t.SetBracketedPasteMode(false)
	restoreErr := term.Restore(fd, before)
	if err != nil {
		fmt.Fprintln(os.Stderr)
		return "", ErrInterrupted
	}
	if restoreErr != nil {
		return "", restoreErr
	}
	return text, nil
}

// byteByByte keeps a [term.Terminal] from reading past an Enter, into a buffer that is then lost.
type byteByByte struct {
	io.Reader
	last byte
}

func (b *byteByByte) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p[:min(1, len(p))])
	if n == 1 {
		b.last = p[0]
	}
	return n, err
}

func pending(fd int) bool {
	var set unix.FdSet // macOS cannot poll a terminal
	set.Set(fd)
	for {
		if n, err := unix.Select(fd+1, &set, nil, nil, &unix.Timeval{}); !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

// Line reads until the user types Enter, so that pasted lines stay together. Not every
// terminal marks a paste, so an Enter that more input follows at once also counts as pasted.
func (k *Keyboard) Line(ctx context.Context, prompt string) (string, error) {
	keys := &byteByByte{Reader: os.Stdin}
	return k.read(ctx, keys, func(t *term.Terminal) (text string, _ error) {
		t.SetBracketedPasteMode(true)
		next := t.ReadLine
		if k.hidden {
			next = func() (string, error) { return t.ReadPassword(prompt) }
		}
		for ; ; prompt = "" {
			t.SetPrompt(prompt)
			afterCR := keys.last == '\r'
			line, err := next()
			if line != "" || !afterCR || keys.last != '\n' { // CR LF ends one line
				text += line + "\n"
			}
			if !errors.Is(err, term.ErrPasteIndicator) && (err != nil || !pending(int(os.Stdin.Fd()))) {
				return strings.TrimSpace(text), err
			}
		}
	})
}

// Question asks a question and reads the answer. Keys typed before the question appeared do not count.
func Question(ctx context.Context, prompt string) (string, error) {
	return (&Keyboard{dropTypeAhead: true}).Line(ctx, prompt)
}

// IsYes reports whether an answer is y or yes.
func IsYes(answer string) bool {
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes")
}
