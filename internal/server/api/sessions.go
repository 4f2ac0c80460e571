package api

import (
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/session"
)

func (a *api) createSession(tx *store.Tx, _ *request, in *wire.CreateSession) (*wire.Session, error) {
	return a.startSession(tx, in, in.Events())
}

// startSession is how a client's sessions begin, and a deployment's. The events have been prepared.
func (a *api) startSession(tx *store.Tx, in *wire.CreateSession, events []wire.Input) (*wire.Session, error) {
	agent, err := agentAt(tx.View, in.Agent.ID, in.Agent.Version)
	if err != nil {
		return nil, err
	}
	env, err := get(tx.View, store.Environments, in.EnvironmentID)
	switch {
	case err != nil:
		return nil, err
	case agent.ArchivedAt != nil:
		return nil, wire.Unusable("agent_archived", "agent", "%s is archived and cannot start new sessions", agent.ID)
	case env.ArchivedAt != nil:
		return nil, wire.Unusable("environment_archived", "environment_id", "%s is archived and cannot hold new sessions", env.ID)
	}

	at := now()
	s, err := in.Session(ids.At("sesn", at.Time), agent.SessionAgent, at)
	if err != nil {
		return nil, err
	}
	if err := a.settleModel("agent.model", &s.Agent.Model, nil); err != nil {
		return nil, err
	}
	metadata, err := agent.Metadata.WithSessionOptions(s.Metadata)
	if err != nil {
		return nil, err
	}
	rosterMetadata, err := copyRoster(tx.View, &s.Agent)
	if err != nil {
		return nil, err
	}
	if s.Budget != nil {
		if err := a.checkBudgetable(&s.Agent); err != nil {
			return nil, err
		}
	}
	if in.Agent.Tools.Set {
		a.noteMissingTools(s.ID, s.Agent.Tools)
	}
	warnings, err := checkVaults(tx.View, s.VaultIDs, s.Agent.AllMCPServers(), env.Networking())
	if err != nil {
		return nil, err
	}
	skills, err := pinSkills(tx.View, &s.Agent)
	if err != nil {
		return nil, wire.Within("agent", err)
	}
	for i := range in.Resources {
		if _, err := a.attachResource(tx, s, &in.Resources[i], at); err != nil {
			return nil, wire.Within(fmt.Sprintf("resources[%d]", i), err)
		}
	}
	head, err := tx.CreateSession(s, wire.Created{AgentMetadata: metadata, RosterMetadata: rosterMetadata, Skills: skills, Surroundings: a.surroundings(env, at)})
	if err == nil {
		err = a.attachMain(tx, head, s)
	}
	if err == nil && len(warnings) > 0 {
		_, err = tx.Append(head, warnings...)
	}
	if err != nil {
		return nil, err
	}
	sent, err := a.sendAll(tx, head, "initial_events", events)
	for _, event := range sent {
		if wire.MovesOutcome(event) {
			s.OutcomeEvaluations.Apply(event)
		}
	}
	head.Describe(s)
	return s, err
}

// checkVaults makes sure that a new session may use its vaults. It returns an
// event for each credential with a host that the environment rules out.
func checkVaults(v store.View, vaultIDs []string, servers []session.MCPServer, networking wire.Networking) (warnings []session.Entry, err error) {
	for _, id := range slices.Sorted(slices.Values(vaultIDs)) { // each is locked, so the order is fixed
		if vault, err := get(v, store.Vaults, id); err != nil {
			return nil, err
		} else if vault.ArchivedAt != nil {
			return nil, wire.Unusable("vault_archived", "vault_ids", "%s is archived and cannot be given to new sessions", id)
		}
	}
	// Which hosts package managers use is known only once they have been asked.
	if !networking.Limited() || *networking.AllowPackageManagers || len(vaultIDs) == 0 {
		return nil, nil
	}
	policy := egress.Policy{Limited: true, Hosts: networking.AllowedHosts}
	for _, server := range servers {
		if u, err := url.Parse(server.URL); err == nil && *networking.AllowMCPServers {
			policy.Hosts = append(policy.Hosts, u.Host)
		}
	}
	active, err := v.ActiveCredentials(vaultIDs...)
	for _, c := range active {
		if c.Auth.Networking == nil {
			continue
		}
		if unreachable := slices.DeleteFunc(c.Auth.Networking.AllowedHosts, policy.Overlaps); len(unreachable) > 0 {
			warnings = append(warnings, session.Warning(session.ErrorDetail{
				Type: "credential_host_unreachable_error", VaultID: c.VaultID, CredentialID: c.ID,
				Message: fmt.Sprintf("%s is meant for %s, which the environment's allowed_hosts leaves out.", c.Auth.SecretName, strings.Join(unreachable, ", ")),
			}))
		}
	}
	return warnings, err
}

