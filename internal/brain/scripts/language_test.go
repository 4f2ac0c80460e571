package scripts

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/script"
)

// echo answers a request with its input, or an agent's with its prompt. It fails those that say "fail".
func echo(request script.Request) script.Answer {
	answer := script.Answer{Request: request.Number, Value: request.Input}
	if request.Name == script.Agent {
		answer.Value = wire.As[struct{ Prompt json.RawMessage }](request.Input).Prompt
	}
	if strings.Contains(string(request.Input), "fail") {
		return script.Answer{Request: request.Number, Error: "it failed"}
	}
	return answer
}

// transcript runs a script to its end, answering its requests in order, and says what it did.
func transcript(kind script.Kind, source string) string {
	var engine InProcess
	var text strings.Builder
	for e := (script.Evaluation{Kind: kind, Source: source}); ; {
		progress := engine.Evaluate(e)
		e.Logged = progress.Steps
		text.WriteString(progress.Output)
		for _, request := range progress.Requests {
			fmt.Fprintf(&text, "> %s %s\n", request.Name, request.Input)
			if request.Name != script.Phase {
				e.Answers = append(e.Answers, echo(request))
			}
		}
		switch end := progress.End; {
		case end != nil && end.Error != "":
			return text.String() + "! " + end.Error
		case end != nil:
			return text.String() + "= " + string(end.Value)
		case e.Logged > len(e.Answers):
			return text.String() + "waits"
		}
	}
}

func TestScriptsThatCallTools(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ source, want string }{
		{``, "= "},
		{`return (await tools.read({path: "<é>"})).path // done`, "> read {\"path\":\"<é>\"}\n= \"<é>\""},
		{`await tools["a-b"]()`, "> a-b {}\n= "},
		{"try {\n await tools.x({fail: 1})\n} catch (e) { console.error(e instanceof Error, e.message, e) }", "> x {\"fail\":1}\ntrue it failed Error: it failed (line 2)\n= "},
		{`console.log("%s is %d%%", "a", 5, [1, {b: 2n}], new Map([[1, new Set([2])]]), null, undefined, () => 1)`, "a is 5% [1,{\"b\":\"2n\"}] [[1,[2]]] null undefined [Function: anonymous]\n= "},
		{`const b = {}, a = {b, c: b}; a.a = a; console.log(a, tools, await tools === tools)`, "{\"b\":{},\"c\":{},\"a\":\"[Circular]\"} {} true\n= "},
		{"// a\n/* b **/\nexport const meta = {n: 1}\nreturn meta", `= {"n":1}`},
		{`return new Date(Date.UTC(2020, 0, 2))`, `= "2020-01-02T00:00:00.000Z"`},
		{`return [typeof agent, typeof WeakRef, typeof FinalizationRegistry, typeof setTimeout, typeof require].join()`, `= "undefined,undefined,undefined,undefined,undefined"`},

		// A script goes on past its last line only while some code waits, and never past a return.
		{`async function main() { await tools.a(); console.log("after") } main()`, "> a {}\nafter\n= "},
		{`tools.a().then(() => console.log("after"))`, "> a {}\nafter\n= "},
		{`tools.a({fail: 1})`, "> a {\"fail\":1}\n= "},
		{`tools.a().then(() => console.log("after")); return 1`, "> a {}\n= 1"},

		// A rejection has until the end to find its handler.
		{`const a = tools.a({fail: 1}); await tools.b(); await a.catch(() => {})`, "> a {\"fail\":1}\n> b {}\n= "},
		{`tools.a({fail: 1}); await tools.b()`, "> a {\"fail\":1}\n> b {}\n! unhandled rejection: Error: it failed (line 1)"},
		{`Promise.reject({a: 1}); return 1`, "unhandled rejection: the script threw {\"a\":1}\n= 1"},
	} {
		if diff := cmp.Diff(c.want, transcript(script.Tools, c.source)); diff != "" {
			t.Errorf("%s\n%s", c.source, diff)
		}
	}
}

func TestWorkflowScripts(t *testing.T) {
	t.Parallel()
	asks := func(prompts ...string) (text string) {
		for _, prompt := range prompts {
			text += `> agent {"prompt":"` + prompt + `","options":{}}` + "\n"
		}
		return text
	}
	for _, c := range []struct{ source, want string }{
		{`log(typeof tools); phase("p"); return agent("a", {label: "b"})`, "undefined\n> phase {\"name\":\"p\"}\n> agent {\"prompt\":\"a\",\"options\":{\"label\":\"b\"}}\n= \"a\""},
		{`return await phase("p", () => agent("a"))`, "> phase {\"name\":\"p\"}\n" + asks("a") + `= "a"`},
		{`return parallel(["a", "fail", "c"].map(p => () => agent(p)))`, asks("a", "fail", "c") + "parallel: function 1 failed: Error: it failed (line 1)\n" + `= ["a",null,"c"]`},
		{`return pipeline(["a", "fail"], p => agent(p + "!"), (p, item, i) => agent(p + item + i))`, asks("a!", "fail!") + "pipeline: item 1 failed: Error: it failed (line 1)\n" + asks("a!a0") + `= ["a!a0",null]`},
		// The second item reaches its last stage while the first still waits.
		{`return pipeline(["a", "b"], (p, _, i) => i ? p : agent(p), p => agent(p + "2"))`, asks("a", "b2", "a2") + `= ["a2","b2"]`},
	} {
		if diff := cmp.Diff(c.want, transcript(script.Workflow, c.source)); diff != "" {
			t.Errorf("%s\n%s", c.source, diff)
		}
	}
}

