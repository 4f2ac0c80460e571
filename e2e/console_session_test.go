//go:build linux

package e2e

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/testing/testsize"
)

// saysAndCalls returns a reply with a remark before its call.
func saysAndCalls(text, tool string, input obj) standin.Reply {
	return standin.Answer(standin.Say(text), standin.Call(tool, encode(input)))
}

// The README's picture is this test's "session".
func TestConsoleFollowsAndSteersASession(t *testing.T) {
	t.Parallel()
	first, release := held(saysAndCalls("Understood. I will run the tests first.", "bash", obj{"command": "bash sum_test.sh"}))
	cut, _ := held(says("This request is cut by a crash."))
	r := start(t,
		calls("bash", obj{"command": `printf '%s\n' total=1 'for n; do total=$((total + n)); done' 'echo "$total"' > sum.sh
echo '[ $(bash sum.sh 1 2 3) = 6 ] && echo PASS || { echo "FAIL: 1 + 2 + 3 is not 6"; exit 1; }' > sum_test.sh`}),
		first, cut,
		saysAndCalls("The total starts at **1**, so every sum is one too high.", "edit", obj{"file_path": "sum.sh", "old_string": "total=1\nfor n;", "new_string": "total=0\nfor n;"}),
		calls("bash", obj{"command": "bash sum_test.sh"}),
		saysAndCalls("`sum_test.sh` passes now. I will write up the fix.", "write", obj{"file_path": "/mnt/session/outputs/fix.md", "content": "The total now starts at 0."}),
		says("Done."),
		calls("write", obj{"file_path": "unwanted", "content": "x"}), says("As you wish."),
	)
	t.Cleanup(release)
	s := r.sessionWith(obj{"name": "Bug fixer", "tools": list{toolset(obj{"name": "write", "permission_policy": alwaysAsk})}}, nil, obj{"title": "Fix the failing sum test"})
	r.post(r.session().path, obj{"title": "A newer one"})
	b := r.console()
	b.click("Fix the failing")
	b.see("Nothing has been said yet")
	b.fill("Message", "The sum test fails. Find out why, and fix it.")
	b.press("Enter")
	b.see("Understood.") // a preview, since the reply is held
	lacks(t, b.text(), "run the tests first")
	release()

	b.see("run the tests first")
	r.awaitRequests(3)
	r.server.signal(syscall.SIGKILL)
	b.see("Reconnecting")
	r.serve()
	b.see("Allow this call of write?", "+The total now starts at 0.", "wakes after a crash", "provisioning", "the dearest step")
	lacks(t, b.text(), "Reconnecting", "This request is cut")
	equal(t, "the calls in the page", b.eval(`() => [...document.querySelectorAll(".conversation summary b")].map((e) => e.textContent).join()`).Str, "bash,bash,edit,bash,write")
	b.click("edit")
	b.see("-total=1", "+total=0")
	b.look("session")

	b.open("sessions")
	b.await(`() => /Fix the failing sum test\s+waiting[^]*A newer one\s+idle/.test(document.body.innerText)`)
	b.look("sessions")
	b.fill("Filter", "NEWER")
	b.seeNo("Fix the failing")
	b.fill("Filter", "", "Status", "waiting")
	b.seeNo("A newer one")
	b.click("Fix the failing")
	b.click("Approve")
	b.see("Done.")
	b.click("Outputs")
	b.see("fix.md")
	b.look("outputs")
	b.press("Escape")
	b.click("What the model saw")
	b.see("system prompt", "tool result")
	b.look("request")
	b.press("Escape")

	b.fill("Message", "Go on.")
	b.click("Send")
	b.click("Deny")
	b.fill("What the agent is told", "Not that file.")
	b.submit("Deny the call")
	b.see("As you wish.", "denied")
	contains(t, r.told(), "Not that file.")

	command, marker := sleeper()
	b.fill("Message", "$ "+command)
	b.click("Send")
	eventually(t, "the command", func() bool { return running(marker) })
	b.click("Interrupt")
	b.see("Interrupted")
	eventually(t, "the command's end", func() bool { return !running(marker) })

	b.await(`() => [...document.querySelectorAll(".message")].find((m) => m.innerText.includes("Done.")).querySelector("button:last-child").click() ?? true`)
	b.await(`(id) => !location.hash.includes(id) && document.body.innerText.includes("Done.")`, s.id)
	b.see("Fork of Fix the failing", "a fork:")
	lacks(t, b.text(), "As you wish.")
}

