// Package sessions holds the rules for sessions: how one is created, changed, archived
// and deleted, which resources are mounted in it, and which hands it has.
//
// A session is a document and a log. Whatever changes the document appends to the log in
// the same transaction, since the harness sees only the log.
package sessions

import (
	"cmp"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/service/agents"
	"github.com/wakeful/wakeful/internal/service/environments"
	"github.com/wakeful/wakeful/internal/service/input"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/resource"
	"github.com/wakeful/wakeful/internal/service/skills"
	"github.com/wakeful/wakeful/internal/service/threads"
	"github.com/wakeful/wakeful/internal/service/vaults"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/session"
)

// A Service creates and changes sessions.
type Service struct {
	Agents       *agents.Service
	Environments *environments.Service
	Hands        *Hands
	Resources    *Resources
	Input        *input.Sender
}

// Create starts a session, for a client or for a deployment. The events must have been
// through an [input.Fetcher].
func (sv *Service) Create(tx *store.Tx, in *wire.CreateSession, events []wire.Input) (*wire.Session, error) {
	agent, env, err := agentAndEnvironment(tx.View, in)
	if err != nil {
		return nil, err
	}
	at := resource.Now()
	s, err := in.Session(ids.At("sesn", at.Time), agent.SessionAgent, at)
	if err != nil {
		return nil, err
	}
	created, err := sv.resolveAgent(tx.View, s, agent.Metadata)
	if err != nil {
		return nil, err
	}
	if in.Agent.Tools.Set {
		sv.Agents.LogMissingTools(s.ID, s.Agent.Tools)
	}
	warnings, err := vaults.Check(tx.View, s.VaultIDs, s.Agent.AllMCPServers(), env.Networking())
	if err != nil {
		return nil, err
	}
	created.Skills, err = skills.Pin(tx.View, &s.Agent)
	if err != nil {
		return nil, wire.Within("agent", err)
	}
	for i := range in.Resources {
		if _, err := sv.Resources.attach(tx, s, &in.Resources[i], at); err != nil {
			return nil, wire.Within(fmt.Sprintf("resources[%d]", i), err)
		}
	}
	created.Surroundings = sv.Environments.Surroundings(env, at)
	head, err := tx.CreateSession(s, created)
	if err != nil {
		return nil, err
	}
	return s, sv.beginLog(tx, head, s, warnings, events)
}

func agentAndEnvironment(v store.View, in *wire.CreateSession) (*wire.Agent, *wire.Environment, error) {
	agent, err := agents.AtVersion(v, in.Agent.ID, in.Agent.Version)
	if err != nil {
		return nil, nil, err
	}
	env, err := environments.Kind.Get(v, in.EnvironmentID)
	switch {
	case err != nil:
		return nil, nil, err
	case agent.ArchivedAt != nil:
		return nil, nil, wire.Unusable("agent_archived", "agent", "%s is archived and cannot start new sessions", agent.ID)
	case env.ArchivedAt != nil:
		return nil, nil, wire.Unusable("environment_archived", "environment_id", "%s is archived and cannot hold new sessions", env.ID)
	}
	return agent, env, nil
}

// resolveAgent completes a new session's copy of its agent, and returns what its log is to know of it.
func (sv *Service) resolveAgent(v store.View, s *wire.Session, metadata wire.Metadata) (created wire.Created, err error) {
	if err := sv.Agents.ResolveModel("agent.model", &s.Agent.Model, nil); err != nil {
		return created, err
	}
	created.AgentMetadata, err = metadata.WithSessionOptions(s.Metadata)
	if err != nil {
		return created, err
	}
	created.AsyncTools = s.AsyncTools == wire.AsyncTools(true)
	if err := cmp.Or(created.CheckAsyncTools(), sv.Agents.CheckAsyncTools(s)); err != nil {
		return created, err
	}
	created.RosterMetadata, err = agents.ExpandRoster(v, &s.Agent)
	if err != nil {
		return created, err
	}
	err = sv.checkRoster(&s.Agent, created)
	if err != nil || s.Budget == nil {
		return created, err
	}
	return created, sv.Agents.CheckPriced(&s.Agent)
}

// beginLog appends what follows a session's first entry: its main hand, its warnings and its initial events.
func (sv *Service) beginLog(tx *store.Tx, head *store.Head, s *wire.Session, warnings []session.Entry, events []wire.Input) error {
	if err := sv.Hands.attachMain(tx, head, s); err != nil {
		return err
	}
	if len(warnings) > 0 {
		if _, err := tx.Append(head, warnings...); err != nil {
			return err
		}
	}
	sent, err := sv.Input.Send(tx, head, "initial_events", events)
	for _, event := range sent {
		if wire.MovesOutcome(event) {
			s.OutcomeEvaluations.Apply(event)
		}
	}
	head.Describe(s)
	return err
}

// Get returns a session, archived or not.
func Get(v store.View, id string) (*wire.Session, error) {
	s, err := v.Session(id)
	return s, refusal.OrMissing(err, "session", id)
}

// Head returns the head of a session's log.
func Head(v store.View, id string) (*store.Head, error) {
	head, err := v.Head(id)
	return head, refusal.OrMissing(err, "session", id)
}

