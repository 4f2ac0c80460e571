package harness_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/guest/clone"
	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

var update = flag.Bool("update", false, "rewrite the transcripts")

// A transcript's "> " lines say what happens, and the lines between them show
// what the harness appends and does. Its "#" lines are comments.
func TestTranscripts(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("no transcripts")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			p := &play{t: t, tools: handTools}
			for line := range strings.Lines(string(want)) {
				if strings.ContainsAny(line[:1], "#>\n") {
					p.out.WriteString(line)
				}
				if command, ok := strings.CutPrefix(strings.TrimSpace(line), "> "); ok {
					p.run(command)
				}
			}
			got := p.out.String()
			if *update {
				err = os.WriteFile(path, []byte(got), 0o644)
			} else if got != string(want) {
				err = fmt.Errorf("the transcript differs (go test ./harness -update rewrites it):\n%s", got)
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
}

var handTools = []sandbox.Tool{
	{Tool: model.Tool{Name: "bash", Description: "Runs.", InputSchema: []byte(`{"type":"object"}`)}},
	{Tool: model.Tool{Name: "read", Description: "Reads.", InputSchema: []byte(`{"type":"object"}`)}, ReadOnly: true},
}

var webTools = []sandbox.Tool{
	{Tool: model.Tool{Name: "web_fetch", Description: "Fetches.", InputSchema: []byte(`{"type":"object"}`)}, ReadOnly: true, Outside: true},
}

type play struct {
	t        *testing.T
	out      strings.Builder
	tools    []sandbox.Tool
	repos    []wire.Resource
	metadata wire.Metadata
	budget   *session.Budget
	window   int

	surroundings *wire.Surroundings

	agent   *wire.Agent
	log     []session.Entry
	charges int // how many of those are the driver's
	state   harness.State
	action  harness.Action
	save    harness.Action
	judges  []harness.Action
	skipped time.Duration
	request *standin.Request
	paused  bool

	team    *session.Multiagent
	thread  string                    // the one that a command is about
	actions map[string]harness.Action // the last of each thread, and each by its id
}

// run carries out the commands of one line, which all reach the log before
// the harness decides again.
func (p *play) run(line string) {
	for command := range strings.SplitSeq(line, " & ") {
		verb, rest, _ := strings.Cut(p.address(command), " ")
		id, text, _ := strings.Cut(rest, " ")
		said := []model.Block{model.TextBlock(text)}
		switch verb {
		case "agent":
			p.state = harness.Default(p.setup())
			p.actions = map[string]harness.Action{}
			p.append(session.NewPrivate(session.Created, wire.Created{ThreadID: "main", Agent: p.agentWith(rest), Resources: p.repos, AgentMetadata: p.metadata, Budget: p.budget, Surroundings: p.surroundings}))
		case "option", "budget", "raise", "system", "window", "overflow", "prints", "fork", "context":
			p.runContext(verb, rest)
		case "team", "attach", "detach", "operate", "works", "archive":
			p.runTeam(verb, rest)
		case "workflows", "expires":
			p.runWorkflows(verb, rest)
		case "parallel":
			p.allowParallel()
		case "web":
			p.tools = slices.Concat(handTools, webTools)
		case "repository":
			p.repos = append(p.repos, wire.Resource{Type: wire.RepositoryResource, ID: id, URL: "https://git.example.com/" + id, MountPath: "/workspace/" + id})
		case "mount":
			p.append(session.NewPrivate(session.Remounted, wire.Remounted{Added: []wire.Resource{{Type: wire.FileResource, ID: id, MountPath: id}}}))
		case "unmount":
			p.append(session.NewPrivate(session.Remounted, wire.Remounted{Removed: []string{id}}))
		case "uninstallable":
			p.record(harness.Outcome{Err: fmt.Errorf("%w: no such package", sandbox.ErrSetup)})
		case "lists", "unlisted", "gives", "floods", "refuses", "fault":
			p.runOutside(verb, rest)
		case "retool":
			p.append(session.NewEvent(session.Updated, session.Update{Agent: new(p.agentWith(rest))}))
		case "message":
			p.queue(session.NewEvent(session.UserMessage, session.Message{Content: []model.Block{model.TextBlock(rest)}}))
		case "outcome":
			rounds, _ := strconv.Atoi(id)
			goal := wire.Goal{Description: text, Rubric: &session.Rubric{Type: "text", Content: "It is right."}, MaxIterations: &rounds}
			p.append(goal.Define(fmt.Sprint("outc_", p.length()+1)))
		case "judge":
			p.action = p.judge()
			p.record(harness.Outcome{Reply: p.reply(model.StopReason(id), "say "+strings.ReplaceAll(text, " / ", "\n"))})
		case "unjudged":
			p.action = p.judge()
			p.record(harness.Outcome{Err: errors.New("it broke")})
		case "interrupt":
			p.queue(p.routed(session.NewEvent(session.UserInterrupt, session.Interrupt{ThreadID: cmp.Or(p.thread, rest)})))
		case "allow", "deny":
			p.append(p.routed(session.NewEvent(session.UserToolConfirmation, session.Confirmation{ToolUseID: id, Result: verb, DenyMessage: text})))
		case "answer":
			p.append(p.routed(session.NewEvent(session.UserCustomToolResult, session.ToolResult{CustomToolUseID: id, Content: said})))
		case "send", "return", "unreadable", "instructed":
			p.runContent(verb, rest)
		case "surroundings", "prefix", "told", "breaks", "filtered":
			p.runSurroundings(verb, rest)
		case "crash":
			p.append(session.NewPrivate(session.Resumed, struct{}{}))
		case "reply":
			p.record(harness.Outcome{Reply: p.reply(model.StopReason(id), text)})
		case "fail":
			wait, _ := time.ParseDuration(text)
			p.record(harness.Outcome{Err: &model.Error{Kind: model.ErrorKind(id), Message: id, RetryAfter: wait}})
		case "waited":
			p.record(harness.Outcome{})
		case "instance":
			p.record(harness.Outcome{Instance: harness.Instance{ID: id, Files: cmp.Or(text, "disk")}})
		case "rested":
			p.append(session.NewPrivate(session.SandboxStopped, struct{}{}))
		case "saved":
			p.append(p.state.Record(harness.Outcome{ID: p.save.ID, Checkpoint: harness.Checkpoint{Turn: p.save.Save.Turn}})...)
		case "unsaved":
			err := map[string]error{"large": sandbox.ErrTooLarge, "broken": errors.New("it broke")}[id]
			p.append(p.state.Record(harness.Outcome{ID: p.save.ID, Err: err})...)
		case "later":
			wait, _ := time.ParseDuration(id)
			p.skipped += wait
		case "output", "wrote":
			result := &sandbox.Result{Content: []model.Block{model.TextBlock(rest)}}
			p.record(harness.Outcome{Instance: harness.Instance{ID: p.action.Execute.Instance}, Result: result, Unchanged: verb == "output"})
		case "background":
			p.append(session.NewPrivate(session.CheckpointSaved, wire.CheckpointEntry{Background: true}))
		case "lost":
			p.record(harness.Outcome{Instance: harness.Instance{ID: p.action.Execute.Instance}, Err: errors.New("it died")})
		case "unreachable":
			p.record(harness.Outcome{Err: errors.New("no room")})
		default:
			p.t.Fatalf("unknown command %q", command)
		}
	}
	p.decide()
}

func (p *play) judge() harness.Action {
	if len(p.judges) == 0 {
		p.t.Fatalf("no judge is at work:\n%s", &p.out)
	}
	return p.judges[0]
}

func (p *play) agentWith(tools string) wire.SessionAgent {
	var params wire.CreateAgent
	tools = strings.ReplaceAll(tools, "toolset", `"type":"agent_toolset_20260401"`)
	tools = strings.ReplaceAll(tools, "custom", `"type":"custom","description":"d","input_schema":{"type":"object"}`)
	tools = strings.ReplaceAll(tools, "asks", `"permission_policy":{"type":"always_ask"}`)
	tools = strings.ReplaceAll(tools, "judged", `"permission_policy":{"type":"auto"}`)
	var servers []string
	tools = regexp.MustCompile(`mcp:[\w.]+`).ReplaceAllStringFunc(tools, func(word string) string {
		servers = append(servers, fmt.Sprintf(`{"type":"url","name":%q,"url":"https://mcp.example.com/"}`, word[4:]))
		return fmt.Sprintf(`"type":"mcp_toolset","mcp_server_name":%q`, word[4:])
	})
	tools = strings.ReplaceAll(tools, "allows", `"permission_policy":{"type":"always_allow"}`)
	err := wire.Decode([]byte(`{"name":"a","model":"claude-opus-5-6","tools":[`+tools+`],"mcp_servers":[`+strings.Join(servers, ",")+`]}`), &params)
	if err == nil {
		p.agent, err = params.Agent("agent_1", wire.Time{})
	}
	if err != nil {
		p.t.Fatal(err)
	}
	p.agent.Multiagent = p.team
	return p.agent.SessionAgent
}

func (p *play) reply(stop model.StopReason, blocks string) *model.Reply {
	reply := &model.Reply{Stop: stop, Usage: model.Usage{Input: 10, Output: 1}, Window: p.window, Cost: new(int64(10_000_000))}
	if p.window > 0 {
		reply.Usage.Input = int64(p.request.Tokens)
	}
	for i, block := range strings.Split(blocks, "; ") {
		switch kind, rest, _ := strings.Cut(block, " "); kind {
		case "":
		case "think":
			reply.Content = append(reply.Content, model.Block{Type: model.Thinking, Thinking: &rest, Signature: p.request.Sign(rest)[0]})
		case "say":
			reply.Content = append(reply.Content, model.TextBlock(strings.Trim(rest, `"`)))
		default:
			id := fmt.Sprintf("toolu_%d_%d", p.length(), i)
			reply.Content = append(reply.Content, model.Block{Type: model.ToolUse, ID: id, Name: kind, Input: []byte(rest)})
		}
	}
	p.paused = stop == model.Paused
	return reply
}

func (p *play) queue(event session.Entry) {
	event.ID = fmt.Sprintf("in%d", p.length()+1)
	p.append(session.Queue(event))
}

func (p *play) entry(id string) session.Entry {
	return p.log[slices.IndexFunc(p.log, func(e session.Entry) bool { return e.ID == id })]
}

func (p *play) record(o harness.Outcome) {
	o.ID = p.action.ID
	p.report(o)
}

// report logs an outcome as the driver does. A transcript shows only what the
// harness appends, so the driver's charge takes no line and no position.
func (p *play) report(o harness.Outcome) {
	entries := p.state.Record(o)
	if charge, used := o.Charge(); used && len(entries) > 0 {
		last := p.log[len(p.log)-1]
		charge.Seq = last.Seq
		charge.Time = last.Time
		charge.Thread = entries[0].Thread
		p.log = append(p.log, charge)
		p.charges++
		p.state.Apply(charge)
	}
	p.append(entries...)
}

// length counts the entries that the transcript shows.
func (p *play) length() int { return len(p.log) - p.charges }

// append stamps each entry a second after the last.
func (p *play) append(entries ...session.Entry) {
	for _, e := range entries {
		e.Seq = int64(p.length() + 1)
		e.Time = time.Unix(e.Seq, 0).Add(p.skipped).UTC()
		if e.ID == "" {
			e.ID = fmt.Sprintf("e%d", e.Seq)
		}
		p.log = append(p.log, e)
		p.state.Apply(e)
		fmt.Fprintln(&p.out, strings.TrimRight(fmt.Sprintf("  %-4s %s%s %s", e.ID, label(e.Thread, e.Surfaced), e.Type, gist(session.Listed(e))), " "))
	}
}

func gist(e session.Entry) string {
	data := e.Body
	if !e.Public() || e.Type == session.AgentCompacted || e.Type == session.RequestStart {
		data = e.Private
	}
	if e.Type == session.ThreadIdle {
		return ""
	}
	var parts []string
	for _, path := range []string{
		"mcp_server_name", "name", "evaluated_permission", "tool_use_id", "mcp_tool_use_id", "custom_tool_use_id", "result", "content.#.text", "stop_reason.type",
		"stop_reason.event_ids", "error.type", "error.retry_status.type", "error.message", "instance", "tools.#.name",
		"usage.input_tokens", "error.event_id", "error.content_index", "blocks.#.event_id", "turn",
		"mask.blocks.#.event_id", "summary", "keep", "piece", "sandbox",
		"evaluation.evaluated_permission.reason_code", "permission", "iteration", "outcome_evaluation_start_id", "explanation",
		"workflow_run_phase_id", "value",
	} {
		if v := gjson.GetBytes(data, path); v.Exists() {
			parts = append(parts, brief(strings.ReplaceAll(v.String(), "\n", " ")))
		}
	}
	if gjson.GetBytes(data, "is_error").Bool() {
		parts = append(parts, "(error)")
	}
	return strings.Join(parts, " ")
}

// wholeJSON saves comparing large messages byte by byte through reflection.
var wholeJSON = gocmp.FilterValues(
	func(a, b json.RawMessage) bool { return len(a)+len(b) > 0 },
	gocmp.Comparer(func(a, b json.RawMessage) bool { return bytes.Equal(a, b) }),
)

func (p *play) decide() {
	step := p.state.Next()
	for ; len(step.Emit) > 0 || p.endInterrupted(step) || p.evaluateWorkflow(step); step = p.state.Next() {
		p.append(step.Emit...)
	}
	refolded := harness.Default(p.setup())
	for _, e := range p.log {
		refolded.Apply(e)
	}
	if again := refolded.Next(); !reflect.DeepEqual(step, again) {
		p.t.Errorf("a new fold of the same log decides otherwise:\n%s\n%s", wire.JSON(step), wire.JSON(again))
	}

	restored := harness.Default(p.setup())
	if err := restored.(harness.Snapshotter).Restore(p.state.(harness.Snapshotter).Snapshot()); err != nil {
		p.t.Fatal(err)
	}
	if !reflect.DeepEqual(restored, p.state) {
		everyField := gocmp.Exporter(func(reflect.Type) bool { return true })
		if diff := gocmp.Diff(p.state, restored, everyField, cmpopts.EquateEmpty(), wholeJSON); diff != "" {
			p.t.Fatalf("a snapshot gives another state:\n%s", diff)
		}
	}
	p.state = restored // so that an empty list which comes back as nil would show too, if it mattered

	p.judges = nil
	for _, a := range slices.DeleteFunc(step.Do, isLifetime) {
		if a.Generate != nil && strings.Contains(a.ID, " ") {
			p.judges = append(p.judges, a)
			p.check(a.Generate.Request)
			fmt.Fprintf(&p.out, "  → %sjudge %s\n", label(a.Thread, false), p.request.LastUserText())
			continue
		}
		if a.Save != nil {
			p.save = a
			fmt.Fprintf(&p.out, "  → save turn %d%s\n", a.Save.Turn, strings.TrimRight(" "+a.Save.Sandbox, " "))
			continue
		}
		p.actions[a.Thread] = a
		p.actions[a.ID] = a
		switch fmt.Fprint(&p.out, "  → ", label(a.Thread, false), placeOf(a)); {
		case a.Generate != nil:
			fmt.Fprintf(&p.out, "generate %s\n", p.check(a.Generate.Request))
		case a.Discover != nil:
			fmt.Fprintf(&p.out, "discover %s\n", a.Discover.Name)
		case a.Invoke != nil:
			fmt.Fprintf(&p.out, "invoke %s: %s on %q\n", a.ID, a.Invoke.Name, a.Invoke.Server.Name)
		case a.Provision != nil:
			fmt.Fprintln(&p.out, strings.TrimSpace(a.ID+" "+a.Provision.Sandbox))
		case a.Execute != nil:
			if a.Execute.Name == clone.Tool || a.Execute.Name == "write" {
				fmt.Fprintf(&p.out, "%s %s\n  → ", a.Execute.Name, gjson.GetBytes(a.Execute.Input, "[repositories.#.folder,file_path]").Raw)
			}
			if a.Execute.Sandbox != "" {
				fmt.Fprintf(&p.out, "%s: %s %s: ", a.Execute.Sandbox, a.Execute.Name, a.Execute.Input)
			}
			fmt.Fprintf(&p.out, "execute %s on %q, interrupt=%v\n", a.ID, a.Execute.Instance, a.Execute.Interrupt)
		default:
			fmt.Fprintf(&p.out, "wait about %s\n", a.Wait.Until.Sub(p.entry(a.ID).Time).Round(time.Second/2))
		}
	}
}

// endInterrupted ends a request that a step interrupts, as a provider does at once.
func (p *play) endInterrupted(step harness.Step) bool {
	for _, a := range step.Do {
		if a.Generate != nil && a.Generate.Interrupt {
			p.append(p.state.Record(harness.Outcome{ID: a.ID, Err: context.Canceled})...)
			return true
		}
	}
	return false
}

// check has the strict stand-in judge a request, and returns its outline.
func (p *play) check(request *model.Request) string {
	var err error
	if p.request, err = (standin.Rules{Paused: p.paused}).CheckRequest(request); err != nil {
		body, _ := json.Marshal(request)
		p.t.Fatalf("the request would be refused: %v\n%s", err, body)
	}
	var messages []string
	for _, m := range p.request.Messages {
		var types []string
		for _, b := range m.Blocks {
			types = append(types, b.Type)
		}
		messages = append(messages, strings.Join(types, " "))
	}
	return brief(strings.Join(messages, " | "))
}
