package harness_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/brain/scripts"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// An asyncPlay is a session with async tools, whose scripts run on the real engine.
type asyncPlay struct {
	*play
	engine *scripts.InProcess
}

// startScript returns a session whose model has started a script. Each MCP server has the tool "find".
func startScript(t *testing.T, tools, source string) asyncPlay {
	t.Parallel()
	p := asyncPlay{&play{t: t, tools: handTools}, new(scripts.InProcess)}
	p.state = harness.Default(p.setup())
	p.append(session.NewPrivate(session.Created, wire.Created{ThreadID: "main", Agent: p.agentWith(tools), AsyncTools: true}))
	p.queue(session.NewEvent(session.UserMessage, session.Message{Content: []model.Block{model.TextBlock("Go.")}}))
	call := model.Block{Type: model.ToolUse, ID: "toolu_1", Name: "run_script", Input: wire.JSON(map[string]string{"script": source})}
	p.report(harness.Outcome{ID: p.advance().ID, Reply: &model.Reply{Stop: model.CallTools, Content: []model.Block{call}}})
	return p
}

// advance returns the next action that is neither a script's step nor a listing, or an empty one if the session is idle.
func (p asyncPlay) advance() harness.Action {
	for {
		step := p.state.Next()
		switch {
		case len(step.Emit) > 0:
			p.append(step.Emit...)
		case len(step.Do) == 0:
			return harness.Action{}
		case step.Do[0].Evaluate != nil:
			p.report(harness.Outcome{ID: step.Do[0].ID, Progress: p.engine.Evaluate(*step.Do[0].Evaluate)})
		case step.Do[0].Discover != nil:
			p.report(harness.Outcome{ID: step.Do[0].ID, Tools: []model.Tool{{Name: "find", InputSchema: []byte(`{"type":"object"}`)}}})
		default:
			return step.Do[0]
		}
	}
}

// expectTold requires that the next action is a valid request whose last message has some texts.
func (p asyncPlay) expectTold(texts ...string) {
	p.t.Helper()
	next := p.advance()
	if next.Generate == nil {
		p.t.Fatalf("the model is not asked:\n%s", &p.out)
	}
	request := next.Generate.Request
	p.check(request)
	told := string(wire.JSON(request.Messages[len(request.Messages)-1].Content))
	for _, text := range texts {
		if !strings.Contains(told, text) {
			p.t.Errorf("the model is not told %q, but %s", text, told)
		}
	}
}

// confirmLast answers the call that the idle session waits for.
func (p asyncPlay) confirmLast(result, denyMessage string) {
	for _, e := range slices.Backward(p.log) {
		if e.Type == session.AgentToolUse {
			p.append(session.NewEvent(session.UserToolConfirmation, session.Confirmation{ToolUseID: e.ID, Result: result, DenyMessage: denyMessage}))
			return
		}
	}
}

func TestAScriptCannotAskAJudgeUntilItErrs(t *testing.T) {
	p := startScript(t, `{toolset,"default_config":{judged}}`, `for (;;) await tools.bash({command: "rm -r /"}).catch(() => {})`)
	for range 3 {
		p.report(harness.Outcome{ID: p.advance().ID, Reply: p.reply(model.EndTurn, "say DANGEROUS")})
	}
	p.expectTold("script_1 was ended, because 3 of its calls were judged too risky", "Do not try to get the same done another way")
}

func TestAScriptCannotFloodTheLogWithRefusedCalls(t *testing.T) {
	p := startScript(t, `{toolset}`, `await Promise.allSettled(Array.from({length: 1000}, () => tools.absent()))`)
	p.expectTold("script_1 was ended, because 100 of its calls were refused", "there is no tool named")
}

func TestAModelReadsADenialThatItsScriptCatches(t *testing.T) {
	p := startScript(t, `{toolset,"default_config":{asks}}`, `await tools.bash({command: "make deploy"}).catch(() => {})`)
	p.advance()
	p.confirmLast(session.Deny, "use the staging cluster")
	p.expectTold("script_1 has finished", "use the staging cluster")
}

func TestAScriptKeepsItsMCPToolsAcrossAnUpdateOfTheAgent(t *testing.T) {
	const docs = `{mcp:docs,"default_config":{allows}}`
	p := startScript(t, `{toolset,"default_config":{asks}},`+docs, `await tools.bash().catch(() => {}); await tools.mcp__docs__find()`)
	p.advance()
	p.append(session.NewEvent(session.Updated, session.Update{Agent: new(p.agentWith(`{toolset},` + docs))}))
	p.confirmLast(session.Deny, "")
	if next := p.advance(); next.Invoke == nil {
		t.Errorf("the MCP tool is not called:\n%s", &p.out)
	}
}
