package scripts

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/wakeful/wakeful/internal/brain/scripts/interpreter"
	"github.com/wakeful/wakeful/internal/wire/script"
)

// stallLimit is the one limit in wall time. It is for a process that is stopped or frozen, and
// so uses no CPU time. Its script is replayed in another.
const stallLimit = 15 * time.Minute

// A process is a child that holds one script's interpreter.
type process struct {
	position
	limits interpreter.Limits

	cmd     *exec.Cmd
	input   io.Writer
	reports *reportReader
	stderr  headBuffer
	reap    func() error
}

func startProcess(e script.Evaluation, limits interpreter.Limits) (*process, error) {
	path, err := interpreter.Executable()
	if err != nil {
		return nil, err
	}
	p := &process{position: position{kind: e.Kind, source: e.Source}, limits: limits}
	p.cmd = exec.Command(path, interpreter.Command)
	p.cmd.Env = []string{}
	p.cmd.Stderr = &p.stderr
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of the terminal's signals
	if p.input, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	p.reports = newReportReader(output)
	p.reap = sync.OnceValue(p.cmd.Wait)
	return p, nil
}

func (p *process) kill() { _ = p.cmd.Process.Kill() } // it may have exited

// stop ends the process and waits for it. It is safe to repeat.
func (p *process) stop() {
	p.kill()
	_ = p.reap()
}

// evaluate takes the steps that the process lacks. After an error or the script's end, the
// process is gone. An error is never the script's own doing, so another process may succeed.
func (p *process) evaluate(ctx context.Context, e script.Evaluation) (script.Progress, error) {
	defer context.AfterFunc(ctx, p.kill)()
	stalled := time.AfterFunc(stallLimit, p.kill)
	defer stalled.Stop()

	// Orders go out while reports come in, or a replay would fill both pipes.
	var sending sync.WaitGroup
	defer sending.Wait()
	from := p.steps
	sending.Go(func() {
		_ = p.send(e, from) // it fails only once the process is gone, which the reports show too
	})

	result := newResult(e)
	for p.steps <= len(e.Answers) {
		step, err := p.reports.readStep(p.steps < e.Logged)
		if err != nil {
			p.stop()
			step.End = p.limitReached()
			if step.End == nil {
				return script.Progress{}, p.failure(err)
			}
		}
		stalled.Reset(stallLimit)
		p.steps++
		step.Steps = p.steps
		result.add(step)
		if step.End != nil {
			p.stop()
			break
		}
	}
	return result.progress(), nil
}

func (p *process) send(e script.Evaluation, from int) error {
	orders := json.NewEncoder(p.input)
	if from == 0 {
		if err := orders.Encode(interpreter.Start{Kind: e.Kind, Source: e.Source, Limits: p.limits}); err != nil {
			return err
		}
	}
	for steps := from; steps <= len(e.Answers); steps++ {
		answer := answerAfter(e, steps)
		order := interpreter.Order{Logged: steps < e.Logged, Request: answer.Request, Value: answer.Value, Error: answer.Error}
		if err := orders.Encode(order); err != nil {
			return err
		}
	}
	return nil
}

// limitReached returns the script's end if a limit is why its process has exited, or else nil.
func (p *process) limitReached() *script.End {
	status := p.cmd.ProcessState.ExitCode()
	// Go's runtime reports a full stack or a refused allocation only in words.
	crash := p.stderr.String()
	var message string
	switch {
	case status == interpreter.ExitStepCPU:
		message = fmt.Sprintf("the script computed for more than %v without waiting for a call, which is the limit: look for an endless loop or a slow regular expression", p.limits.StepCPU)
	case status == interpreter.ExitTotalCPU:
		message = fmt.Sprintf("the script computed for more than %gs in all, which is the limit: move heavy work into a call", p.limits.TotalCPU.Seconds())
	case status == interpreter.ExitMemory, strings.Contains(crash, "out of memory"), strings.Contains(crash, "cannot allocate memory"):
		message = fmt.Sprintf("the script needed more than %d MiB of memory, which is the limit: keep less data at once", p.limits.Memory>>20)
	case strings.Contains(crash, "stack overflow"):
		message = "the script's code or data nests too deeply for the limit on its stack: look for endless recursion"
	default:
		return nil
	}
	return &script.End{Error: message}
}

func (p *process) failure(readErr error) error {
	if errors.Is(readErr, errBadReport) {
		return readErr
	}
	firstLine, _, _ := strings.Cut(p.stderr.String(), "\n")
	if firstLine == "" {
		return fmt.Errorf("its process ended (%v)", p.cmd.ProcessState)
	}
	return fmt.Errorf("its process ended (%v) with %.200q", p.cmd.ProcessState, firstLine)
}

// A headBuffer keeps the start of what is written to it.
type headBuffer struct{ head bytes.Buffer }

func (b *headBuffer) Write(data []byte) (int, error) {
	const size = 1 << 10
	b.head.Write(data[:min(len(data), size-b.head.Len())])
	return len(data), nil
}

func (b *headBuffer) String() string { return b.head.String() }
