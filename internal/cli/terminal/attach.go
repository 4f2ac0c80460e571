package terminal

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/wakeful/wakeful/internal/format/tty"
)

// resetModes undoes what a program that was cut off leaves behind: the alternate screen, a hidden
// cursor, a scrolling region, colours, the line-drawing set, and special keys, mouse and paste.
const resetModes = "\x1b[?1047l\x1b[?25h\x1b[?7h\x1b7\x1b[r\x1b8\x1b[0m\x1b(B\x0f" +
	"\x1b[?1l\x1b>\x1b[>4;0m\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1004l\x1b[?1006l\x1b[?2004l"

var errLeft = errors.New("you left with the escape keys")

// WindowSize returns the size of the user's terminal, or the customary size if there is none.
func WindowSize() tty.Size {
	for _, stream := range []*os.File{os.Stdout, os.Stdin} {
		columns, rows, err := term.GetSize(int(stream.Fd()))
		if err == nil && rows > 0 && columns > 0 {
			return tty.Size{Rows: uint16(rows), Columns: uint16(columns)}
		}
	}
	return tty.Size{Rows: 24, Columns: 80}
}

// Attach joins standard input and output to a remote terminal until that ends. Each write to
// remote must be atomic. Attach leaves a read of standard input behind, so the command must then exit.
func Attach(ctx context.Context, remote io.ReadWriter) (tty.End, error) {
	interactive := IsTerminal(os.Stdin)
	if interactive {
		before, err := term.MakeRaw(int(os.Stdin.Fd()))
		if err != nil {
			return tty.End{}, err
		}
		defer func() { _ = term.Restore(int(os.Stdin.Fd()), before) }() // the terminal may have gone
	}
	if IsTerminal(os.Stdout) {
		defer func() { _, _ = io.WriteString(os.Stdout, resetModes) }() // likewise
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go sendSizes(ctx, remote)
	if interactive {
		go func() { stop(sendKeys(remote)) }()
	} else {
		go sendPiped(ctx, remote)
	}
	ended := make(chan tty.End, 1)
	go func() {
		end, err := show(remote)
		if err != nil {
			stop(err)
			return
		}
		ended <- end
	}()
	select {
	case end := <-ended:
		return end, nil
	case <-ctx.Done():
		return tty.End{}, context.Cause(ctx)
	}
}

func show(remote io.Reader) (end tty.End, err error) {
	screen := tty.NewFilter(os.Stdout)
	for {
		frame, err := tty.Read(remote)
		if err != nil {
			return end, err
		}
		switch frame.Kind {
		case tty.Exit:
			err := json.Unmarshal(frame.Body, &end)
			return end, err
		case tty.Output:
			if _, err := screen.Write(frame.Body); err != nil {
				return end, err
			}
		}
	}
}

// The senders ignore a failed write, because the reader reports why the connection ended.

func sendSizes(ctx context.Context, remote io.Writer) {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	for {
		_ = tty.WriteJSON(remote, tty.Resize, WindowSize()) // at once too: it may have changed while the sandbox started
		select {
		case <-resized:
		case <-ctx.Done():
			return
		}
	}
}

// sendKeys returns when the user's terminal has gone, or the user has typed ~. at the start of a line.
func sendKeys(remote io.Writer) error {
	buffer := make([]byte, 4096)
	last := [3]byte{2: '\r'}
	for {
		n, err := os.Stdin.Read(buffer)
		if err != nil {
			return err
		}
		for _, key := range buffer[:n] {
			last = [3]byte{last[1], last[2], key}
			if last == [3]byte{'\r', '~', '.'} {
				return errLeft
			}
		}
		_ = tty.Write(remote, tty.Input, buffer[:n])
	}
}

// sendPiped types what is piped in, and then Ctrl-D. A terminal has no lasting end of input, and
// drops a Ctrl-D when it changes its mode, so that is repeated.
func sendPiped(ctx context.Context, remote io.Writer) {
	buffer := make([]byte, 4096)
	for {
		n, err := os.Stdin.Read(buffer)
		if err != nil {
			break
		}
		_ = tty.Write(remote, tty.Input, buffer[:n])
	}
	for {
		select {
		case <-time.After(250 * time.Millisecond):
			_ = tty.Write(remote, tty.Input, []byte{'D' - '@'})
		case <-ctx.Done():
			return
		}
	}
}
