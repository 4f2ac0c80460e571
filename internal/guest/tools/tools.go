// Package tools runs the tools that a guest offers, which package toolspec
// describes. Every tool is bounded in memory and output, and stops when its
// context ends.
package tools

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/wakeful/wakeful/internal/guest/clone"
	"github.com/wakeful/wakeful/internal/guest/program"
	"github.com/wakeful/wakeful/internal/guest/shell"
	"github.com/wakeful/wakeful/internal/guest/stdiomcp"
	"github.com/wakeful/wakeful/internal/guest/toolspec"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
)

var all = []struct {
	toolspec.Tool
	run func(context.Context, *Set, Caller, toolspec.Input) (sandbox.Result, error)
}{
	{toolspec.Bash, bash},
	{toolspec.Read, read},
	{toolspec.Write, write},
	{toolspec.Edit, edit},
	{toolspec.Glob, glob},
	{toolspec.Grep, grep},
}

// List describes the tools.
func List() []sandbox.Tool {
	list := make([]sandbox.Tool, len(all))
	for i, t := range all {
		list[i] = sandbox.Tool{Tool: t.Describe(), ReadOnly: t.ReadOnly, Parallel: t.ReadOnly}
	}
	return list
}

// A Caller is a thread of a session. Each has a shell of its own.
type Caller struct{ Session, Thread string }

// operatorThread is the thread of calls that come through the API instead of from a model.
const operatorThread = "operator"

// A Set runs the tools of one sandbox. It is safe for concurrent use.
type Set struct {
	workdir  string
	shells   *shell.Pool
	mcp      *mcpTool
	programs *program.Programs

	reading, writing, decoding, cloning semaphore
}

// New returns tools that resolve relative paths against workdir.
func New(workdir string, shells *shell.Pool) *Set {
	return &Set{
		workdir: workdir, shells: shells, mcp: newMCPTool(shells), programs: newPrograms(workdir, shells),
		reading:  make(semaphore, 4), // each read can block an OS thread, and threads are scarce
		writing:  make(semaphore, 1), // two edits of one file must not lose either
		decoding: make(semaphore, 1), // a decoded image is large
		cloning:  make(semaphore, 1),
	}
}

// Run runs a tool. The end of ctx interrupts it.
func (s *Set) Run(ctx context.Context, caller Caller, name string, raw []byte) sandbox.Result {
	res, err := s.run(ctx, caller, name, raw)
	switch {
	case errors.Is(err, context.Canceled):
		err = errors.New("the call was interrupted")
	case errors.Is(err, context.DeadlineExceeded):
		err = errors.New("the call timed out while it waited for its turn, and did not run")
	}
	if err != nil {
		res = text(clip(err.Error(), 2000))
		res.IsError = true
	}
	return res
}

func (s *Set) run(ctx context.Context, caller Caller, name string, raw []byte) (_ sandbox.Result, err error) {
	defer func() {
		// A decoder that trips over a strange file must not end the sandbox.
		if p := recover(); p != nil {
			err = fmt.Errorf("the %s tool failed: %v", name, p)
		}
	}()
	if name == clone.Tool {
		return s.clone(ctx, raw)
	}
	if name == stdiomcp.Tool {
		return s.mcp.run(ctx, caller, raw)
	}
	if name == program.Tool {
		return s.runProgram(ctx, caller, raw)
	}
	var names []string
	for _, t := range all {
		if t.Name == name {
			in, err := t.Parse(raw)
			if err != nil {
				return sandbox.Result{}, err
			}
			return t.run(ctx, s, caller, in)
		}
		names = append(names, t.Name)
	}
	return sandbox.Result{}, fmt.Errorf("there is no tool %.80q; the tools are %s", name, strings.Join(names, ", "))
}

// A semaphore bounds how many calls do something at once.
type semaphore chan struct{}

func (t semaphore) acquire(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t semaphore) release() { <-t }

// text returns a result of one block, or of none if there is nothing to say.
func text(s string) sandbox.Result {
	if s == "" {
		return sandbox.Result{}
	}
	return sandbox.Result{Content: []model.Block{model.TextBlock(strings.ToValidUTF8(s, "\uFFFD"))}}
}

// withNote adds a remark of ours to a tool's output, on a line of its own.
func withNote(output, format string, args ...any) string {
	if output != "" && !strings.HasSuffix(output, "\n") {
		output += "\n"
	}
	return output + "[" + fmt.Sprintf(format, args...) + "]"
}

// clip cuts s to about limit bytes, between characters.
func clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	for back := 1; back < utf8.UTFMax && limit > 0 && !utf8.RuneStart(s[limit]); back++ {
		limit--
	}
	return s[:limit] + "…"
}

func plural[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