func TestConsoleShowsThreadsFoldsAndTheAudit(t *testing.T) {
	t.Parallel()
	r := team(t)
	r.narrow(200_000, r.respond)
	r.serve()
	b := r.console()
	s := r.coordinating(r.agent("helper", obj{"tools": list{toolset(obj{"name": "bash", "permission_policy": alwaysAsk})}}))
	s.send(message(delegate("helper", "$ echo $((6 * 7))")))
	b.open("sessions")
	b.await(`() => document.querySelector(".badge").textContent === "waiting"`)
	b.click(s.id)
	b.see("from helper")
	b.click("Approve")
	b.see("From helper")
	b.look("threads")
	b.click("helper")
	b.see("From the coordinator", "To the coordinator", "42")

	s = r.sessionWith(obj{"metadata": obj{"wakeful.context_window": "16000"}}, limitedTo(), nil)
	s.turn(call("web_fetch", obj{"url": "https://refused.example/page"}))
	for i := 0; len(s.turn(strings.Repeat("word ", 2000)).of("agent.thread_context_compacted")) == 0; i++ {
		equal(t, "a fold within 20 turns", i < 20, true)
	}
	b.open("sessions/" + s.id)
	b.see("The context was folded")
	b.await(`() => document.querySelector("path.fold").getAttribute("d") !== ""`)
	b.click("Network audit")
	b.see("refused.example")
	b.look("audit")
}

func TestConsoleKeepsHostileTextAsText(t *testing.T) {
	t.Parallel()
	const markup = `<img src="http://remote.example/a" onerror="alert(1)"><script>alert(2)</script>`
	r := start(t, says(markup+"\n\n![a picture](https://remote.example/b.png) [a script](javascript:void) **bold** 2*3 and 4*5, *.py and *.js\n\n| h |\n|---|\n| "+markup+" |"),
		calls("bash", obj{"command": "echo safe\u00a0#\u202eesrever\x1b[2K" + strings.Repeat("\n", 60) + "last", "timeout_ms": 1234567890123456789}))
	s := r.sessionWith(obj{"name": markup, "tools": list{toolset(obj{"name": "bash", "permission_policy": alwaysAsk})}}, nil, obj{"title": markup})
	var picture bytes.Buffer
	must(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 40, 30))))
	s.send(obj{"type": "user.message", "content": list{
		obj{"type": "image", "source": obj{"type": "base64", "media_type": "image/png", "data": base64.StdEncoding.EncodeToString(picture.Bytes())}},
	}})
	s.untilIdle("end_turn")
	s.send(message("next"))
	b := r.console()
	b.click(markup)
	b.see("[a script](javascript:void)", "2*3 and 4*5, *.py and *.js", `\u{a0}#\u{202e}esrever\u{1b}[2K`, "⟨59 blank lines⟩\nlast", "1234567890123456789")
	b.await(`() => document.querySelector(".conversation img").naturalWidth === 40`)
	equal(t, "the elements of the reply", b.eval(`() => [...document.querySelector(".message:not(.user) .markdown").querySelectorAll("*")].map((e) => e.localName).join(" ")`).Str,
		"p p a strong div table tr th tr td")
	b.look("hostile")
	b.open("sessions/..%2F..%2Fwakeful")
	b.see("There is no such page")

	equal(t, "the first random text to be mishandled", b.eval(`async () => {
		const [{ markdown }, { compare }] = await Promise.all([import("./markdown.js"), import("./diff.js")]);
		let seed = 1;
		const next = (n) => (seed = (seed * 48271) % 2147483647) % n;
		const text = (parts) => Array.from({ length: next(40) }, () => parts[next(parts.length)]).join("");
		const pieces = ["\n", "\n", "\n", " ", "  ", "*", "**", "\x60", "- ", "1. ", "> ", "# ", "|", "|---|", "[", "](", ")", "!", "<b>", "é", "é", "https://x/", "data:"];
		const allowed = /^(div|p|small|pre|code|strong|em|a|h3|h4|hr|blockquote|ul|ol|li|table|tr|th|td)$/;
		for (const source of ["|a|\n|---|\n" + "|".repeat(3000), "- x\n".repeat(5000)]) if (markdown(source).localName !== "pre") return source;
		for (let i = 0; i < 3000; i++) {
			const source = text(pieces), node = markdown(source), all = [...node.querySelectorAll("*")];
			const shown = node.textContent + all.map((e) => e.title).join("");
			if (all.some((e) => !allowed.test(e.localName) || (e.localName === "a" && !e.getAttribute("href").startsWith("https://")))) return source;
			if (shown.split("é").length < source.split("é").length) return source;
			const [a, b] = [text(["x\n", "y\n", "z", "\n"]), text(["x\n", "y\n", "z", "\n"])];
			const without = (sign) => compare(a, b).filter((line) => line[0] !== sign).map((line) => line.slice(1)).join("\n");
			if (without("+") !== a || without("-") !== b) return JSON.stringify([a, b]);
		}
		return "";
	}`).Str, "")
}