func TestErrorsNameTheirCause(t *testing.T) {
	t.Parallel()
	const nested = "let deep = {}; for (let i = 0; i < 64; i++) deep = {deep};"
	for _, c := range []struct {
		kind         script.Kind
		source, want string
	}{
		{script.Tools, "1;\n\nlet x = ;", "SyntaxError: Unexpected token ; (line 3)"},
		{script.Tools, "let a;\nlet a;", "already been declared (line 2)"},
		{script.Tools, "if (1) {", "brackets do not match"},
		{script.Tools, "}); (function () {", "closes nothing"},
		{script.Tools, `import fs from "fs"`, "no modules"},
		{script.Tools, `await import("fs")`, "no modules"},
		{script.Tools, `require("fs")`, "no modules"},
		{script.Tools, `await new Promise(r => setTimeout(r, 1))`, "timers"},
		{script.Tools, "function f() {\n null.x\n}\nf()", "(line 2)"},
		{script.Tools, `throw ""`, "the script threw"},
		{script.Tools, `throw Object.create(Error.prototype)`, "the script threw Error"},
		{script.Tools, `const e = new Error; e.toString = () => { throw e }; throw e`, "cannot be printed"},
		{script.Tools, `throw new Error("é".repeat(1e4))`, "é [cut]"},
		{script.Tools, `Date.now()`, "no clock"},
		{script.Tools, `new Date()`, "no clock"},
		{script.Tools, `Math.random()`, "no Math.random()"},
		{script.Tools, `await new Promise(() => {})`, "nothing can settle"},
		{script.Tools, `tools.a("ls")`, "TypeError: tools.a(input) takes one object"},
		{script.Tools, `tools["a".repeat(257)]()`, "1 to 256 bytes"},
		{script.Tools, nested + `tools.a(deep)`, "deeper than 64 levels"},
		{script.Tools, nested + `return deep`, "deeper than 64 levels"},
		{script.Tools, `const a = []; a.push(a); return a`, "JSON cannot hold: TypeError"},
		{script.Tools, `return () => 1`, "JSON cannot hold"},
		{script.Tools, `return "a".repeat(1 << 20)`, "returned more than 1 MiB"},
		{script.Tools, `for (;;) try { console.log("a".repeat(1 << 20)) } catch {}`, "printed more than 1 MiB"},
		{script.Tools, `for (;;) try { tools.a() } catch {}`, "more than 10000 calls"},
		{script.Tools, "\nfunction f() { try { f() } catch { f() } } f()", "deeper than 2000 levels, which is the limit (line 2)"},
		{script.Tools, `async function f() { await f() } await f()`, "deeper than 2000 levels"},
		{script.Tools, strings.Repeat(" ", script.MaxSource+1), "the limit is 256 KiB"},
		{script.Workflow, `agent({prompt: "a"})`, "TypeError: agent(prompt, options) takes a prompt"},
		{script.Workflow, `agent("a", "b")`, "options as an object"},
		{script.Workflow, `phase()`, "takes a name"},
		{script.Workflow, `parallel([1])`, "array of functions"},
		{script.Workflow, `pipeline([1], [() => 1])`, "one or more functions"},
		{"other", ``, "no scripts of the kind"},
	} {
		got := transcript(c.kind, c.source)
		if !strings.HasPrefix(got, "! ") || !strings.Contains(got, c.want) {
			t.Errorf("%.80s\ngot %.300s\nwant an error with %s", c.source, got, c.want)
		}
	}
}

func TestASourceMapCommentReadsNoFile(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "map.json")
	sourceMap := `{"version":3,"sources":["from-the-file"],"names":[],"mappings":"AAAA,wEAAA;AAAA"}`
	if err := os.WriteFile(path, []byte(sourceMap), 0o600); err != nil {
		t.Fatal(err)
	}
	comment := "//# sourceMappingURL=file://" + path
	for _, source := range []string{"return new Error().stack\n" + comment, `return eval("new Error().stack\n` + comment + `")`} {
		if got := transcript(script.Tools, source); !strings.Contains(got, "at script:1") || strings.Contains(got, "from-the-file") {
			t.Errorf("%s\ngot %s", source, got)
		}
	}
}

func TestAReplayThatDiffersSaysSo(t *testing.T) {
	t.Parallel()
	e := script.Evaluation{Kind: script.Tools, Source: `await tools.a()`, Answers: []script.Answer{{Request: 2}, {Request: 1}}, Logged: 2}
	want := script.Progress{Steps: 2, End: &script.End{
		Error: "the script could not be replayed to where it was: the script was given an answer to request 2, which it has not made",
	}}
	if diff := cmp.Diff(want, Replay(e)); diff != "" {
		t.Error(diff)
	}
}
