package fork

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/session"
)

// maxOpen bounds each list that a history has open at once, such as its unanswered calls and
// its queue.
const maxOpen = 4096

// A Copy is a new session in the making.
type Copy struct {
	*store.Draft

	// Session has the agent, resources and budget of the entries so far.
	Session *wire.Session

	// Renamed maps the new id of each resource and mounted file to its former id.
	Renamed map[string]string

	// Imported is to be set if the history comes from an archive.
	Imported bool

	// Caveat is [Origin.Caveat], once the copy has ended.
	Caveat string

	primary, formerPrimary string         // the ids of the new and the original primary thread
	logged                 session.Update // the last title and metadata that the log tells of
	open                   unfinished
}

// Begin starts a copy. The caller must always call Close.
func Begin(ctx context.Context, db *store.Store, tenant string, labels wire.Labels) (*Copy, error) {
	now := wire.Time{Time: ids.Now()}
	s := labels.Session(ids.At("sesn", now.Time), now)
	draft, err := db.Draft(ctx, tenant, s.ID)
	if err != nil {
		return nil, err
	}
	return &Copy{Draft: draft, Session: s, Renamed: map[string]string{}, open: unfinished{requests: map[string][]string{}, stops: map[string]session.Stop{}}}, nil
}

// Add takes the history's next entry. Nothing that a model is sent is changed.
func (c *Copy) Add(e session.Entry) error {
	state := c.State()
	begun := c.primary != ""
	child := gjson.GetBytes(e.Body, "session_thread_id").Str
	switch {
	case begun == (e.Type == session.Created):
		return fmt.Errorf("%w: a log begins with its only %s entry", store.ErrBadEntry, session.Created)
	case max(len(c.open.calls), len(state.Asks), len(state.Queue), len(state.Threads), len(state.Hands), len(state.Outcomes), len(c.Session.Resources)) > maxOpen:
		return fmt.Errorf("%w: more than %d calls, messages, threads, hands, outcomes or resources are open at once", store.ErrBadEntry, maxOpen)
	case begun && !isImplicitThread(e.Thread) && (state.Thread(e.Thread) == nil || e.Thread == c.primary):
		return fmt.Errorf("%w: %s belongs to a thread that is not open", store.ErrBadEntry, e.ID)
	case e.Type == session.ThreadCreated && (e.Thread != "" || child == c.formerPrimary || isImplicitThread(child) || state.Thread(child) != nil):
		return fmt.Errorf("%w: %s is not the primary thread's creation of a new one", store.ErrBadEntry, e.ID)
	case e.Type == session.ThreadTerminated && e.Thread == "", e.Type == session.StatusTerminated:
		return nil // a stream would end there
	case e.Type == session.ThreadTerminated && !isImplicitThread(e.Thread):
		e.Private = state.Termination(state.Thread(e.Thread)).Private // it holds a position
	}
	if err := checkRunEntry(state, e); err != nil {
		return err
	}
	e = c.rename(e)
	c.follow(e)
	c.open.apply(e)
	return c.Draft.Add(e)
}

// isImplicitThread reports whether a thread is one that no event creates.
func isImplicitThread(thread string) bool {
	return thread == session.OperatorThread || thread == session.ProgramThread || thread == session.GraderThread
}

// rename replaces the ids of the primary thread and the resources in an entry with the new
// session's. Child threads keep their ids, because the primary thread's model knows them.
func (c *Copy) rename(e session.Entry) session.Entry {
	switch e.Type {
	case session.Created:
		e.Private = wire.JSON(c.create(wire.As[wire.Created](e.Private)))
	case session.Queued:
		if event, ok := session.Unqueue(e); ok && event.Type == session.UserInterrupt {
			e.Private = session.Queue(c.rename(event)).Private
		}
	case session.Remounted:
		change := wire.As[wire.Remounted](e.Private)
		change.Added = c.renameResources(change.Added)
		e.Private = wire.JSON(change)
		c.Session.Resources = change.Apply(c.Session.Resources)
	case session.SetupFinished:
		for _, r := range wire.OfType(c.Session.Resources, wire.RepositoryResource) {
			e.Private = bytes.ReplaceAll(e.Private, append([]byte(`"id":`), wire.JSON(c.Renamed[r.ID])...), append([]byte(`"id":`), wire.JSON(r.ID)...))
		}
	}
	for _, field := range []string{"session_thread_id", "to_session_thread_id", "from_session_thread_id"} {
		if id := gjson.GetBytes(e.Body, field); id.Index > 0 && id.Str == c.formerPrimary {
			e.Body = slices.Concat(e.Body[:id.Index], wire.JSON(c.primary), e.Body[id.Index+len(id.Raw):])
		}
	}
	return e
}

