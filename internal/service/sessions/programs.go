package sessions

import (
	"maps"
	"slices"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/outside"
)

// mainRecipe returns the sandbox for a session's main hand. If the session's harness is an
// agent program, that sandbox is where it runs, and so gets its packages.
func (hs *Hands) mainRecipe(tx *store.Tx, harness string, env *wire.Environment) (store.Sandbox, error) {
	packages, isProgram := hs.Programs[harness]
	if isProgram && env.SelfHosted() {
		return store.Sandbox{}, wire.Invalid("environment_id", "the harness %s is an agent program, which runs in the session's sandbox, "+
			"and %s is self_hosted and has none on this server; choose a cloud environment", wire.Quote(harness), env.ID)
	}
	return hs.Environments.RecipeWith(tx, env, packages)
}

// checkRoster refuses a roster that an agent program or a remote harness would lead, or be a member of.
func (sv *Service) checkRoster(agent *wire.SessionAgent, created wire.Created) error {
	if err := sv.Agents.CheckNoRoster("agent.multiagent", created.AgentMetadata, agent.Multiagent); err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(created.RosterMetadata)) {
		options, _ := created.RosterMetadata[id].Options() // checked when the member was saved
		_, isProgram := sv.Hands.Programs[options.Harness]
		_, isRemote := outside.RemoteName(options.Harness)
		if isProgram || isRemote {
			return wire.Invalid("agent.multiagent", "%s runs on the harness %s, which cannot be a thread of another agent; take it out of the roster",
				id, wire.Quote(options.Harness))
		}
	}
	return nil
}