// open returns a session that is about to be changed, and its log's head.
func open(tx *store.Tx, id string) (*wire.Session, *store.Head, error) {
	head, err := tx.Head(id)
	if err != nil {
		return nil, nil, refusal.OrMissing(err, "session", id)
	}
	s, err := tx.Session(id)
	return s, head, err
}

func whileRunning(action string, head *store.Head) error {
	const message = "cannot %s session %s while it is running; send user.interrupt or wait until it is idle"
	if len(head.State.Runs) > 0 {
		return refusal.WithCode("workflow_run_open", message, action, head.ID)
	}
	return refusal.Invalid(message, action, head.ID)
}

// Update changes a session's title, metadata, budget or agent.
func (sv *Service) Update(tx *store.Tx, id string, in *wire.UpdateSession) (*wire.Session, error) {
	s, head, err := open(tx, id)
	switch {
	case err != nil:
		return nil, err
	case s.ArchivedAt != nil:
		return nil, refusal.Invalid("session %s is archived and cannot be changed", id)
	case in.Agent != nil && len(head.State.Runs) > 0:
		return nil, threads.WhileRunOpen("update the agent of session "+id, &head.State.Runs[0])
	case in.Agent != nil && head.Busy():
		return nil, whileRunning("update the agent of", head)
	}
	if in.Budget.Value != nil {
		if err := sv.checkNewBudget(s, head, in.Budget.Value); err != nil {
			return nil, err
		}
	}
	changes, err := in.Apply(s)
	if err != nil || changes == nil {
		return s, err
	}
	if changes.Agent != nil {
		sv.Agents.LogMissingTools(s.ID, s.Agent.Tools)
	}
	write := tx.Append
	if changes.Budget != nil {
		stopped, err := stoppedAtCap(tx.View, head)
		if err != nil {
			return nil, err
		}
		if stopped {
			write = tx.AppendInput // which wakes the session
		}
	}
	if _, err := write(head, session.NewEvent(session.Updated, changes)); err != nil {
		return nil, err
	}
	return s, save(tx, s, head)
}

// Archive ends a session and its workflow runs for good, and keeps its log. Call [SaveBeforeArchive] first.
func Archive(tx *store.Tx, id string) (*wire.Session, error) {
	s, head, err := open(tx, id)
	switch {
	case err != nil || s.ArchivedAt != nil:
		return s, err
	case head.Busy() || head.Operating():
		return nil, whileRunning("archive", head)
	}
	if err := tx.Doom(head, store.Stop); err != nil {
		return nil, err
	}
	if err := tx.DropSecrets(id); err != nil {
		return nil, err
	}
	s.Archive(resource.Now())
	thread := session.Thread{ThreadID: store.ThreadID(id), AgentName: s.Agent.Name}
	closing := head.State.EndRuns(session.RunResult{Type: session.RunStopped})
	closing = append(closing, session.NewEvent(session.ThreadTerminated, thread), session.NewEvent(session.StatusTerminated, nil))
	if _, err := tx.Append(head, closing...); err != nil {
		return nil, err
	}
	return s, save(tx, s, head)
}

// save stores a changed session, once its log tells of the change.
func save(tx *store.Tx, s *wire.Session, head *store.Head) error {
	head.Describe(s)
	return tx.PutSession(s)
}

// Delete deletes a session that is not running. Call [SaveBeforeDelete] first.
func Delete(tx *store.Tx, id string) error {
	head, err := Head(tx.View, id)
	if err != nil {
		return err
	}
	if head.Busy() {
		return whileRunning("delete", head)
	}
	return tx.DeleteSession(head)
}

// checkNewBudget judges a budget that is to replace a session's own.
func (sv *Service) checkNewBudget(s *wire.Session, head *store.Head, budget *session.Budget) error {
	switch state := &head.State; {
	case s.Budget == nil:
		return refusal.WithCode("budget_create_only", "budget: session %s has none, and one can be set only when a session is created", s.ID)
	case state.Unpriced:
		return refusal.WithCode("model_not_budgetable", "budget: session %s has used tokens that had no price; set the budget to null to go on", s.ID)
	case budget.MaxListCost.Nano() <= state.Cost:
		return refusal.WithCode("budget_not_raised", "budget.max_list_cost: must be above the session's list cost, which is about %s cents",
			session.MoneyOf(state.Cost).Amount)
	}
	return sv.Agents.CheckPriced(&s.Agent)
}

// stoppedAtCap reports whether a session's turn waits for a higher budget. One
// whose last reply both ended the turn and reached the cap does not.
func stoppedAtCap(v store.View, head *store.Head) (bool, error) {
	if head.Busy() || !head.State.Capped() {
		return false, nil
	}
	if len(head.State.Runs) > 0 { // the budget may have paused them
		return true, nil
	}
	last, err := v.Entries(head.ID, session.Query{Types: []string{session.StatusIdle}, Last: 1})
	if len(last) == 0 {
		return false, err
	}
	// One thread's question hides that another has stopped, and a script's that its own model has.
	reason := gjson.GetBytes(last[0].Body, "stop_reason.type").Str
	return reason == session.BudgetReached || reason == session.RequiresAction && (len(head.State.Threads) > 1 || head.State.AsyncTools), nil
}
