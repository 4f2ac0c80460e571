package harness

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/harness/internal/compaction"
	"github.com/wakeful/wakeful/harness/internal/delegation"
	"github.com/wakeful/wakeful/harness/internal/guides"
	"github.com/wakeful/wakeful/harness/internal/masking"
	"github.com/wakeful/wakeful/harness/internal/mcptools"
	"github.com/wakeful/wakeful/harness/internal/outcomes"
	"github.com/wakeful/wakeful/harness/internal/permission"
	"github.com/wakeful/wakeful/harness/internal/request"
	"github.com/wakeful/wakeful/harness/internal/surroundings"
	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/harness/internal/workflows"
	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// A role is what a thread is for.
type role int

const (
	asPrimary  role = iota // it talks to the user, and may start other agents
	asChild                // an agent that the primary thread has started
	asAdvisor              // it gives the primary thread one answer, with no tools
	asGrader               // it checks the primary thread's work
	asRunAgent             // it does one job for a workflow run
)

// A conversation is all that a thread's model is sent: its system prompt, tools,
// messages and notes. It also turns the model's replies and failures into entries.
type conversation struct {
	s *state `snapshot:"-"`

	Role    role
	Agent   wire.SessionAgent
	Options wire.Options
	Hands   []string // as in [wire.Spawned]
	Context prompt.Context

	ResultSchema json.RawMessage // of the value that a workflow run asks of it, if any

	Prompt     *prompt.Builder
	Request    request.State
	Compaction compaction.State
	MCPServers mcptools.Servers

	// What notes have told the model since its system prompt.
	Surroundings surroundings.Told
	Guides       guides.Told

	// CheckPrefix says that the agent or its hands have changed since the last request.
	CheckPrefix bool

	// PrefixDigest is of the prefix that this version would have logged in place of the
	// recorded one, which an earlier version may have worded otherwise. Only a change
	// from that is worth the model's cache.
	PrefixDigest string
}

func newConversation(role role) conversation {
	return conversation{Role: role, Prompt: new(prompt.Builder), MCPServers: mcptools.Servers{}, Guides: guides.NewTold(), CheckPrefix: true}
}

// apply folds in one of the thread's entries. For a call or a result, call is the call.
func (c *conversation) apply(e session.Entry, call *tools.Call) {
	// An outside harness keeps its own conversation, so only a grader would read this one.
	if c.outsideLoop() == nil || e.Type == session.Prefix || c.s.Evaluator.Outcomes.Current() != nil {
		c.Prompt.Apply(e)
	}
	c.applyPrefix(e)
	c.Request.Apply(e)
	c.compactor().Apply(e)
	c.Surroundings.Apply(e)
	c.Guides.Apply(e, call, c.foundGuides(), c.Prompt)
	if changed := c.MCPServers.Apply(e, call); changed {
		c.CheckPrefix = true
	}
	if e.Type == session.Note && c.Request.Last.Failure == model.Overflow && guides.IsNote(e) {
		c.Request.Last = request.Ending{} // the note replaces a longer one, so the request may fit now
	}
}

// applyPrefix follows what the system prompt and the tools are made from.
func (c *conversation) applyPrefix(e session.Entry) {
	switch e.Type {
	case session.Created:
		created := wire.As[wire.Created](e.Private)
		c.Agent = created.Agent
		c.Options, _ = created.AgentMetadata.Options() // the API has checked them
	case session.Updated:
		if agent := wire.As[session.Update](e.Body).Agent; agent != nil {
			c.forgetServers(agent)
			c.Agent = *agent
			c.CheckPrefix = true
			c.PrefixDigest = "" // an update is compared with the recorded prefix itself
		}
	case session.NewContext:
		c.Context = wire.As[prompt.Context](e.Private)
		c.Context.Message = "" // the prompt has it
		c.CheckPrefix = true
	case session.AgentCompacted:
		c.CheckPrefix = c.CheckPrefix || !c.Compaction.Compacted // the first adds get_events
	case session.Prefix:
		c.CheckPrefix = false
		c.PrefixDigest = digestOf(c.prefix())
	case session.RequestStart:
		c.CheckPrefix = false
	}
}

// forgetServers has the MCP servers listed again, for an agent that is about to replace the thread's.
// A script can make a call before that is done, so it keeps the tools of the servers that stay.
func (c *conversation) forgetServers(next *wire.SessionAgent) {
	var kept []string
	for _, server := range c.Agent.MCPServers {
		if c.usesScripts() && slices.Contains(next.MCPServers, server) {
			kept = append(kept, server.Name)
		}
	}
	c.MCPServers.Forget(kept)
}

// prepareTools returns the next step in learning the tools of the MCP servers, if one is due.
func (c *conversation) prepareTools(threadID string) (_ Step, due bool) {
	if actions := c.discover(threadID); len(actions) > 0 {
		return do(actions...), true
	}
	entries := c.dueListing(threadID)
	return emit(entries...), len(entries) > 0
}