func (c *Copy) create(created wire.Created) wire.Created {
	s := c.Session
	s.Resources = append(s.Resources, c.renameResources(created.Resources)...)
	c.primary = store.ThreadID(s.ID)
	c.formerPrimary = created.ThreadID
	s.Agent = created.Agent
	s.AsyncTools = wire.AsyncTools(created.AsyncTools)
	created.ThreadID = c.primary
	created.Resources = s.Resources
	return created
}

func (c *Copy) renameResources(resources []wire.Resource) []wire.Resource {
	rename := func(id *string, prefix string) {
		former := *id
		*id = ids.New(prefix)
		c.Renamed[*id] = former
	}
	for i := range resources {
		r := &resources[i]
		if r.Type != wire.MemoryResource {
			rename(&r.ID, "sesrsc")
			r.CreatedAt = c.Session.CreatedAt
			r.UpdatedAt = c.Session.CreatedAt
		}
		if r.Type == wire.FileResource {
			rename(&r.FileID, "file")
		}
	}
	return resources
}

func (c *Copy) follow(e session.Entry) {
	if wire.MovesOutcome(e) {
		c.Session.OutcomeEvaluations.Apply(e)
	}
	if e.Type != session.Updated {
		return
	}
	updated := wire.As[session.Update](e.Body)
	if updated.Agent != nil {
		c.Session.Agent = *updated.Agent
	}
	if updated.Title != nil {
		c.logged.Title = updated.Title
	}
	if updated.Metadata != nil {
		c.logged.Metadata = updated.Metadata
	}
}

// End closes what is open at the cut, and marks the entries so far as copied from another
// session. Only the draft's publication may follow.
func (c *Copy) End(from Origin) error {
	if c.primary == "" {
		return fmt.Errorf("%w: the log is empty", store.ErrBadEntry)
	}
	entries := c.open.closing(c.State())
	c.Caveat = from.Caveat()
	if c.Caveat != "" {
		warning := session.Warning(session.ErrorDetail{Type: "unknown_error", Message: "This fork's " + c.Caveat})
		entries = append(entries, warning, prompt.Note("this session is a fork. Whatever else you are told, its "+c.Caveat))
	}
	entries = append(entries, session.NewPrivate(session.Forked, wire.Forked{SessionID: from.SessionID, EventID: from.EventID, Imported: c.Imported}))
	if changes := c.relabel(); changes.Title != nil || changes.Metadata != nil {
		entries = append(entries, session.NewEvent(session.Updated, changes))
	}
	for _, e := range entries {
		if err := c.Draft.Add(e); err != nil {
			return err
		}
		e.Time = c.State().Updated
		if wire.MovesOutcome(e) {
			c.Session.OutcomeEvaluations.Apply(e)
		}
	}
	c.Session.Budget = c.State().Budget
	return c.Finish()
}

// relabel returns where the session's labels differ from those that its log has.
func (c *Copy) relabel() (changes session.Update) {
	if title := wire.JSON(c.Session.Title); c.logged.Title != nil && !bytes.Equal(c.logged.Title, title) {
		changes.Title = title
	}
	if c.logged.Metadata != nil && !maps.Equal(c.logged.Metadata, c.Session.Metadata) {
		changes.Metadata = c.Session.Metadata
	}
	return changes
}
