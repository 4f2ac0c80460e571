package interpreter

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/dop251/goja"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/script"
)

// maxRejectionsShown keeps a thousand failed calls from burying a script's own output.
const maxRejectionsShown = 5

// end returns how the script has ended, or nil if it goes on.
func (in *Interpreter) end() *script.End {
	state := in.main.State()
	if state == goja.PromiseStateRejected {
		return &script.End{Error: in.describe(in.main.Result())}
	}
	if state == goja.PromiseStateFulfilled && !goja.IsUndefined(in.main.Result()) {
		// Finished work is worth more than a strict verdict, so rejections are only printed.
		in.print(in.unhandledRejections())
		return in.returned(in.main.Result())
	}
	// A script may have passed its last line and still have work to do, as after "main();".
	if in.call(in.exports.Get("isWaiting")).ToBoolean() {
		return nil
	}
	problems := in.unhandledRejections()
	if state == goja.PromiseStatePending {
		problems += "the script waits for a promise that nothing can settle, since it awaits no open call"
	}
	return &script.End{Error: strings.TrimSpace(problems)}
}

func (in *Interpreter) returned(value goja.Value) *script.End {
	var encoded goja.Value
	if thrown := in.vm.Try(func() { encoded = in.call(in.exports.Get("stringify"), value) }); thrown != nil {
		return &script.End{Error: "the script returned a value that JSON cannot hold: " + in.describe(thrown.Value())}
	}
	if goja.IsUndefined(encoded) {
		return &script.End{Error: "the script returned a function or a symbol, which JSON cannot hold"}
	}
	data := json.RawMessage(encoded.String())
	switch {
	case len(data) > script.MaxOutput:
		return &script.End{Error: fmt.Sprintf("the script returned more than %d MiB, which is the limit: return only what is needed", script.MaxOutput>>20)}
	case wire.TooDeep(data):
		return &script.End{Error: fmt.Sprintf("the script returned a value that nests deeper than %d levels, which is the limit", wire.MaxDepth)}
	}
	return &script.End{Value: data}
}

// trackRejection notes the rejections that have no handler. They count only at the script's
// end, because a script may start several calls and then await them one by one.
func (in *Interpreter) trackRejection(promise *goja.Promise, operation goja.PromiseRejectionOperation) {
	if operation == goja.PromiseRejectionHandle {
		delete(in.unhandled, promise)
		return
	}
	in.rejected++
	in.unhandled[promise] = in.rejected
}

func (in *Interpreter) unhandledRejections() string {
	promises := slices.SortedFunc(maps.Keys(in.unhandled), func(a, b *goja.Promise) int {
		return cmp.Compare(in.unhandled[a], in.unhandled[b])
	})
	var text strings.Builder
	for i, promise := range promises {
		if i == maxRejectionsShown {
			fmt.Fprintf(&text, "and %d more unhandled rejections\n", len(promises)-i)
			break
		}
		fmt.Fprintf(&text, "unhandled rejection: %s\n", in.describe(promise.Result()))
	}
	return text.String()
}

// Patterns are compiled on first use, since the guest of every sandbox starts from this binary too.
var (
	scriptFrame   = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\n\tat (?:.* \()?` + fileName + `:(\d+):`) })
	missingGlobal = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^ReferenceError: (setTimeout|setInterval|setImmediate|require|fetch|process|performance|crypto) is not defined`)
	})
)

// describe returns the text of something thrown, with the script's line if it is an Error.
func (in *Interpreter) describe(thrown goja.Value) string {
	text := "an error that cannot be printed"
	_ = in.vm.Try(func() { // a script's own getters and toString can throw
		object, ok := thrown.(*goja.Object)
		if !ok || object.ClassName() != "Error" {
			text = "the script threw " + in.call(in.exports.Get("showThrown"), thrown).String()
			return
		}
		text = cmp.Or(object.String(), "Error")
		if stack := object.Get("stack"); stack != nil {
			if frame := scriptFrame().FindStringSubmatch(stack.String()); frame != nil {
				text += " (line " + frame[1] + ")"
			}
		}
	})
	if missingGlobal().MatchString(text) {
		text += "; " + onlyCalls
	}
	return text
}

func lineOf(stack []goja.StackFrame) string {
	for _, frame := range stack {
		if frame.SrcName() == fileName {
			return fmt.Sprintf(" (line %d)", frame.Position().Line)
		}
	}
	return ""
}

func shorten(message string) string {
	const mark = " [cut]"
	if len(message) <= MaxError {
		return message
	}
	return strings.ToValidUTF8(message[:MaxError-len(mark)], "") + mark
}
