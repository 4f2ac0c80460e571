//go:build linux

package e2e

import (
	"encoding/base64"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

func TestTheShell(t *testing.T) {
	t.Parallel()
	s := start(t).session()
	run := func(command string) (text string, failed bool) {
		t.Helper()
		result := s.turn("$ " + command).of("agent.tool_result").last()
		return strings.Join(items(result.Get("content").Array()).each("text"), ""), result.Get("is_error").Bool()
	}
	prints := func(command, want string) {
		t.Helper()
		text, failed := run(command)
		equal(t, command, list{text, failed}, list{want, false})
	}

	prints("sleep 600 & echo ok", "ok\n")
	prints("kill -0 $! && echo alive", "alive\n")
	home, _ := run("pwd")
	prints("cd /tmp; export A=1", "")
	prints("echo $PWD $A", "/tmp 1\n")
	prints("cat; echo no input", "no input\n")

	text, failed := run("echo last words; exit 3")
	equal(t, "exit 3 is an error that begins with the output", failed && strings.HasPrefix(text, "last words\n"), true)
	contains(t, text, "3", "new shell", "variables")
	prints("echo $PWD$A", home)

	prints(`printf 'a\0b\342'`, "a\x00b\uFFFD")
	equal(t, "those bytes in the list", s.history().of("agent.tool_result").last().Get("content.0.text").Str, "a\x00b\uFFFD")

	text, _ = run("seq 200000")
	equal(t, "long output is bounded", len(text) < 40_000, true)
	contains(t, text, "1\n2\n3\n", "199999\n200000\n")
	prints("wc -l < "+regexp.MustCompile(`/[\w./-]*\w`).FindString(text), "200000\n")
	s.stillWorks()
}

func TestATimeoutEndsOnlyItsCommand(t *testing.T) {
	t.Parallel()
	sleep, marker := sleeper()
	s := start(t, calls("bash", obj{"command": sleep, "timeout_ms": 200})).session()
	has(t, s.turn("go").of("agent.tool_result")[0], obj{"is_error": true})
	equal(t, "the command is alive", running(marker), false)
	s.stillWorks()
}

func TestAnEditKeepsLineEndings(t *testing.T) {
	t.Parallel()
	s := start(t,
		calls("bash", obj{"command": `printf 'one\r\ntwo\r\nthree\r\ncaf\351' > f`}),
		calls("edit", obj{"file_path": "f", "old_string": "one\ntwo", "new_string": "uno\ndos"}),
	).session()
	s.turn("go")
	equal(t, "the file", []byte(readFile(t, s.file("f"))), []byte("uno\r\ndos\r\nthree\r\ncaf\xe9"))
	s.stillWorks()
}

func TestImagesAndPDFsReachTheModel(t *testing.T) {
	t.Parallel()
	picture := noise(t, 8000)
	pdf := base64.StdEncoding.EncodeToString([]byte("%PDF-1.4\n1 0 obj<</Type/Catalog>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n"))
	r := start(t,
		calls("bash", obj{"command": "echo " + picture + " | base64 -d > a.png; echo " + pdf + " | base64 -d > b.pdf"}),
		standin.Answer(standin.Call("read", `{"file_path":"a.png"}`), standin.Call("read", `{"file_path":"b.pdf"}`)))
	s := r.session()
	results := s.turn("go").of("agent.tool_result")
	has(t, results[1], obj{`content.#(type="image").source.media_type`: "image/png"})
	has(t, results[2], obj{`content.#(type="document").source.data`: pdf})
	has(t, gjson.GetBytes(r.lastRequest().Body, "messages.@reverse.0.content"), obj{
		`0.content.#(type="image").source.data`:    picture,
		`1.content.#(type="document").source.data`: pdf,
	})
	s.stillWorks()
}

func TestTheSandboxSeesNothingOfTheServer(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := start(t)
	s := r.session()
	s.turn("$ touch mine /tmp/mine")
	lacks(t, s.turn("$ env").answer(), modelKey, "WAKEFUL_ANTHROPIC")
	for command, want := range map[string]string{
		"pwd":                                        "/workspace",
		"test -e " + r.data + " || echo hidden":      "hidden",
		"test -w /usr/bin || echo read-only":         "read-only",
		"grep -v wakeful0 /proc/net/dev | grep -c :": "1",
		"grep -c 'CapEff:.0*$' /proc/self/status":    "1",
	} {
		equal(t, command, s.turn("$ "+command).answer(), want)
	}
	lacks(t, r.session().turn("$ ls /workspace /tmp").answer(), "mine")
}

func TestASandboxThatKeepsFailingStopsTheTurn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var stubborn atomic.Bool
	r.respond = func(req *standin.Request) standin.Reply {
		if stubborn.Load() {
			return standin.Answer(standin.Bash("true"))
		}
		return standin.Shell(req)
	}
	s := r.serve().session()

	stubborn.Store(true)
	writeFile(t, s.folder(), "a file where the sandbox's folder belongs")
	s.send(message("go"))
	events := s.untilIdle("retries_exhausted")
	contains(t, events.of("session.error").last().Get("error.message").Str, "sandbox")
	results := events.of("agent.tool_result")
	equal(t, "the calls answered", results.each("tool_use_id"), events.of("agent.tool_use").ids())
	equal(t, "the results are errors", slices.Compact(results.each("is_error")), []string{"true"})

	stubborn.Store(false)
	must(t, os.Remove(s.folder()))
	s.stillWorks()
}
