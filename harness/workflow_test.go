package harness_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/brain/scripts"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// runWorkflows carries out a transcript's commands for workflow runs.
func (p *play) runWorkflows(verb, rest string) {
	switch verb {
	case "workflows": // with inline agents, and "helper"
		helper := p.agentWith(`{toolset,"configs":[{"name":"read",asks}]}`)
		helper.ID = "agent_2"
		helper.Name = "helper"
		p.team = wire.As[*session.Multiagent](fmt.Appendf(nil, `{"type":"multiagent_20261001",
			"workflows":{"type":"enabled","inline_agents":{"type":"enabled"},"predefined_agents":[%s]}}`, wire.JSON(helper)))
	case "expires":
		p.report(harness.Outcome{ID: "lifetime " + rest})
	}
}

// evaluateWorkflow has the real engine take a step's first evaluation of a run's script, if it has one.
func (p *play) evaluateWorkflow(step harness.Step) bool {
	for _, a := range step.Do {
		if a.Evaluate != nil && strings.HasPrefix(a.Evaluate.ID, "wrun_") {
			p.report(harness.Outcome{ID: a.ID, Progress: scripts.Replay(*a.Evaluate)})
			return true
		}
	}
	return false
}

func isLifetime(a harness.Action) bool { return strings.HasPrefix(a.ID, "lifetime ") }

// A crowd is a play whose runs are too large for a transcript.
type crowd struct{ *play }

func newCrowd(t *testing.T) crowd {
	t.Parallel()
	c := crowd{&play{t: t, tools: handTools}}
	c.run("workflows & agent {toolset} & message go")
	return c
}

func (c crowd) start(script string) {
	c.run("reply tool_use start_workflow " + string(wire.JSON(map[string]string{"name": "many", "script": script})))
}

// found returns a field of each event of a type.
func (c crowd) found(eventType, path string) (values []string) {
	for _, e := range c.log {
		if e.Type == eventType {
			values = append(values, gjson.GetBytes(e.Body, path).String())
		}
	}
	return values
}

func TestARunQueuesAgentsBeyondItsThreads(t *testing.T) {
	c := newCrowd(t)
	c.start(`await parallel(Array.from({length: 1000}, () => () => agent("work")))`)
	threads := c.found(session.ThreadCreated, "session_thread_id")
	if len(threads) != 64 {
		t.Fatalf("%d threads are at work", len(threads))
	}
	c.run(threads[7] + ": reply end_turn say done")
	if created := len(c.found(session.ThreadCreated, "agent_name")); created != 65 {
		t.Errorf("after one answer, the run has created %d threads", created)
	}
}

func TestARunFailsPastItsLimitOnAgents(t *testing.T) {
	c := newCrowd(t)
	c.start(`await parallel(Array.from({length: 1001}, () => () => agent("work")))`)
	got := fmt.Sprint(c.found(session.RunEnded, "result.error.type"), c.found(session.ThreadCreated, "agent_name"))
	if got != "[thread_limit_error] []" {
		t.Errorf("the runs' errors and threads are %s", got)
	}
}

func TestACallThatIsAllowedAfterItsRunsLifetimeDoesNotRun(t *testing.T) {
	c := newCrowd(t)
	c.start(`await agent("work", {agent: "helper"})`)
	thread := c.found(session.ThreadCreated, "session_thread_id")[0]
	c.run("reply end_turn say It has begun.")
	c.run(thread + ": reply tool_use read {}")
	call := c.found(session.StatusIdle, "stop_reason.event_ids.0")[0]
	c.run("later 25h & " + thread + ": allow " + call)
	got := fmt.Sprint(c.found(session.RunEnded, "result.error.type"), c.found(session.AgentToolResult, "is_error"))
	if got != "[timeout_error] [true]" || strings.Contains(c.out.String(), "provision") {
		t.Errorf("the runs' errors and the calls' are %s:\n%s", got, &c.out)
	}
}

func TestAStartPastTheLimitOnRunsIsRefused(t *testing.T) {
	c := newCrowd(t)
	for i := range 11 {
		c.start(fmt.Sprintf(`await agent("work %d")`, i))
	}
	got := fmt.Sprint(len(c.found(session.RunCreated, "name")), c.found(session.RunFailed, "[workflow_run_id,error.type]"))
	if got != `10 [[null,"max_workflow_runs_error"]]` {
		t.Errorf("the runs and their errors are %s", got)
	}
}