// openSession returns a session that is about to be changed, and its log's head.
func openSession(tx *store.Tx, id string) (*wire.Session, *store.Head, error) {
	head, err := tx.Head(id)
	if err != nil {
		return nil, nil, orMissing(err, "session", id)
	}
	s, err := tx.Session(id)
	return s, head, err
}

func whileRunning(action, id string) error {
	return invalid("cannot %s session %s while it is running; send user.interrupt or wait until it is idle", action, id)
}

func (a *api) updateSession(tx *store.Tx, id string, in *wire.UpdateSession) (*wire.Session, error) {
	s, head, err := openSession(tx, id)
	switch {
	case err != nil:
		return nil, err
	case s.ArchivedAt != nil:
		return nil, invalid("session %s is archived and cannot be changed", id)
	case in.Agent != nil && head.Busy():
		return nil, whileRunning("update the agent of", id)
	}
	if in.Budget.Value != nil {
		if err := a.checkNewBudget(s, head, in.Budget.Value); err != nil {
			return nil, err
		}
	}
	changes, err := in.Apply(s)
	if err != nil || changes == nil {
		return s, err
	}
	if changes.Agent != nil {
		a.noteMissingTools(s.ID, s.Agent.Tools)
	}
	write := tx.Append
	if changes.Budget != nil {
		if stopped, err := stoppedAtCap(tx.View, head); err != nil {
			return nil, err
		} else if stopped {
			write = tx.AppendInput
		}
	}
	if _, err := write(head, session.NewEvent(session.Updated, changes)); err != nil {
		return nil, err
	}
	return s, saveSession(tx, s, head)
}

func archiveSession(tx *store.Tx, id string, _ *noBody) (*wire.Session, error) {
	s, head, err := openSession(tx, id)
	switch {
	case err != nil || s.ArchivedAt != nil:
		return s, err
	case head.Busy() || head.Operating():
		return nil, whileRunning("archive", id)
	}
	if err := tx.Doom(head, store.Stop); err != nil {
		return nil, err
	}
	if err := tx.DropSecrets(id); err != nil {
		return nil, err
	}
	s.Archive(now())
	thread := session.Thread{ThreadID: store.ThreadID(id), AgentName: s.Agent.Name}
	if _, err := tx.Append(head, session.NewEvent(session.ThreadTerminated, thread), session.NewEvent(session.StatusTerminated, nil)); err != nil {
		return nil, err
	}
	return s, saveSession(tx, s, head)
}

// saveSession stores a changed session, once its log tells of the change.
func saveSession(tx *store.Tx, s *wire.Session, head *store.Head) error {
	head.Describe(s)
	return tx.PutSession(s)
}

func deleteSession(tx *store.Tx, id string, _ *noBody) (map[string]string, error) {
	head, err := tx.Head(id)
	if err != nil {
		return nil, orMissing(err, "session", id)
	}
	if head.Busy() {
		return nil, whileRunning("delete", id)
	}
	return map[string]string{"type": "session_deleted", "id": id}, tx.DeleteSession(head)
}

func getSession(r *request, q *query) (*wire.Session, error) {
	if err := q.done(); err != nil {
		return nil, err
	}
	s, err := r.view().Session(r.id())
	if err == nil && r.hasEnvironmentKey() {
		err = numberSkills(r.view(), &s.Agent)
	}
	return s, orMissing(err, "session", r.id())
}

type sessionPage struct {
	wire.Page[*wire.Session]
	PrevPage *string `json:"prev_page"`
}

func listSessions(r *request, q *query) (page sessionPage, err error) {
	p := pager{q.page("session", q.oneOf("order", "asc", "desc") != "asc"), q.number("limit", 20, 1000)}
	within := store.Range{IncludeArchived: q.includeArchived()}
	within.Since, within.Until = q.created()
	filter := store.SessionFilter{
		AgentID:       q.text("agent_id"),
		DeploymentID:  q.text("deployment_id"),
		MemoryStoreID: q.text("memory_store_id"),
		AgentVersion:  q.number("agent_version", 0, math.MaxInt32),
		Statuses:      q.list("statuses", "rescheduling", "running", "idle", "terminated"),
	}
	if filter.AgentID == "" {
		filter.AgentVersion = 0 // as the API defines it
	}
	if err := q.done(); err != nil {
		return page, err
	}
	found, more, err := r.view().Sessions(p.rangeFrom(within), filter)
	page.Page, page.PrevPage = paginate(p, found, more, func(s *wire.Session) string { return s.ID })
	return page, err
}
