package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/wire"
)

const scriptedModel = "scripted"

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

// A placement is the environment and the vaults of a new session, by name or id.
type placement struct {
	environment string
	vaults      []string
}

func (p *placement) addFlags(f *pflag.FlagSet) {
	f.StringVar(&p.environment, "environment", "", "the name or id of the `environment` (default: one that all runs share)")
	f.StringArrayVar(&p.vaults, "vault", nil, "the name or id of a `vault` that the session may use (repeatable)")
}

func (p *placement) find(ctx context.Context, c *client) (environmentID string, vaultIDs []string, err error) {
	for _, name := range p.vaults {
		id, err := vaults.find(ctx, c, name)
		if err != nil {
			return "", nil, err
		}
		vaultIDs = append(vaultIDs, id)
	}
	environmentID, err = chosenOrShared(ctx, c, environments, p.environment, fields{"name": runName})
	return environmentID, vaultIDs, err
}

// A plan says what session a task gets.
type plan struct {
	placement
	agent, model string
	budget       dollars
	ask, auto    bool
	conversation bool     // the user is there to reply
	tools        []fields // in place of the agent's
	system       string   // likewise
	metadata     fields   // the session's
	files        []mountedFile
}

type mountedFile struct {
	Type string `json:"type"`
	ID   string `json:"file_id"`
	Path string `json:"mount_path"`
}

func (p *plan) addFlags(f *pflag.FlagSet) {
	p.placement.addFlags(f)
	f.StringVar(&p.agent, "agent", "", "the name or id of an `agent` of your own")
	f.StringVar(&p.model, "model", "", "the model's `id` (default: that agent's, or else the first that the server lists)")
	f.Var(&p.budget, "budget", "stop the agent once its tokens have cost this much at list price, such as 2.50")
	f.BoolVar(&p.ask, "ask", false, "ask before every call but read, glob and grep")
	f.BoolVar(&p.auto, "auto", false, "have the model judge those calls, and ask only when it is unsure")
}

// create makes the session, and returns it.
func (p *plan) create(ctx context.Context, c *client, task string) (gjson.Result, error) {
	// Each run overrides the shared agent's model and system prompt.
	agentID, err := chosenOrShared(ctx, c, agents, p.agent, fields{"name": runName, "model": scriptedModel, "tools": []wire.Tag{{Type: wire.Toolset}}})
	if err != nil {
		return gjson.Result{}, err
	}
	environmentID, vaultIDs, err := p.find(ctx, c)
	if err != nil {
		return gjson.Result{}, err
	}
	agent := fields{"type": "agent_with_overrides", "id": agentID}
	if p.agent == "" {
		agent["system"] = runSystem(p.conversation)
	}
	if p.system != "" {
		agent["system"] = p.system
	}
	if p.model != "" {
		agent["model"] = p.model
	}
	switch {
	case p.ask:
		agent["tools"] = toolsUnder(wire.AlwaysAsk)
	case p.auto:
		agent["tools"] = toolsUnder(wire.Auto)
	case p.tools != nil:
		agent["tools"] = p.tools
	}
	body := fields{
		"agent": agent, "environment_id": environmentID, "vault_ids": vaultIDs, "resources": p.files,
		"title": fmt.Sprintf("%.100s", strings.Join(strings.Fields(task), " ")),
	}
	if p.metadata != nil {
		body["metadata"] = p.metadata
	}
	if p.budget > 0 {
		body["budget"] = p.budget.limit()
	}
	return c.post(ctx, sessions.path, body)
}

// toolsUnder returns the standard tools, with a policy for all that do more than read files.
func toolsUnder(policy string) []fields {
	var readers []fields
	for _, name := range []string{"read", "glob", "grep"} {
		readers = append(readers, fields{"name": name, "permission_policy": wire.Tag{Type: wire.AlwaysAllow}})
	}
	return []fields{{"type": wire.Toolset, "default_config": fields{"permission_policy": wire.Tag{Type: policy}}, "configs": readers}}
}

// chosenOrShared returns the id of the object that the user chose, or else of the
// one that all runs share, which it makes of body if need be.
func chosenOrShared(ctx context.Context, c *client, r *resource, chosen string, body fields) (id string, err error) {
	if chosen != "" {
		return r.find(ctx, c, chosen)
	}
	err = c.each(ctx, r.path, r.query(), func(object gjson.Result) bool {
		if object.Get("name").Str == runName { // first runs that race may have made several
			id = object.Get("id").Str
		}
		return id == ""
	})
	if err != nil || id != "" {
		return id, err
	}
	created, err := c.post(ctx, r.path, body)
	return created.Get("id").Str, err
}

// defaultModel is the server's first, which is scripted only if it has no other.
func (c *client) defaultModel(ctx context.Context) (string, error) {
	page, err := c.get(ctx, servedModels.path)
	return cmp.Or(page.Get("data.0.id").Str, scriptedModel), err
}
