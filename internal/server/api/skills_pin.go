package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// resolveSkills returns the versions that an agent's skills name at present.
func resolveSkills(v store.View, refs session.Skills) (versions []wire.SkillVersion, _ error) {
	for i, ref := range refs {
		version, err := resolveSkill(v, ref)
		if err == nil && slices.ContainsFunc(versions, func(other wire.SkillVersion) bool { return other.Name == version.Name }) {
			err = wire.Invalid("", "another of these skills has the name %q, and each needs a folder of its own", version.Name)
		}
		if err != nil {
			return nil, wire.Within(fmt.Sprintf("skills[%d]", i), err)
		}
		versions = append(versions, *version)
	}
	return versions, nil
}

func resolveSkill(v store.View, ref session.SkillRef) (*wire.SkillVersion, error) {
	if _, err := store.Skills.Get(v.SkillsOf(ref.Type), ref.SkillID); errors.Is(err, store.ErrNotFound) && ref.Type == wire.AnthropicSkill {
		return nil, wire.Unusable("skill_not_found", "skill_id", "the anthropic skill %s is not installed on this server, which comes with none; "+
			"its operator can install a folder or zip that holds a skill of that name with `wakeful skills install PATH`", wire.Quote(ref.SkillID))
	} else if err != nil {
		return nil, orMissing(err, "custom skill", ref.SkillID)
	}
	return skillAt(v, ref.SkillID, ref.Version)
}

// pinSkills ties each skill of a new session's agent and roster to a version, so
// that the files stay as the prompt describes them. It returns them all.
func pinSkills(v store.View, agent *wire.SessionAgent) (all []wire.SkillVersion, err error) {
	pin := func(a *wire.SessionAgent) error {
		versions, err := resolveSkills(v, a.Skills)
		a.Skills = slices.Clone(a.Skills)
		for i, version := range versions {
			a.Skills[i].Version = version.ID
			if j := slices.IndexFunc(all, func(other wire.SkillVersion) bool { return other.Name == version.Name }); j < 0 {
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
