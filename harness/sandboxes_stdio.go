package harness

import (
	"slices"
	"strings"

	"github.com/wakeful/wakeful/harness/internal/mcptools"
	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// This file is about stdio MCP servers, which run in the main sandbox.
//
// A call of such a server's tool is a model's call like any other in a sandbox, with an MCP
// result. A listing asks servers for their tools. It is logged like a setup call and is as
// safe to repeat, but it waits for setup calls, since a server may be in a repository.

func (c *sandboxCall) isListing() bool { return len(c.List) > 0 }

// isHidden reports whether the call is the harness's own, whose result no model sees.
func (c *sandboxCall) isHidden() bool { return c.Setup != nil || c.isListing() }

// withFault puts a server's failure to answer a call in the call's result, and returns the
// warning for clients. The user knows of an interrupt already.
func (c *sandboxCall) withFault(o Outcome) (_ Outcome, warnings []session.Entry) {
	if o.Fault == nil {
		return o, nil
	}
	text := tools.NotRunPrefix + o.Fault.Message
	if o.Fault.Sent {
		text = "the call failed: " + o.Fault.Message + "\n" + modeltext.OutcomeUnknown
	}
	result := *o.Result
	result.Content = append([]model.Block{modeltext.Aside(text)}, result.Content...)
	result.IsError = true
	o.Result = &result
	if c.Stopping {
		return o, nil
	}
	return o, []session.Entry{mcptools.Warning(c.Server.Name, o.Fault.Message, false)}
}

// dueListing returns the entries that begin a listing of the stdio servers whose tools are
// unknown or may have changed. A stopped sandbox is not started only to look for changes.
func (c *conversation) dueListing(threadID string) (entries []session.Entry) {
	if c.Role == asGrader || c.Role == asAdvisor {
		return nil
	}
	main := c.s.Sandboxes.ledger.box("")
	running := main != nil && main.Instance.ID != ""
	var due []MCPServer
	for _, server := range c.Agent.MCPServers {
		_, stdio := server.Command()
		_, known := c.MCPServers[server.Name]
		if stdio && c.MCPServers.NeedsListing(server.Name) && (running || !known) {
			due = append(due, MCPServer{Name: server.Name, URL: server.URL})
		}
	}
	if len(due) == 0 {
		return nil
	}
	obstacle := c.listingObstacle(threadID)
	if obstacle == "" {
		return []session.Entry{session.NewPrivate(session.SetupStarted, setupCall{List: due})}
	}
	for _, server := range due {
		entries = append(entries, c.MCPServers.RecordFailure(server.Name, obstacle, false)...)
	}
	return entries
}

// listingObstacle says why the thread cannot reach its stdio servers, or returns "".
func (c *conversation) listingObstacle(threadID string) string {
	if !slices.ContainsFunc(c.hands(), func(h tools.Hand) bool { return h.IsMain() && !h.Worker }) {
		return "a stdio server runs in the session's main sandbox, and this agent has none: its main hand is a self-hosted worker, or was not given to it"
	}
	if failures, cause := c.s.Sandboxes.Failures(threadID); failures >= maxSandboxFailures {
		return "its sandbox failed: " + cause
	}
	return ""
}

// recordListings returns the servers' tools, or their failures, if the entries that
// [Sandboxes] has for an outcome end a listing.
func (s *state) recordListings(o Outcome, recorded []session.Entry) (entries []session.Entry) {
	last := recorded[len(recorded)-1]
	t := s.thread(last.Thread)
	if t == nil || last.Type != session.SetupFinished {
		return nil
	}
	c := s.Sandboxes.ledger.findLane(t.ID).call(strings.TrimPrefix(o.ID, provisionPrefix))
	if c == nil || c.Stopping {
		return nil
	}
	for _, server := range c.List {
		listing, answered := o.Listings[server.Name]
		if !answered {
			listing.Err = &Fault{Message: "its sandbox failed"}
		}
		if o.Err != nil {
			listing.Err = &Fault{Message: "its sandbox failed: " + o.Err.Error()}
		}
		// An update of the agent may have replaced the server meanwhile.
		isListed := func(named session.MCPServer) bool { return named.Name == server.Name && named.URL == server.URL }
		if slices.ContainsFunc(t.Conversation.Agent.MCPServers, isListed) {
			entries = append(entries, t.Conversation.recordListing(server.Name, listing)...)
		}
	}
	return inThread(t.ID, entries)
}