// prepare returns the next of the steps that lead up to a request, and at last the
// entry that opens it. A reply that has paused is continued with no note in between.
func (c *conversation) prepare(threadID string, paused bool) Step {
	if step, due := c.prepareTools(threadID); due {
		return step
	}
	last := c.Request.Last
	if last.Failure == model.StaleThinking && !c.Request.ThinkingDropped {
		return emit(session.NewPrivate(session.Prefix, c.Prompt.Prefix())) // logging a prefix drops all thinking before it
	}
	if prefix := c.duePrefix(); prefix != nil {
		return emit(session.NewPrivate(session.Prefix, prefix))
	}
	if notes := c.dueNotes(paused); len(notes) > 0 {
		return emit(notes...)
	}
	if entry, due := c.compactor().Due(); due && c.Request.HasAttemptsLeft() {
		return emit(entry)
	}
	if last.Failure == model.Overflow { // and no compaction can help
		masks, advice := masking.DropOverflow(c.Prompt)
		failure := request.FailureEvent(&model.Error{Kind: last.Failure, Message: last.Message}, advice, session.Exhausted)
		return emit(append([]session.Entry{failure}, masks...)...)
	}
	if mask, due := masking.DropExcessMedia(c.Prompt); due {
		return emit(mask)
	}
	return emit(session.NewEvent(session.RequestStart, nil))
}

// generate returns the action for the open request.
func (c *conversation) generate() *Generate {
	generate := &Generate{Request: c.Prompt.Request()}
	if c.Prompt.Summarizing() != nil || c.Role == asGrader {
		generate.Quiet = true
		return generate
	}
	for _, o := range c.shown(c.offers()) {
		onlyOnMain := o.OnMain() && len(o.Hands) == 1 || o.Stdio != ""
		if onlyOnMain && o.Policy == session.AlwaysAllow {
			generate.Warm = append(generate.Warm, o.Name)
		}
	}
	return generate
}

// recordReply turns a reply into events, which wait in one entry if a call needs a judge.
func (c *conversation) recordReply(reply request.Reply) []session.Entry {
	if c.Prompt.Summarizing() != nil {
		return append(reply.End(), c.compactor().RecordSummary(reply.Reply, false)...)
	}
	return permission.Hold(reply.Events(c.callEvent()))
}

func (c *conversation) toolset(offers []tools.Offer) tools.Toolset {
	return tools.Toolset{Offers: offers, HasWorker: c.s.Log.Worker() != nil, CheckURL: c.s.URLs.Check}
}

// recordFailure closes a request that has failed, and decides whether to try again.
func (c *conversation) recordFailure(failure *model.Error, thread session.Thread) []session.Entry {
	kind := failure.Kind
	end := request.Ending{Ending: prompt.Ending{Failure: kind}}
	delay, retries := c.Request.RetryDelay(failure)
	var next []session.Entry
	switch {
	case kind == model.Overflow: // prepare decides whether a compaction can help
		end.Window = failure.Window
		end.Message = failure.Message
	case request.IsFiltered(kind) && c.Prompt.Summarizing() != nil:
		// The history is at fault, so ending the turn would end every later one too.
		next = c.compactor().RecordSummary(&model.Reply{Stop: model.Refused}, kind == model.BadContent)
	case kind == model.BadMedia && masking.HasMedia(c.Prompt):
		next = masking.DropBadMedia(c.Prompt, failure)
	case kind == model.BadMedia, kind == model.BadContent:
		next = masking.Refusal{
			Prompt:     c.Prompt,
			Failure:    failure,
			Earlier:    c.Request.Refusals,
			HasSummary: c.Compaction.Summary != "",
			IsGuide:    c.Guides.Has,
		}.Recover()
	case kind == model.StaleThinking && !c.Request.ThinkingDropped:
		next = []session.Entry{request.FailureEvent(failure, "", session.Retrying)}
	case retries:
		end.RetryMS = delay.Milliseconds()
		next = []session.Entry{request.FailureEvent(failure, "", session.Retrying), session.NewEvent(session.ThreadRescheduled, thread)}
	default:
		next = []session.Entry{request.FailureEvent(failure, "", session.Exhausted)}
	}
	return append([]session.Entry{c.Request.Failed(failure.Usage, end)}, next...)
}

// hands returns the hands that the thread may use, the main one first.
func (c *conversation) hands() (hands []tools.Hand) {
	for _, hand := range c.s.Log.Hands {
		if c.Hands == nil || slices.Contains(c.Hands, hand.Sandbox) {
			hands = append(hands, tools.Hand{Hand: hand, Tools: c.s.Sandboxes.catalog.Of(hand)})
		}
	}
	return hands
}

