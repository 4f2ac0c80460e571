package program

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/wakeful/wakeful/internal/guest/stdio"
)

const (
	// maxUnread bounds the lines that wait for the program to read its input, in bytes.
	maxUnread = 2 * MaxItem

	// drainTimeout bounds the wait for the last output. It is reached only if a process that
	// could not be killed holds the pipes open.
	drainTimeout = 5 * time.Second
)

// The causes for which the guest ends a process. Each completes a sentence that begins with "The program".
var (
	errKilled   = errors.New("was stopped")
	errLongLine = fmt.Errorf("wrote a line over the limit of %d MiB, and was stopped", MaxItem>>20)
	errUnread   = fmt.Errorf("left over %d MiB of its input unread, and was stopped", maxUnread>>20)
)

// A process is one run of a session's program, with its gateway.
type process struct {
	output  Output
	command stdio.Process
	gateway *gateway
	journal *journal
	stderr  stdio.Tail

	running context.Context // ends, with the cause, when the process has exited or is to be killed
	end     context.CancelCauseFunc
	closed  chan struct{} // once the process is gone, and its exit is in the journal

	mu         sync.Mutex
	delivered  int64
	unread     []string // lines for the program's input
	unreadSize int
	hasUnread  chan struct{} // gets a token when a line is added
}

func newProcess(output Output, command stdio.Process, g *gateway) *process {
	p := &process{
		output: output, command: command, gateway: g, journal: g.journal,
		closed: make(chan struct{}), hasUnread: make(chan struct{}, 1),
	}
	p.running, p.end = context.WithCancelCause(context.Background())
	go p.supervise()
	return p
}

func (p *process) isRunning() bool { return p.running.Err() == nil }

// supervise runs the process to its end, and then adds the exit after all other items.
func (p *process) supervise() {
	defer close(p.closed)
	var readers sync.WaitGroup
	readers.Go(p.readLines)
	readers.Go(func() { _, _ = io.Copy(&p.stderr, p.command.Stderr) })
	go p.writeLines()
	go func() { p.end(exitCause(p.command.Wait())) }()

	<-p.running.Done()
	p.command.Kill() // also after an exit, or its commands would run on beside its successor's
	p.gateway.close()
	giveUp := time.AfterFunc(drainTimeout, p.command.ClosePipes)
	readers.Wait()
	giveUp.Stop()
	p.command.ClosePipes()
	p.journal.end(Exit{Cause: context.Cause(p.running).Error(), Output: p.stderr.String()})
}

func exitCause(status int) error {
	if status == 128+int(syscall.SIGKILL) {
		return fmt.Errorf("was killed (status %d), perhaps for going over the sandbox's limit on memory or disk", status)
	}
	return fmt.Errorf("exited with status %d", status)
}

func (p *process) readLines() {
	stdout := bufio.NewReaderSize(p.command.Stdout, 64<<10)
	for {
		line, err := readOutputLine(stdout)
		if errors.Is(err, errLongLine) {
			p.end(err)
			return
		}
		if line != "" && !p.journal.addLine(p.running, line) {
			return
		}
		if err != nil {
			return
		}
	}
}

// readOutputLine returns a line as valid UTF-8, without its ending. A last line that has no
// newline comes with the error that ended it.
func readOutputLine(r *bufio.Reader) (string, error) {
	var raw []byte
	err := bufio.ErrBufferFull
	for errors.Is(err, bufio.ErrBufferFull) && len(raw) <= MaxItem+len("\r\n") {
		var part []byte
		part, err = r.ReadSlice('\n')
		raw = append(raw, part...)
	}
	raw = bytes.TrimSuffix(raw, []byte("\n"))
	raw = bytes.TrimSuffix(raw, []byte("\r"))
	line := strings.ToValidUTF8(string(raw), "\uFFFD")
	if max(len(raw), len(line)) > MaxItem {
		return "", errLongLine
	}
	return line, err
}

// deliver takes the sends that are new. It never waits for the program.
func (p *process) deliver(sends []Send) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, send := range sends {
		if send.Seq <= p.delivered {
			continue
		}
		p.delivered = send.Seq
		switch {
		case send.Kill:
			p.end(errKilled)
		case send.Response != nil:
			p.journal.respond(*send.Response)
		default:
			p.queueLine(send.Line)
		}
	}
}

func (p *process) lastDelivered() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.delivered
}

// queueLine needs p.mu held.
func (p *process) queueLine(line string) {
	p.unreadSize += len(line) + itemOverhead
	if p.unreadSize > maxUnread {
		p.end(errUnread)
	}
	if !p.isRunning() {
		p.unread = nil
		return
	}
	p.unread = append(p.unread, line)
	select {
	case p.hasUnread <- struct{}{}:
	default:
	}
}

// writeLines is the only writer, so that a program which does not read blocks no exchange.
func (p *process) writeLines() {
	for {
		select {
		case <-p.hasUnread:
		case <-p.running.Done():
			return
		}
		p.mu.Lock()
		lines := p.unread
		p.unread = nil
		p.mu.Unlock()
		for i, line := range lines {
			_, _ = io.WriteString(p.command.Stdin, line+"\n") // the server sees the program exit or stay silent
			lines[i] = ""
			p.mu.Lock()
			p.unreadSize -= len(line) + itemOverhead
			p.mu.Unlock()
		}
	}
}
