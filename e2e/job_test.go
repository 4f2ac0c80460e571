//go:build linux

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/testing/testsize"
)

func TestAnAgentFixesABug(t *testing.T) {
	t.Parallel()
	const program = "total=1\nfor n in \"$@\"; do total=$((total + n)); done\necho $total\n"
	const test = `got=$(sh src/sum.sh 1 2 3); [ $got = 6 ] || { echo "FAIL: $got"; exit 1; }; echo PASS`
	r := start(t,
		standin.Answer(standin.Think("Write both files."), standin.Say("I will start."),
			standin.Call("write", encode(obj{"file_path": "src/sum.sh", "content": program})),
			standin.Call("write", encode(obj{"file_path": "sum_test.sh", "content": test}))),
		calls("bash", obj{"command": "sh sum_test.sh"}),
		calls("glob", obj{"pattern": "**/sum.sh"}),
		calls("grep", obj{"pattern": `total=\d`}),
		calls("read", obj{"file_path": "src/sum.sh"}),
		calls("edit", obj{"file_path": "src/sum.sh", "old_string": "total=1", "new_string": "total=0"}),
		calls("bash", obj{"command": "sh sum_test.sh"}),
		says("The test passes now."),
	)

	ctx, beta := t.Context(), r.sdk.Beta
	agent, err := beta.Agents.New(ctx, anthropic.BetaAgentNewParams{
		Name: "coder", System: anthropic.String("Test what you write."),
		Model: anthropic.BetaManagedAgentsModelConfigParams{ID: claude},
		Tools: []anthropic.BetaAgentNewParamsToolUnion{{OfAgentToolset20260401: &anthropic.BetaManagedAgentsAgentToolset20260401Params{}}},
	})
	must(t, err)
	environment, err := beta.Environments.New(ctx, anthropic.BetaEnvironmentNewParams{Name: "work"})
	must(t, err)
	created, err := beta.Sessions.New(ctx, anthropic.BetaSessionNewParams{
		Agent: anthropic.BetaSessionNewParamsAgentUnion{OfString: anthropic.String(agent.ID)}, EnvironmentID: environment.ID,
	})
	must(t, err)
	s := r.attach(created.ID)
	_, err = beta.Sessions.Events.Send(ctx, s.id, anthropic.BetaSessionEventSendParams{
		Events: []anthropic.BetaManagedAgentsEventParamsUnion{{OfUserMessage: &anthropic.BetaManagedAgentsUserMessageEventParams{
			Content: []anthropic.BetaManagedAgentsUserMessageEventParamsContentUnion{
				{OfText: &anthropic.BetaManagedAgentsTextBlockParam{Text: "Write sum.sh."}},
			},
		}}},
	})
	must(t, err)
	events := s.untilIdle("end_turn")

	inOrder(t, events, wakes, "user.message",
		opens, "agent.thinking agent.message agent.tool_use agent.tool_use", closes, "agent.tool_result agent.tool_result",
		strings.Repeat(opens+" agent.tool_use "+closes+" agent.tool_result ", 6),
		speaks, rests)
	equal(t, "the list of events", s.history().raw(), events.raw())
	equal(t, "the answer", events.answer(), "The test passes now.")
	equal(t, "the spans' starts", events.of(closes).each("model_request_start_id"), events.of(opens).ids())

	results := events.of("agent.tool_result")
	equal(t, "the calls answered", results.each("tool_use_id"), events.of("agent.tool_use").ids())
	for i, result := range results {
		equal(t, fmt.Sprint("is_error of result ", i), result.Get("is_error").Bool(), i == 2)
	}
	texts := results.texts()
	equal(t, "the failing test's first line", strings.Split(texts[2], "\n")[0], "FAIL: 7")
	contains(t, texts[3], "src/sum.sh")
	contains(t, texts[4], "src/sum.sh:1:total=1")
	equal(t, "what was read", texts[5], program)
	equal(t, "the passing test", texts[7], "PASS\n")
	contains(t, readFile(t, s.file("src/sum.sh")), "total=0\n")

	request := r.lastRequest()
	contains(t, request.System, "Test what you write.")
	equal(t, "the tools offered", slices.Sorted(slices.Values(request.Tools)), []string{"bash", "edit", "get_events", "glob", "grep", "read", "web_fetch", "write"})
	equal(t, "what the model saw last", request.LastResults()[0].Text, "PASS\n")
}

