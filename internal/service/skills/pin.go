package skills

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// Resolve returns the versions that an agent's skills refer to now.
func Resolve(v store.View, refs session.Skills) (versions []wire.SkillVersion, _ error) {
	for i, ref := range refs {
		version, err := resolve(v, ref)
		if err == nil && indexByName(versions, version.Name) >= 0 {
			err = wire.Invalid("", "another of these skills has the name %q, and each needs a folder of its own", version.Name)
		}
		if err != nil {
			return nil, wire.Within(fmt.Sprintf("skills[%d]", i), err)
		}
		versions = append(versions, *version)
	}
	return versions, nil
}

func indexByName(versions []wire.SkillVersion, name string) int {
	return slices.IndexFunc(versions, func(version wire.SkillVersion) bool { return version.Name == name })
}

func resolve(v store.View, ref session.SkillRef) (*wire.SkillVersion, error) {
	_, err := store.Skills.Get(v.SkillsOf(ref.Type), ref.SkillID)
	if errors.Is(err, store.ErrNotFound) && ref.Type == wire.AnthropicSkill {
		return nil, wire.Unusable("skill_not_found", "skill_id", "the anthropic skill %s is not installed on this server, which comes with none; "+
			"its operator can install a folder or zip that holds a skill of that name with `wakeful skills install PATH`", wire.Quote(ref.SkillID))
	}
	if err != nil {
		return nil, refusal.OrMissing(err, "custom skill", ref.SkillID)
	}
	return GetVersion(v, ref.SkillID, ref.Version)
}

// Pin ties each skill of a new session's agent and roster to a version, so that the
// files stay as the prompt describes them. It returns all of those versions.
func Pin(v store.View, agent *wire.SessionAgent) (all []wire.SkillVersion, err error) {
	pin := func(a *wire.SessionAgent) error {
		versions, err := Resolve(v, a.Skills)
		a.Skills = slices.Clone(a.Skills)
		for i, version := range versions {
			a.Skills[i].Version = version.ID
			if j := indexByName(all, version.Name); j < 0 {
				all = append(all, version)
			} else if all[j].ID != version.ID {
				return wire.Invalid("skills", "two different skills or versions in this roster have the name %q, and its agents share one sandbox", version.Name)
			}
		}
		if len(all) > wire.MaxSkills {
			return wire.Invalid("skills", "a session is limited to %d, with those of its roster", wire.MaxSkills)
		}
		return err
	}
	if err := pin(agent); err != nil {
		return nil, err
	}
	agent.Multiagent, err = agent.Multiagent.Map(func(given json.RawMessage) (any, error) {
		member := wire.As[wire.SessionAgent](given)
		if member.ID == agent.ID {
			return agent.OfThread(), nil
		}
		err := pin(&member)
		return member.OfThread(), err
	})
	return all, err
}
