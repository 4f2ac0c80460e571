package api

import (
	"errors"
	"net/http"
	"slices"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/skills"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

var errWorkOver = &httpError{status: http.StatusUnauthorized, message: "this token's work item has stopped or gone to another worker; poll for more"}

// workerRoutes lists every route that a worker may call, each with its authorization check.
var workerRoutes = map[string]func(*request) error{
	"GET /v1/environments/{id}/work":                   ownQueue,
	"GET /v1/environments/{id}/work/poll":              ownQueue,
	"GET /v1/environments/{id}/work/stats":             ownQueue,
	"POST /v1/environments/{id}/work/{work}/ack":       ownQueue,
	"POST /v1/environments/{id}/work/{work}/heartbeat": ownWork,
	"POST /v1/environments/{id}/work/{work}/stop":      ownWork,
	"GET /v1/sessions/{id}":                            ownSession,
	"GET /v1/sessions/{id}/events":                     ownSession,
	"GET /v1/sessions/{id}/events/stream":              ownSession,
	"POST /v1/sessions/{id}/events":                    ownSession,

	"GET /v1/skills/{id}/versions":                    usesSkill,
	"GET /v1/skills/{id}/versions/{version}":          usesSkillVersion,
	"GET /v1/skills/{id}/versions/{version}/content":  usesSkillVersion,
	"GET /v1/memory_stores/{id}/memories":             ownMemory,
	"POST /v1/memory_stores/{id}/memories":            ownMemory,
	"GET /v1/memory_stores/{id}/memories/{memory}":    ownMemory,
	"POST /v1/memory_stores/{id}/memories/{memory}":   ownMemory,
	"DELETE /v1/memory_stores/{id}/memories/{memory}": ownMemory,
}

// hasEnvironmentKey reports whether a worker asks with its environment's key, and not with a token.
func (r *request) hasEnvironmentKey() bool { return r.caller().Role == wire.Worker && r.work == nil }

// sessionsAtWork returns the ids of the sessions that a worker may reach. A token reaches
// its own session. The ant worker uses no token, so an environment's key reaches the
// sessions that the environment's workers have now.
func (r *request) sessionsAtWork() ([]string, error) {
	if r.work == nil {
		return r.view().SessionsAtWork(r.caller().EnvironmentID)
	}
	if !r.work.Taken() {
		return nil, errWorkOver
	}
	return []string{r.work.Data.ID}, nil
}

// versionsInUse returns the ids of the versions of the request's skill that a worker's
// sessions use. If they use none, it reports the skill as not found.
func (r *request) versionsInUse() ([]string, error) {
	sessionIDs, err := r.sessionsAtWork()
	if err != nil {
		return nil, err
	}
	var versions []string
	for _, id := range sessionIDs {
		s, err := r.view().Session(id)
		if errors.Is(err, store.ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		for _, ref := range s.Agent.AllSkills() {
			if ref.SkillID == r.id() {
				versions = append(versions, ref.Version)
			}
		}
	}
	if len(versions) == 0 {
		return nil, refusal.Missing("skill", r.id())
	}
	return versions, nil
}

func usesSkill(r *request) error {
	_, err := r.versionsInUse()
	return err
}

func usesSkillVersion(r *request) error {
	inUse, err := r.versionsInUse()
	if err != nil {
		return err
	}
	name := r.PathValue("version")
	version, err := skills.FindVersion(r.view().SkillsOf(skills.SourceOf(r.id())), r.id(), name)
	if err == nil && !slices.Contains(inUse, version.ID) {
		return refusal.Missing("skill version", name)
	}
	return err
}

// ownMemory requires a work item's token, whose session must have the memory store mounted.
func ownMemory(r *request) error {
	if r.work == nil {
		return refusal.Forbidden("%s takes a work item's token, and not the environment's key", r.describe())
	}
	if !r.work.Taken() {
		return errWorkOver
	}
	s, err := r.view().Session(r.work.Data.ID)
	if err != nil {
		return refusal.OrMissing(err, "memory store", r.id())
	}
	i := slices.IndexFunc(s.Resources, func(resource wire.Resource) bool { return resource.StoreID == r.id() })
	if i < 0 {
		return refusal.Missing("memory store", r.id())
	}
	if s.Resources[i].Access == wire.MountReadOnly && r.Method != http.MethodGet {
		return refusal.Forbidden("the session has the memory store %s as read_only", r.id())
	}
	return nil
}

func admitWorker(r *request) error {
	if check := workerRoutes[r.Pattern]; check != nil {
		return check(r)
	}
	return refusal.Forbidden("a worker's key reaches only its environment's work and sessions, and not %s", r.describe())
}

func ownQueue(r *request) error {
	if r.work != nil {
		return refusal.Forbidden("a work item's token is for that item alone; %s takes the environment's key", r.describe())
	}
	return ownWork(r)
}

func ownWork(r *request) error {
	if own := r.caller().EnvironmentID; r.id() != own {
		return refusal.Forbidden("this key is for the environment %s alone", own)
	}
	if r.work != nil && r.work.ID != r.PathValue("work") {
		return refusal.Forbidden("this token is for the work item %s alone", r.work.ID)
	}
	return nil
}

// ownSession reports a session that is not the worker's as not found.
func ownSession(r *request) error {
	if r.work != nil && !r.work.Taken() {
		return errWorkOver
	}
	head, err := r.view().Head(r.id())
	if err == nil {
		if hand := head.State.Worker(); hand == nil || hand.EnvironmentID != r.caller().EnvironmentID || r.work != nil && r.work.Data.ID != head.ID {
			err = store.ErrNotFound
		}
	}
	return refusal.OrMissing(err, "session", r.id())
}

// stillAtWork returns [errWorkOver] if a request's token has lost its item since the request
// was admitted. A handler that shows a call to a worker checks this after reading the call,
// so that no call reaches both a lost worker and its successor.
func (r *request) stillAtWork() error {
	if r.work == nil {
		return nil
	}
	work, err := r.view().Work(r.work.EnvironmentID, r.work.ID)
	if err == nil && !work.Taken() {
		return errWorkOver
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil // the item was deleted with its session, whose last event is still to be shown
	}
	return err
}

// mayFollow ends a worker's stream at the entry by which it has lost its item or its session.
func (r *request) mayFollow(e session.Entry) error {
	switch {
	case r.caller().Role != wire.Worker:
	case e.Type == session.HandDetached:
		return ownSession(r)
	case e.Public() && e.Type != session.ThreadTerminated && e.Type != session.StatusTerminated:
		return r.stillAtWork()
	}
	return nil
}

// checkSender keeps a worker from instructing the agent, or approving its calls.
func checkSender(r *request, events []wire.Input) error {
	for _, e := range events {
		if r.caller().Role == wire.Worker && e.Type != session.UserToolResult && e.Type != session.UserCustomToolResult {
			return refusal.Forbidden("a worker's key may send only the results of tools, not a %s", e.Type)
		}
	}
	return nil
}