// offers lists the agent's tools, less those that nothing provides.
func (c *conversation) offers() []tools.Offer {
	if c.Context.NoTools || c.Role == asAdvisor {
		return nil
	}
	onHands := tools.HandOffers(c.hands(), &c.Agent)
	var forTeam []tools.Offer
	switch c.Role {
	case asGrader:
		return outcomes.GraderOffers(onHands)
	case asChild:
		forTeam = delegation.ChildOffers()
	case asRunAgent:
		forTeam = workflows.ResultOffers(c.ResultSchema)
	default:
		forTeam = delegation.CoordinatorOffers(&c.Agent, c.s.Log.Hands)
		if c.outsideLoop() == nil {
			forTeam = append(forTeam, workflows.Offers(&c.Agent)...)
		}
	}
	onServer := tools.ServerOffers(c.s.setup.Tools, &c.Agent, c.Compaction.Compacted)
	// Custom tools come after the hands', so that no hand's tool hides the user's own.
	return tools.Merge(onHands, onServer, forTeam, tools.CustomOffers(&c.Agent), c.MCPServers.Offers(&c.Agent))
}

func discoverID(threadID, server string) string { return "discover " + threadID + " " + server }

// discover asks, all at once, the remote MCP servers whose tools are unknown or may have changed.
func (c *conversation) discover(threadID string) (actions []Action) {
	for _, server := range c.Agent.MCPServers {
		if _, stdio := server.Command(); !stdio && c.MCPServers.NeedsListing(server.Name) {
			actions = append(actions, Action{ID: discoverID(threadID, server.Name), Discover: &MCPServer{Name: server.Name, URL: server.URL}})
		}
	}
	return actions
}

func (c *conversation) recordListing(server string, o Outcome) []session.Entry {
	if !c.MCPServers.NeedsListing(server) {
		return nil
	}
	if o.Err != nil {
		fault := faultOf(o.Err)
		return c.MCPServers.RecordFailure(server, fault.Message, fault.Auth)
	}
	answer := mcptools.Answer{Tools: o.Tools, Dropped: o.Dropped, Instructions: o.Instructions, Dynamic: o.DynamicTools}
	return c.MCPServers.Record(server, answer, &c.Agent)
}

// prefix returns the system prompt and the tools that the agent calls for.
func (c *conversation) prefix() *prompt.Prefix {
	offers := c.offers()
	// Tools that were recorded without eager input stay so, because a change would cost the cache and the thinking.
	recorded := c.Prompt.Prefix()
	eager := recorded == nil || len(recorded.Tools) == 0 || recorded.Tools[0].EagerInput
	var shown []model.Tool
	for _, o := range c.shown(offers) {
		tool := o.Shown()
		tool.EagerInput = eager
		shown = append(shown, tool)
	}
	p := prompt.PrefixOf(c.Agent, shown)
	for _, paragraph := range append(c.view().Describe(), c.MCPServers.Instructions(&c.Agent, offers), c.Context.System) {
		if paragraph != "" {
			p.System = strings.TrimSpace(p.System + "\n\n" + paragraph)
		}
	}
	return &p
}

// duePrefix returns the prefix to log before the next request, or nil if the recorded one stands.
func (c *conversation) duePrefix() *prompt.Prefix {
	if !c.CheckPrefix {
		return nil
	}
	want := c.prefix()
	if digestOf(want) == c.PrefixDigest || wire.Same(want, c.Prompt.Prefix()) {
		return nil
	}
	return want
}

func digestOf(p *prompt.Prefix) string { return fmt.Sprintf("%x", sha256.Sum256(wire.JSON(p))) }

// dueNotes returns what the model has yet to hear of its files, its date and machine, or its project.
func (c *conversation) dueNotes(paused bool) []session.Entry {
	if note, due := c.s.Surroundings.FilesNote(c.Surroundings); due && c.Role != asAdvisor {
		return []session.Entry{note}
	}
	if paused {
		return nil
	}
	view := c.view()
	if note, due := view.PlaceNote(c.Surroundings, c.s.Log.Updated); due {
		return []session.Entry{note}
	}
	if c.Role == asGrader || c.outsideLoop() != nil || !slices.ContainsFunc(view.Hands, tools.Hand.IsMain) {
		return nil
	}
	room, known := c.compactor().Room(guides.Share)
	return c.Guides.Due(c.foundGuides(), c.Prompt, room, known)
}

func (c *conversation) foundGuides() *guides.Found { return &c.s.Sandboxes.ledger.Project.Guides }

func (c *conversation) view() surroundings.View {
	return surroundings.View{State: &c.s.Surroundings, Agent: &c.Agent, Hands: c.hands(), Offers: c.offers}
}

func (c *conversation) compactor() compaction.Compactor {
	policy := cmp.Or(Policy(c.Options.Policy), c.s.setup.Policy, MaskFirst)
	settings := compaction.Settings{
		Mask:      policy == MaskFirst,
		Disabled:  policy == KeepAll,
		Window:    c.s.setup.Window,
		MaxWindow: c.Options.Window,
	}
	return compaction.Compactor{State: &c.Compaction, Settings: settings, Prompt: c.Prompt}
}
