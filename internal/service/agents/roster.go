package agents

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/resource"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/outside"
	"github.com/wakeful/wakeful/session"
)

// pinRoster ties each member of an agent's rosters to a version, and checks that the names in
// each roster differ. A member of a previous roster may stay although it has been archived
// since, so that the rest of the agent can still be changed.
func pinRoster(v store.View, agent *wire.Agent, previous *session.Multiagent) (err error) {
	type rosterName struct{ roster, name string }
	takenNames := map[rosterName]bool{}
	previousMembers := previous.Members()
	agent.Multiagent, err = agent.Multiagent.MapByRoster(func(roster string, given json.RawMessage) (_ any, err error) {
		ref := wire.As[wire.RosterEntry](given)
		member := agent
		if ref.ID != agent.ID {
			member, err = AtVersion(v, ref.ID, ref.Version)
		}
		wasMember := slices.ContainsFunc(previousMembers, func(a wire.SessionAgent) bool { return a.ID == ref.ID && a.Version == ref.Version })
		switch {
		case err != nil:
			return nil, refusal.AsField(err)
		case member == agent && ref.Version != 0 && ref.Version != agent.Version:
			return nil, wire.Invalid("version", `an agent can call only on its own version; use {"type":"self"}`)
		case member.ArchivedAt != nil && !wasMember:
			return nil, wire.Invalid("", "%s is archived", ref.ID)
		case member != agent && member.Multiagent != nil:
			return nil, wire.Invalid("", "%s has a multiagent of its own, and threads go only one level deep", ref.ID)
		}
		key := rosterName{roster, strings.ToLower(member.Name)}
		if takenNames[key] || key.name == wire.AdvisorName {
			return nil, wire.Invalid("", "the name %s is taken in this roster, and a model picks an agent by its name", wire.Quote(member.Name))
		}
		takenNames[key] = true
		ref.Version = member.Version
		return ref, nil
	})
	return err
}

// CheckNoRoster refuses a roster for an agent whose harness is an agent program or a remote
// one; path is the roster's field in the request.
func (s *Service) CheckNoRoster(path string, metadata wire.Metadata, roster *session.Multiagent) error {
	options, _ := metadata.Options() // the caller has checked them
	if _, remote := outside.RemoteName(options.Harness); remote && roster != nil {
		return wire.Invalid(path, "the harness %s runs a loop of its own, which cannot start threads; leave this out", wire.Quote(options.Harness))
	}
	if roster == nil || !slices.Contains(s.Programs, options.Harness) {
		return nil
	}
	return wire.Invalid(path, "the harness %s is an agent program, which cannot lead a roster; leave this out", wire.Quote(options.Harness))
}

// nextVersion raises an agent's version, also where its own roster names it.
func nextVersion(agent *wire.Agent) {
	agent.Version++
	agent.UpdatedAt = resource.Now()
	agent.Multiagent, _ = agent.Multiagent.Map(func(given json.RawMessage) (any, error) { // this function never fails
		ref := wire.As[wire.RosterEntry](given)
		if ref.ID == agent.ID {
			ref.Version = agent.Version
		}
		return ref, nil
	})
}

// ExpandRoster replaces the references in a new session's rosters with full copies of the
// members. It returns their metadata, for [wire.MemberMetadata].
func ExpandRoster(v store.View, agent *wire.SessionAgent) (metadata map[string]wire.Metadata, err error) {
	metadata = map[string]wire.Metadata{}
	agent.Multiagent, err = agent.Multiagent.Map(func(given json.RawMessage) (any, error) {
		ref := wire.As[wire.RosterEntry](given)
		if ref.ID == agent.ID {
			return agent.OfThread(), nil
		}
		member, err := AtVersion(v, ref.ID, ref.Version)
		if err != nil {
			return nil, err
		}
		if member.ArchivedAt != nil {
			return nil, wire.Unusable("agent_archived", "", "%s is archived; take it out of the roster", ref.ID)
		}
		wire.AddMemberMetadata(metadata, member)
		return member.OfThread(), nil
	})
	return metadata, wire.Within("agent", err)
}
