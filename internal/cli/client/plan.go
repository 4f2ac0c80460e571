package client

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/session"
)

// ScriptedModel is the id of the model that has no AI and needs no key.
const ScriptedModel = "scripted"

// runName names the agent and the environment that all runs share.
const runName = "wakeful run"

// runSystem returns the system prompt of the agent that all runs share.
func runSystem(conversation bool) string {
	audience := "The user is not watching, so do not stop to ask: choose sensibly, and say what you assumed. "
	if conversation {
		audience = "The user can reply when you stop, so ask if you cannot go on without an answer. "
	}
	return "You are working on a task given in a terminal. " + audience +
		"If your working directory holds a project, the user gets your changes to it as a patch. " +
		"Check your work by running it, and end with a short account of what you did."
}

// A Placement is the environment and the vaults of a new session, by name or id.
type Placement struct {
	environment string
	vaults      []string
}

// AddFlags adds --environment and --vault.
func (p *Placement) AddFlags(f *pflag.FlagSet) {
	f.StringVar(&p.environment, "environment", "", "the name or id of the `environment` (default: one that all runs share)")
	f.StringArrayVar(&p.vaults, "vault", nil, "the name or id of a `vault` that the session may use (repeatable)")
}

// Find looks up the ids of the environment and the vaults.
func (p *Placement) Find(ctx context.Context, c *Client) (environmentID string, vaultIDs []string, err error) {
	for _, name := range p.vaults {
		id, err := Vaults.Find(ctx, c, name)
		if err != nil {
			return "", nil, err
		}
		vaultIDs = append(vaultIDs, id)
	}
	environmentID, err = chosenOrShared(ctx, c, Environments, p.environment, Fields{"name": runName})
	return environmentID, vaultIDs, err
}

// A SessionPlan holds the flags that choose a new session's agent, model and limits.
type SessionPlan struct {
	Placement
	Agent, Model string
	Harness      string // for the shared agent
	Workflows    bool   // likewise
	Budget       Dollars
	AsyncTools   bool
	ask, auto    bool
	Conversation bool     // the user is there to reply
	Tools        []Fields // in place of the agent's
	System       string   // likewise
	Metadata     Fields   // the session's
	Files        []MountedFile
}

// A MountedFile is an uploaded file that a session gets in its sandbox.
type MountedFile struct {
	Type string `json:"type"`
	ID   string `json:"file_id"`
	Path string `json:"mount_path"`
}

// AddFlags adds the flags that choose a session's agent, model, budget and permissions.
func (p *SessionPlan) AddFlags(f *pflag.FlagSet) {
	p.Placement.AddFlags(f)
	f.StringVar(&p.Agent, "agent", "", "the name or id of an `agent` of your own")
	f.StringVar(&p.Model, "model", "", "the model's `id` (default: that agent's, or else the first that the server lists)")
	f.StringVar(&p.Harness, "harness", "", "the `name` of the harness: claude-code, codex, opencode, one from the settings or remote/NAME (default: Wakeful's own)")
	f.BoolVar(&p.Workflows, "workflows", false, "let the agent start workflows, which run up to 1,000 agents each; consider --budget")
	f.BoolVar(&p.AsyncTools, "async-tools", false, "have the agent call its tools from scripts, and read only what those print")
	f.Var(&p.Budget, "budget", "stop the agent once its tokens have cost this much at list price, such as 2.50")
	f.BoolVar(&p.ask, "ask", false, "ask before every call but read, glob and grep")
	f.BoolVar(&p.auto, "auto", false, "have the model judge those calls, and ask only when it is unsure")
}

// Create makes the session, and returns it.
func (p *SessionPlan) Create(ctx context.Context, c *Client, task string) (gjson.Result, error) {
	agentID, err := chosenOrShared(ctx, c, Agents, p.Agent, p.sharedAgent())
	if err != nil {
		return gjson.Result{}, err
	}
	environmentID, vaultIDs, err := p.Find(ctx, c)
	if err != nil {
		return gjson.Result{}, err
	}
	agent := Fields{"type": "agent_with_overrides", "id": agentID}
	if p.Agent == "" {
		agent["system"] = runSystem(p.Conversation)
	}
	if p.System != "" {
		agent["system"] = p.System
	}
	if p.Model != "" {
		agent["model"] = p.Model
	}
	switch {
	case p.ask:
		agent["tools"] = toolsUnder(session.AlwaysAsk)
	case p.auto:
		agent["tools"] = toolsUnder(session.Auto)
	case p.Tools != nil:
		agent["tools"] = p.Tools
	}
	body := Fields{
		"agent": agent, "environment_id": environmentID, "vault_ids": vaultIDs, "resources": p.Files,
		"title": fmt.Sprintf("%.100s", strings.Join(strings.Fields(task), " ")),
	}
	if p.Metadata != nil {
		body["metadata"] = p.Metadata
	}
	if p.AsyncTools {
		body["async_tools"] = Fields{"type": "enabled"}
	}
	if p.Budget > 0 {
		body["budget"] = p.Budget.Limit()
	}
	return c.Post(ctx, Sessions.Path, body)
}

// sharedAgent returns the body of the agent that runs share. Each run overrides its model and
// system prompt. A session cannot override its harness or its workflows, so there is an agent for each.
func (p *SessionPlan) sharedAgent() Fields {
	agent := Fields{"name": runName, "model": ScriptedModel, "tools": []session.Tag{{Type: session.Toolset}}}
	if p.Harness != "" {
		agent["name"] = runName + " --harness " + p.Harness
		agent["metadata"] = Fields{"wakeful.harness": p.Harness}
	}
	if p.Workflows {
		agent["name"] = runName + " --workflows"
		agent["multiagent"] = Fields{"type": "multiagent_20261001", "subagents": session.Tag{Type: "disabled"}}
	}
	return agent
}

// toolsUnder returns the standard tools, with a policy for all that do more than read files.
func toolsUnder(policy string) []Fields {
	var readers []Fields
	for _, name := range []string{"read", "glob", "grep"} {
		readers = append(readers, Fields{"name": name, "permission_policy": session.Tag{Type: session.AlwaysAllow}})
	}
	return []Fields{{"type": session.Toolset, "default_config": Fields{"permission_policy": session.Tag{Type: policy}}, "configs": readers}}
}

// chosenOrShared returns the id of the object that the user chose. If the user chose none, it
// returns the object that all runs share, and creates that from body if needed.
func chosenOrShared(ctx context.Context, c *Client, r *Resource, chosen string, body Fields) (id string, err error) {
	if chosen != "" {
		return r.Find(ctx, c, chosen)
	}
	err = c.Each(ctx, r.Path, r.Query(), func(object gjson.Result) bool {
		if object.Get("name").Str == body["name"] { // first runs that race may have made several
			id = object.Get("id").Str
		}
		return id == ""
	})
	if err != nil || id != "" {
		return id, err
	}
	created, err := c.Post(ctx, r.Path, body)
	return created.Get("id").Str, err
}

// DefaultModel returns the first model that the server lists. That is the scripted model only
// if there is no other.
func (c *Client) DefaultModel(ctx context.Context) (string, error) {
	page, err := c.Get(ctx, ServedModels.Path)
	return cmp.Or(page.Get("data.0.id").Str, ScriptedModel), err
}
