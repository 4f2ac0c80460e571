package api

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// pinRoster ties each member of an agent's roster to a version, and makes sure
// that a model can tell them apart. Those of the earlier roster may have been
// archived since, which must not keep the rest of the agent from being changed.
func pinRoster(v store.View, agent *wire.Agent, earlier *session.Multiagent) (err error) {
	names, known := map[string]bool{wire.AdvisorName: true}, earlier.Team().Roster
	agent.Multiagent, err = agent.Multiagent.Map(func(given json.RawMessage) (_ any, err error) {
		ref, member := wire.As[wire.RosterEntry](given), agent
		if ref.ID != agent.ID {
			member, err = agentAt(v, ref.ID, ref.Version)
		}
		switch kept := slices.ContainsFunc(known, func(a wire.SessionAgent) bool { return a.ID == ref.ID && a.Version == ref.Version }); {
		case err != nil:
			return nil, refusalAsField(err)
		case member == agent && ref.Version != 0 && ref.Version != agent.Version:
			return nil, wire.Invalid("version", `an agent can call only on its own version; use {"type":"self"}`)
		case member.ArchivedAt != nil && !kept:
			return nil, wire.Invalid("", "%s is archived", ref.ID)
		case member != agent && member.Multiagent != nil:
			return nil, wire.Invalid("", "%s has a multiagent of its own, and threads go only one level deep", ref.ID)
		case names[strings.ToLower(member.Name)]:
			return nil, wire.Invalid("", "the name %s is taken in this roster, and a model picks an agent by its name", wire.Quote(member.Name))
		}
		names[strings.ToLower(member.Name)] = true
		ref.Version = member.Version
		return ref, nil
	})
	return err
}

// refusalAsField makes a missing object the fault of the field that names it.
func refusalAsField(err error) error {
	if r, ok := errors.AsType[*refusal](err); ok {
		return wire.Invalid("", "%s", r.message)
	}
	return err
}

// nextVersion moves an agent on, along with its place in its own roster.
func nextVersion(agent *wire.Agent) {
	agent.Version++
	agent.UpdatedAt = now()
	agent.Multiagent, _ = agent.Multiagent.Map(func(given json.RawMessage) (any, error) { // which cannot fail
		ref := wire.As[wire.RosterEntry](given)
		if ref.ID == agent.ID {
			ref.Version = agent.Version
		}
		return ref, nil
	})
}

// copyRoster gives a new session's agent its members whole, and returns their metadata.
func copyRoster(v store.View, agent *wire.SessionAgent) (metadata map[string]wire.Metadata, err error) {
	metadata = map[string]wire.Metadata{}
	agent.Multiagent, err = agent.Multiagent.Map(func(given json.RawMessage) (any, error) {
		ref := wire.As[wire.RosterEntry](given)
		if ref.ID == agent.ID {
			return agent.OfThread(), nil
		}
		member, err := agentAt(v, ref.ID, ref.Version)
		if err != nil {
			return nil, err
		}
		if member.ArchivedAt != nil {
			return nil, wire.Unusable("agent_archived", "", "%s is archived; take it out of the roster", ref.ID)
		}
		metadata[ref.ID] = member.Metadata
		return member.OfThread(), nil
	})
	return metadata, wire.Within("agent", err)
}
