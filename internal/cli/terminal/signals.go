package terminal

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// An ExitStatus is the error of a command that has already printed its own message.
type ExitStatus int

func (s ExitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// ErrInterrupted is the error of a command that the user has cancelled.
var ErrInterrupted = errors.New("interrupted")

// errTerminated is the cause of a context that SIGTERM cancelled. No prompts are shown after SIGTERM.
var errTerminated = fmt.Errorf("terminated: %w", context.Canceled)

// UntilSignal returns a context that ends at Ctrl-C or SIGTERM. A second signal ends the process at once.
func UntilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		defer signal.Stop(signals)
		select {
		case got := <-signals:
			if got == syscall.SIGTERM {
				cancel(errTerminated)
			}
			cancel(nil)
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

// Terminated reports whether SIGTERM ended a context from [UntilSignal].
func Terminated(ctx context.Context) bool { return errors.Is(context.Cause(ctx), errTerminated) }
