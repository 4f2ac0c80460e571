// Package interpreter runs one script, a step at a time. Package script defines the terms.
//
// An [Interpreter] enforces the limits that can be counted exactly: requests, output and the
// depth of calls. Only a process can be held to a limit on CPU time or memory, so a server
// runs each interpreter in a child process, which this package's init takes over.
package interpreter

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/dop251/goja"
	"github.com/dop251/goja/parser"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/script"
)

// Limits beside those of package script.
const (
	MaxName      = 256     // bytes of a request's name
	MaxError     = 8 << 10 // bytes of the error with which a script ends; the rest is cut
	maxCallDepth = 2000
)

//go:embed prelude.js
var preludeSource string

var prelude = sync.OnceValue(func() *goja.Program { return goja.MustCompile("prelude", preludeSource, true) })

// An Interpreter holds a script between its steps. It is not safe for concurrent use.
type Interpreter struct {
	kind   script.Kind
	source string

	vm        *goja.Runtime
	exports   *goja.Object          // of the prelude
	main      *goja.Promise         // settles when the script's top level is done
	unhandled map[*goja.Promise]int // rejected promises with no handler so far, and their order
	rejected  int

	requests     int
	requestBytes int
	outputBytes  int
	exceeded     error // the first limit that the script has reached

	progress script.Progress // of the current step
	output   strings.Builder
}

// New returns an interpreter that has taken no step.
func New(kind script.Kind, source string) *Interpreter {
	return &Interpreter{kind: kind, source: source, unhandled: map[*goja.Promise]int{}}
}

// Requests returns how many requests the script has made in all.
func (in *Interpreter) Requests() int { return in.requests }

// Step takes the script's next step, and returns what it did in that step alone. The first
// step runs the source, and ignores the answer. No step may follow one that has an end.
func (in *Interpreter) Step(answer script.Answer) script.Progress {
	in.progress = script.Progress{Steps: in.progress.Steps + 1}
	in.output.Reset()
	end := in.run(answer)
	if in.exceeded != nil {
		// A runaway script's last requests would be the most numerous and the least wanted.
		in.progress.Requests = nil
		end = &script.End{Error: in.exceeded.Error()}
	}
	if end != nil {
		end.Error = shorten(end.Error)
	}
	in.progress.End = end
	in.progress.Output = in.output.String()
	return in.progress
}

// run returns nil if the script goes on.
func (in *Interpreter) run(answer script.Answer) (end *script.End) {
	defer func() {
		if p := recover(); p != nil {
			end = in.failure(p)
		}
	}()
	switch {
	case in.vm == nil:
		if err := in.start(); err != nil {
			return &script.End{Error: err.Error()}
		}
	case answer.Request < 1 || answer.Request > in.requests:
		return &script.End{Error: fmt.Sprintf("the script was given an answer to request %d, which it has not made", answer.Request)}
	default:
		in.call(in.exports.Get("answer"), answer.Request, string(answer.Value), answer.Error)
	}
	return in.end()
}

func (in *Interpreter) start() error {
	if in.kind != script.Workflow && in.kind != script.Tools {
		return fmt.Errorf("this server knows no scripts of the kind %q", in.kind)
	}
	program, err := compile(in.source)
	if err != nil {
		return err
	}
	in.vm = goja.New()
	in.vm.SetMaxCallStackSize(maxCallDepth)
	in.vm.SetParserOptions(parser.WithDisableSourceMaps) // for eval; see compile
	in.vm.SetPromiseRejectionTracker(in.trackRejection)
	in.vm.SetTimeSource(func() time.Time {
		panic(in.vm.NewTypeError("a script has no clock, because it must do the same when it is replayed: write the date into the script, or get it from a call"))
	})
	in.vm.SetRandSource(func() float64 {
		panic(in.vm.NewTypeError("a script has no Math.random(), because it must do the same when it is replayed: use an index or a counter"))
	})

	install, err := in.vm.RunProgram(prelude())
	if err != nil {
		return err
	}
	host := map[string]any{"kind": string(in.kind), "print": in.print, "request": in.request, "describe": in.describe}
	in.exports = in.call(install, host).ToObject(in.vm)
	topLevel, err := in.vm.RunProgram(program)
	if err != nil {
		return err
	}
	in.main = in.call(topLevel).Export().(*goja.Promise)
	return nil
}

// call calls a JavaScript function. An outermost call also runs every job that is queued, so
// the script has nothing left to do afterwards. An error is a panic, which goja turns into a
// throw if JavaScript is further up the stack, and which run catches otherwise.
func (in *Interpreter) call(function goja.Value, args ...any) goja.Value {
	values := make([]goja.Value, len(args))
	for i, arg := range args {
		values[i] = in.vm.ToValue(arg)
	}
	callable, _ := goja.AssertFunction(function)
	result, err := callable(goja.Undefined(), values...)
	if err != nil {
		panic(err)
	}
	return result
}

func (in *Interpreter) print(text string) {
	if in.exceeded != nil {
		return
	}
	if in.outputBytes+len(text) > script.MaxOutput {
		in.exceed(fmt.Errorf("the script printed more than %d MiB, which is the limit: print only what is needed", script.MaxOutput>>20))
		return
	}
	in.outputBytes += len(text)
	in.output.WriteString(text)
}

func (in *Interpreter) request(name, input string) int {
	encoded := json.RawMessage(input)
	switch {
	case name == "" || len(name) > MaxName:
		panic(in.vm.NewTypeError("a tool's name has 1 to %d bytes", MaxName))
	case wire.TooDeep(encoded):
		panic(in.vm.NewTypeError("the input of %s nests deeper than %d levels, which is the limit", name, wire.MaxDepth))
	case in.requests == script.MaxRequests:
		in.exceed(fmt.Errorf("the script made more than %d calls, which is the limit", script.MaxRequests))
	case in.requestBytes+len(input) > script.MaxRequestBytes:
		in.exceed(fmt.Errorf("the inputs of the script's calls add up to more than %d MiB, which is the limit", script.MaxRequestBytes>>20))
	default:
		in.requests++
		in.requestBytes += len(input)
		in.progress.Requests = append(in.progress.Requests, script.Request{Number: in.requests, Name: name, Input: encoded})
	}
	return in.requests
}

// exceed ends the script in a way that it cannot catch.
func (in *Interpreter) exceed(limit error) {
	if in.exceeded == nil {
		in.exceeded = limit
	}
	in.vm.Interrupt(limit)
}

// failure returns the end of a script whose step has panicked.
func (in *Interpreter) failure(p any) *script.End {
	err, _ := p.(error)
	if overflow, ok := errors.AsType[*goja.StackOverflowError](err); ok {
		in.exceed(fmt.Errorf("the script's calls nest deeper than %d levels, which is the limit%s: look for endless recursion", maxCallDepth, lineOf(overflow.Stack())))
	}
	if in.exceeded != nil {
		return nil // Step reports the limit
	}
	if _, ok := errors.AsType[*goja.Exception](err); ok {
		// Reading the exception would run more of the script's code, which could throw again.
		return &script.End{Error: "the script could not be given an answer: it is not JSON, or the script has changed a built-in object"}
	}
	return &script.End{Error: fmt.Sprint("the script engine failed: ", p)}
}
