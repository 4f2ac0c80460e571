package harness

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

const (
	maxUnread     = 100 // messages that may wait for one child
	maxInlineName = 256 // bytes
)

// delegate answers a call by which a thread turns to others.
func (t *thread) delegate(c *call) Step {
	var entries []session.Entry
	var said string
	var err error
	switch c.Name {
	case wire.AdvisorTool:
		return t.consult(c)
	case wire.WaitTool:
		return emit(t.waitForAgents(c))
	case wire.SendToParentTool, wire.SubmitResultTool:
		entries, said, err = t.sendToParent(c)
	case wire.CreateAgentTool:
		entries, said, err = t.createAgent(c)
	case wire.SendToAgentTool:
		entries, said, err = t.sendToAgent(c)
	default:
		said = t.s.listAgents()
	}
	if err != nil {
		return emit(c.notRun(err.Error() + "."))
	}
	return emit(append(entries, c.result([]model.Block{model.TextBlock(said)}, false))...)
}

func decode(input json.RawMessage, into any) error {
	d := json.NewDecoder(bytes.NewReader(input))
	d.DisallowUnknownFields()
	if err := d.Decode(into); err != nil {
		return fmt.Errorf("its input does not fit the tool's schema (%.200s)", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

// children leaves out consultations.
func (s *state) children() []*thread {
	return slices.DeleteFunc(slices.Clone(s.threads[1:]), (*thread).advises)
}

// threadID names the thread that a call creates. A harness has no randomness of its own.
func (c *call) threadID() string { return "sthr_" + strings.TrimPrefix(c.id, "sevt_") }

// spawn returns the event that creates a call's thread.
func spawn(c *call, spawned wire.Spawned) (wire.Thread, session.Entry) {
	ref := wire.Thread{ThreadID: c.threadID(), AgentName: spawned.Agent.Name}
	e := wire.Event(session.ThreadCreated, wire.ThreadCreated{Thread: ref})
	e.Private = wire.JSON(spawned)
	return ref, e
}

type newAgent struct {
	Name    string   `json:"agent_name"`
	Message string   `json:"message"`
	Hands   []string `json:"hands"`
	System  string   `json:"system"`
	Tools   []string `json:"tools"`
}

func (t *thread) createAgent(c *call) (_ []session.Entry, said string, err error) {
	var in newAgent
	var spawned wire.Spawned
	if err := decode(c.Input, &in); err != nil {
		return nil, "", err
	}
	if strings.TrimSpace(in.Message) == "" {
		return nil, "", errNoMessage
	}
	if len(t.s.children()) >= wire.MaxThreads {
		return nil, "", fmt.Errorf("the session has %d agents, which is the limit; give the work to an idle one with %s", wire.MaxThreads, wire.SendToAgentTool)
	}
	if spawned.Agent, err = t.member(in); err != nil {
		return nil, "", err
	}
	if spawned.Hands, err = t.lend(in.Hands); err != nil {
		return nil, "", err
	}
	ref, created := spawn(c, spawned)
	said = fmt.Sprintf("%q is at work as %s. Its report will come as a message.", ref.AgentName, ref.ThreadID)
	return []session.Entry{created, mail(ref, []model.Block{model.TextBlock(in.Message)})}, said, nil
}

var errNoMessage = errors.New("message must say what the agent is to do")

// member returns the agent that a call names or defines.
func (t *thread) member(in newAgent) (agent wire.SessionAgent, err error) {
	team := t.agent.Multiagent.Team()
	i := slices.IndexFunc(team.Roster, func(a wire.SessionAgent) bool { return a.Name == in.Name })
	if i < 0 {
		i = slices.IndexFunc(team.Roster, func(a wire.SessionAgent) bool { return strings.EqualFold(a.Name, in.Name) })
	}
	switch {
	case i < 0 && team.Inline:
		agent, err = t.inline(in)
	case i < 0:
		err = fmt.Errorf("there is no agent named %s; the tool's description lists them", wire.Quote(in.Name))
	case in.System != "" || in.Tools != nil:
		err = fmt.Errorf("%s has its own system prompt and tools, so leave those out", wire.Quote(in.Name))
	case team.Roster[i].ID == t.agent.ID:
		agent = t.agent // with the session's overrides
	default:
		agent = team.Roster[i]
	}
	agent.Multiagent = nil
	return agent, err
}

// inline defines an agent with the thread's model and no more than its tools.
func (t *thread) inline(in newAgent) (wire.SessionAgent, error) {
	agent := t.agent
	if strings.TrimSpace(in.Name) == "" || len(in.Name) > maxInlineName || strings.ContainsFunc(in.Name, unicode.IsControl) || strings.EqualFold(in.Name, wire.AdvisorName) {
		return agent, fmt.Errorf("agent_name must be one line of 1 to %d bytes, and not the advisor's", maxInlineName)
	}
	agent.Type = wire.InlineAgent
	agent.ID = ""
	agent.Version = 0
	agent.Name = in.Name
	agent.Description = nil
	agent.System = nil
	if in.System != "" {
		agent.System = &in.System
	}
	if in.Tools == nil {
		return agent, nil
	}
	offers := t.offered()
	var kept []wire.ToolName
	for _, name := range in.Tools {
		i := slices.IndexFunc(offers, func(o offer) bool { return o.Name == name && !o.team })
		if i < 0 {
			return agent, fmt.Errorf("%s is not one of the tools that you can pass on", wire.Quote(name))
		}
		kept = append(kept, wire.ToolName{Server: offers[i].server, Name: cmp.Or(offers[i].realName, name)})
	}
	agent.Keep(kept)
	return agent, nil
}

// lend returns the sandboxes of the named hands, or nil for no choice.
func (t *thread) lend(names []string) ([]string, error) {
	if names == nil {
		return nil, nil
	}
	sandboxes := []string{}
	for _, name := range names {
		h := t.s.log.Hand(name)
		if h == nil {
			return nil, fmt.Errorf("there is no hand named %s, only %s", wire.Quote(name), strings.Join(namesOf(t.s.boxes), ", "))
		}
		sandboxes = append(sandboxes, h.Sandbox)
	}
	slices.Sort(sandboxes)
	return slices.Compact(sandboxes), nil
}

func (t *thread) sendToAgent(c *call) (_ []session.Entry, said string, err error) {
	var in struct {
		Agent   string `json:"agent"`
		Message string `json:"message"`
	}
	if err := decode(c.Input, &in); err != nil {
		return nil, "", err
	}
	named := slices.DeleteFunc(t.s.children(), func(child *thread) bool { return child.id != in.Agent && child.ref.AgentName != in.Agent })
	switch {
	case strings.TrimSpace(in.Message) == "":
		return nil, "", errNoMessage
	case len(named) != 1:
		return nil, "", fmt.Errorf("agent must be the id of one of your agents, or a name that only one has, unlike %s; %s has them", wire.Quote(in.Agent), wire.ListAgentsTool)
	case len(named[0].queue) >= maxUnread:
		return nil, "", fmt.Errorf("that agent has %d messages that it has yet to read; wait for its report", maxUnread)
	}
	return []session.Entry{mail(named[0].ref, []model.Block{model.TextBlock(in.Message)})}, "Sent. Its report will come as a message.", nil
}

// waitResult is the private data of the result of wait_for_agents.
type waitResult struct {
	Waits bool `json:"waits"`
}

// waitForAgents has the thread go idle until a message wakes it. Were the call held
// open instead, the session could not stop for a child's call that needs the client.
// The input is not read, since a wait for certain agents ends at any report too.
func (t *thread) waitForAgents(c *call) session.Entry {
	if !t.s.childrenAtWork() {
		return c.result([]model.Block{model.TextBlock("No agent is at work, so there is nothing more to wait for.")}, false)
	}
	said := "The next report follows as a message. Wait again if you need the others too. As the wait began:\n" + t.s.listAgents()
	e := c.result([]model.Block{model.TextBlock(said)}, false)
	e.Private = wire.JSON(waitResult{Waits: true})
	return e
}

func (s *state) listAgents() string {
	var lines []string
	for _, t := range s.children() {
		status := "idle"
		switch {
		case t.turn.blocked:
			status = "waiting for the result or the confirmation of a call"
		case t.turn.capped:
			status = "waiting for a higher budget"
		case t.status != session.Idle || t.resumes():
			status = "at work"
		}
		lines = append(lines, fmt.Sprintf("%s %q: %s", t.id, t.ref.AgentName, status))
	}
	return cmp.Or(strings.Join(lines, "\n"), "You have no agents yet.")
}
