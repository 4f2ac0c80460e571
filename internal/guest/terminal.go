package guest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/wakeful/wakeful/internal/format/tty"
	"github.com/wakeful/wakeful/internal/guest/guard"
	"github.com/wakeful/wakeful/internal/guest/shell"
	"github.com/wakeful/wakeful/sandbox"
)

// TerminalService takes [TerminalParams]. Its stream carries the frames of package tty.
const TerminalService = "terminal"

// TerminalParams describes a terminal to open.
type TerminalParams struct {
	Term    string   `json:"term"`
	Size    tty.Size `json:"size"`
	Command string   `json:"command,omitempty"` // a line for bash; without one, bash is interactive
}

const (
	maxTerminals = 16

	// Once the shell has ended, its background jobs may still hold the terminal. So its output
	// ends at the first pause of lingerTime, or after maxLingerBytes, which is more than a
	// terminal buffers.
	lingerTime     = 100 * time.Millisecond
	maxLingerBytes = 256 << 10

	// A terminal ends once this much input has waited for inputWait, with none of it taken.
	inputChunks    = 1024
	inputChunkSize = 1 << 10
	inputWait      = 10 * time.Second
)

var errInputStuck = errors.New("too much input was waiting for a program that does not read it; copy large files with `wakeful sessions cp`")

var terminalSlots = make(slots, maxTerminals)

func init() { streamServices[TerminalService] = openTerminal }

// slots bounds how many streams of a kind are open.
type slots chan struct{}

func (s slots) take(what string) error {
	select {
	case s <- struct{}{}:
		return nil
	default:
		return fmt.Errorf("the sandbox is at its limit of %d %s at once; try again when one has ended", cap(s), what)
	}
}

func (s slots) release() { <-s }

func openTerminal(d *daemon, encoded json.RawMessage) (func(net.Conn), error) {
	var params TerminalParams
	if err := json.Unmarshal(encoded, &params); err != nil {
		return nil, err
	}
	if err := terminalSlots.take("terminals"); err != nil {
		return nil, err
	}
	return func(stream net.Conn) {
		defer terminalSlots.release()
		var end tty.End
		// To the guard a terminal is one long call, which it ends if that goes past a limit.
		result := d.guard.During(context.Background(), guard.Call{}, func(ctx context.Context) sandbox.Result {
			end = runTerminal(ctx, d.proxy.shells, stream, params)
			return sandbox.Result{}
		})
		if result.IsError {
			end = tty.End{Reason: guardsNote(result)}
		}
		_ = tty.WriteJSON(stream, tty.Exit, end) // the client may have left
	}, nil
}

// guardsNote returns what the guard has added to an empty result.
func guardsNote(result sandbox.Result) string {
	var note strings.Builder
	for _, block := range result.Content {
		note.WriteString(block.Text)
	}
	return strings.Trim(note.String(), "\n[]")
}

// runTerminal returns once the shell has ended, the client has left or ctx has ended. Only in
// the first case do the shell's background jobs carry on.
func runTerminal(ctx context.Context, shells *shell.Pool, stream net.Conn, params TerminalParams) tty.End {
	terminal, err := shells.OpenTerminal(ctx, params.Term, params.Size, params.Command)
	if err != nil {
		return tty.End{Reason: err.Error()}
	}
	defer terminal.Close()
	left := make(chan error, 1)
	go func() { left <- forwardInput(terminal, stream) }()
	shown := make(chan error, 1)
	go func() { shown <- forwardOutput(stream, terminal) }()

	select {
	case err = <-shown:
		if err == nil {
			return tty.End{Status: new(terminal.Shell.Status())}
		}
	case err = <-left:
	case <-ctx.Done():
		err = ctx.Err()
		terminal.Kill() // a hang-up would let a job that the guard has paused run on
	}
	terminal.HangUp()
	return tty.End{Reason: err.Error()}
}

// forwardInput returns when the stream ends, or with errInputStuck. It reads ahead of a program
// that takes no input, because the stream's end lies behind that input.
func forwardInput(terminal *shell.Terminal, stream net.Conn) error {
	queue := make(chan []byte, inputChunks)
	defer close(queue)
	go func() {
		for keys := range queue {
			_, _ = terminal.Write(keys) // it fails once the terminal is closed
		}
	}()
	for {
		frame, err := tty.Read(stream)
		if err != nil {
			// The server reads no more, so a blocked write would hold the terminal's slot for minutes.
			_ = stream.SetWriteDeadline(time.Unix(1, 0))
			return errors.New("the terminal was hung up")
		}
		var size tty.Size
		if frame.Kind == tty.Resize && json.Unmarshal(frame.Body, &size) == nil {
			terminal.Resize(size)
		}
		if frame.Kind != tty.Input {
			continue
		}
		for keys := range slices.Chunk(frame.Body, inputChunkSize) {
			select {
			case queue <- keys:
			case <-time.After(inputWait):
				return errInputStuck
			}
		}
	}
}

// forwardOutput returns nil once the shell has ended and its output has been sent. It sends
// heartbeats, so that the server notices a client that has left even while its input is blocked.
func forwardOutput(stream net.Conn, terminal *shell.Terminal) error {
	buffer := make([]byte, 32<<10)
	lastSent := time.Now()
	for lingered := 0; lingered < maxLingerBytes; {
		ended := isClosed(terminal.Shell.Done())
		if err := terminal.SetReadDeadline(time.Now().Add(lingerTime)); err != nil {
			return err
		}
		n, err := terminal.Read(buffer)
		if ended && n == 0 {
			return nil
		}
		if ended {
			lingered += max(n, maxLingerBytes/100) // a trickle must end too
		}
		if n > 0 || time.Since(lastSent) > heartbeatInterval {
			lastSent = time.Now()
			if err := tty.Write(stream, tty.Output, buffer[:n]); err != nil {
				return err
			}
		}
		if err != nil && !os.IsTimeout(err) { // nothing has the terminal open, so the shell is likely to end
			select {
			case <-terminal.Shell.Done():
			case <-time.After(lingerTime):
			}
		}
	}
	return nil
}