func TestUsageAddsUpAndTheSessionIsIdleWithItsEvent(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	for i := range 20 {
		events := s.turn(fmt.Sprint("hello ", i))
		session := r.get(s.path)
		has(t, session, obj{"status": "idle"})
		inOrder(t, events, wakes, "user.message", opens, "agent.thinking agent.message", closes, rests)
		for _, count := range []string{"input_tokens", "output_tokens", "cache_read_input_tokens"} {
			var total int64
			for _, span := range r.all(s.path + "/events?types[]=" + closes) {
				total += span.Get("model_usage." + count).Int()
			}
			has(t, session, obj{"usage." + count: total})
			has(t, events.of("session.usage").last(), obj{"usage." + count: total})
		}
	}
	has(t, r.get(s.path), obj{"usage.output_tokens": r.model.Usage().Output})
	equal(t, "the sandboxes of a session that used no tool", len(r.sandboxes()), 0)
	s.stillWorks()
	equal(t, "the sandboxes after a command", r.sandboxes(), []string{s.folder()})
}

func TestSessionsRunAtOnce(t *testing.T) {
	t.Parallel()
	const n = 20
	gate := make(chan struct{})
	r := newRig(t)
	r.respond = func(req *standin.Request) standin.Reply {
		reply := standin.Shell(req)
		reply.Gate = gate
		return reply
	}
	r.serve()
	var sessions []*session
	for range n {
		s := r.session()
		s.send(message(s.id))
		sessions = append(sessions, s)
	}
	r.awaitRequests(n)
	equal(t, "the requests held together", r.generating.Load(), n)
	close(gate)
	for _, s := range sessions {
		equal(t, "a session's own answer", s.untilIdle("end_turn").answer(), s.id)
	}
}

func TestALongTurnOnlyExtendsItsPrompt(t *testing.T) {
	t.Parallel()
	steps := testsize.Pick(40, 300)
	crashAt := steps / 2
	r := newRig(t)
	r.respond = func(req *standin.Request) standin.Reply {
		if req.Step() == steps {
			return says("Done.")
		}
		reply := standin.Answer(standin.Think("Next."), standin.Bash(fmt.Sprint("echo ", req.Step(), " | tee -a steps")))
		if req.Number == crashAt {
			reply.Fault = standin.Hang
		}
		return reply
	}
	s := r.serve().session()
	s.send(message(strings.Repeat("Count, with a prompt that is long enough to cache. ", 100)))
	r.awaitRequests(crashAt)
	r.restart(os.Kill)
	events := s.watch("0").untilIdle("end_turn")

	var want []string
	for i := range steps {
		want = append(want, fmt.Sprintln(i))
	}
	equal(t, "the results", events.of("agent.tool_result").texts(), want)
	equal(t, "the commands that ran", readFile(t, s.file("steps")), strings.Join(want, ""))

	requests := r.model.Requests()
	for i, next := range requests[1:] {
		last := requests[i]
		equal(t, "the system prompt", next.System, last.System)
		equal(t, "the tools", next.Tools, last.Tools)
		equal(t, fmt.Sprint("the start of request ", next.Number), next.Messages[:len(last.Messages)], last.Messages)
	}
	var cached int64
	for i, span := range events.of(closes) {
		if span.Get("is_error").Bool() {
			continue
		}
		read := span.Get("model_usage.cache_read_input_tokens").Int()
		if read < cached {
			t.Fatalf("request %d read %d tokens from the cache, which held %d", i+1, read, cached)
		}
		cached = read + span.Get("model_usage.cache_creation_input_tokens").Int()
		if cached == 0 {
			t.Fatalf("request %d cached nothing", i+1)
		}
	}
}