// With -v it also tells how long the page took to open, beside a short session's.
func TestConsoleDrawsLittleOfALongSession(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve("--scripted-delay", "0")
	b := r.console()
	for _, size := range []int{100, testsize.Pick(1000, 10_000)} {
		id := r.create("/v1/sessions", obj{"agent": r.agent("reader", obj{"model": "scripted"}), "environment_id": r.environment()})
		for sent := 0; sent < size; {
			var events []obj
			for ; len(events) < min(size, 1000); sent++ {
				events = append(events, message(fmt.Sprintf("Message **%d** of many.", sent+1)))
			}
			res, _ := r.visit("POST /v1/sessions/"+id+"/events", encode(batch(events...)), "X-Api-Key", r.key) // too many to check against the spec
			equal(t, "the status", res.StatusCode, 200)
			eventually(t, "the turn's end", func() bool { return r.get("/v1/sessions/"+id).Get("status").Str == "idle" })
		}
		began := time.Now()
		b.open("sessions/" + id)
		b.see(fmt.Sprintf("Message **%d** of", size), "largest context")
		t.Logf("%d messages: %v", size, time.Since(began))
	}
	const drawn = `(n) => document.querySelectorAll(".message").length === n`
	b.await(drawn, 200)
	b.click("Show earlier")
	b.await(drawn, 400)
}

func TestConsoleAnswersWhatASessionWaitsFor(t *testing.T) {
	t.Parallel()
	costly := standin.Answer(standin.Say(strings.Repeat("word ", 1000)), standin.Bash("true"))
	r := start(t, standin.Answer(standin.Bash("echo one"), standin.Bash("echo two")), calls("lookup", obj{}), costly, calls("bash", obj{"command": "echo never"}))
	s := r.sessionWith(obj{"tools": list{toolset(obj{"name": "bash", "permission_policy": alwaysAsk}), customTool("lookup")}}, nil, obj{"budget": budget(2)})
	s.send(message("go"))
	b := r.console()
	b.open("sessions/" + s.id)
	b.see("1 of 2")
	b.pressButton("Skip the conversation")
	for _, command := range []string{"echo one", "echo two"} {
		b.await(`(text) => document.activeElement.matches(".approval") && document.activeElement.innerText.includes(text)`, command)
		b.pressButton("Approve")
	}

	b.see("Waiting for the client's result of lookup", "Interrupt")
	equal(t, "the sessions that wait for a person", len(r.all("/wakeful/v1/waiting")), 0)
	b.click("Answer")
	b.fill("Result", "Found it.")
	b.submit("Save")
	b.click("Approve")
	contains(t, r.told(), "Found it.")
	b.see("Stopped: budget reached", "of $0.02")
	b.click("Raise the budget")
	b.fill("The new cap", "1.50")
	b.submit("Save")
	b.see("of $1.50", "Allow this call")
	equal(t, "the sessions that wait for a person", r.all("/wakeful/v1/waiting").ids(), []string{s.id})

	r.post(s.path+"/archive", nil)
	b.see("terminated")
	b.seeNo("Allow this call")
	equal(t, "the sessions that wait for a person", len(r.all("/wakeful/v1/waiting")), 0)
}

func TestATimelineComesInPages(t *testing.T) {
	t.Parallel()
	var many standin.Reply
	for range 1100 {
		many.Blocks = append(many.Blocks, standin.Call("unknown", "{}"))
	}
	r := start(t, many, says("Done."))
	id := r.create("/v1/sessions", obj{"agent": r.agent("caller", nil), "environment_id": r.environment(), "initial_events": list{message("go")}})
	eventually(t, "the turn's end", func() bool { return r.get("/v1/sessions/"+id).Get("status").Str == "idle" })
	first := r.get("/wakeful/v1/sessions/" + id + "/timeline")
	second := r.get("/wakeful/v1/sessions/" + id + "/timeline?after=" + first.Get("data.999.position").Raw)
	has(t, first, obj{"has_more": true, "data.#": 1000})
	has(t, second, obj{"has_more": false})
	equal(t, "the results", len(items(append(first.Get("data").Array(), second.Get("data").Array()...)).of("agent.tool_result")), 1100)
}
