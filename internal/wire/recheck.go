package wire

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// recheck holds a value that did not come through [Decode] to the same rules.
func recheck[T any](v *T) error {
	checked := new(T)
	if err := Decode(JSON(v), checked); err != nil {
		return err
	}
	*v = *checked
	return nil
}

// recheck holds an agent, and those in its roster, to the rules for creating one.
func (a *SessionAgent) recheck() error {
	var members []SessionAgent
	team, err := a.Multiagent.Map(func(given json.RawMessage) (any, error) {
		member := As[SessionAgent](given)
		member.Type = "agent"
		member.Multiagent = nil
		err := member.recheck()
		members = append(members, member)
		return RosterEntry{Type: "agent", ID: member.ID}, err
	})
	if err != nil {
		return err
	}
	var in struct {
		ID      string `json:"id" is:"required,min=1,max=128"`
		Version int    `json:"version" is:"required,min=1"`
		CreateAgent
	}
	err = Decode(JSON(map[string]any{
		"id": a.ID, "version": a.Version, "name": a.Name, "description": a.Description,
		"model": a.Model, "system": a.System, "tools": a.Tools, "mcp_servers": a.MCPServers, "skills": a.Skills, "multiagent": team,
	}), &in)
	if err == nil && !ValidToolName(in.ID) { // ids are spelled like names
		err = Invalid("id", "%s is not an id", Quote(in.ID))
	}
	if err != nil {
		return err
	}
	agent, err := in.Agent(in.ID, Time{})
	*a = agent.SessionAgent
	a.Version = in.Version
	if err != nil {
		return err
	}
	a.Multiagent, err = a.Multiagent.Map(func(ref json.RawMessage) (any, error) {
		i := slices.IndexFunc(members, func(m SessionAgent) bool { return m.ID == As[RosterEntry](ref).ID })
		return members[i].OfThread(), nil
	})
	return err
}

// recheck holds a thread's agent to the rules for its kind.
func (s *Spawned) recheck() error {
	a, kind := &s.Agent, s.Agent.Type
	a.Multiagent = nil
	if kind == InlineAgent || kind == AdvisorAgent {
		a.ID = kind
		a.Version = 1
		defer func() {
			a.Type = kind
			a.ID = ""
			a.Version = 0
		}()
	}
	return Within("agent", a.recheck())
}

// recheck holds the start of a log to the rules for creating a session.
func (c *Created) recheck() error {
	in := struct {
		Skills []SkillVersion `json:"skills" is:"max=500"`
		Budget *Budget        `json:"budget"`
	}{c.Skills, c.Budget}
	err := cmp.Or(recheck(&in), recheckResources(c.Resources))
	if err != nil {
		return err
	}
	for _, metadata := range append(slices.Collect(maps.Values(c.RosterMetadata)), c.AgentMetadata) {
		_, tooLarge := metadata.patched(nil)
		_, unknown := metadata.Options()
		err = cmp.Or(err, tooLarge, unknown)
	}
	return Within("agent", cmp.Or(err, c.Agent.recheck()))
}

func (c *Remounted) recheck() error {
	if len(OfType(c.Added, FileResource)) < len(c.Added) {
		return Invalid("added", "holds only files")
	}
	return recheckResources(c.Added)
}

func recheckResources(resources []Resource) error {
	for i, r := range resources {
		given := map[string]map[string]any{
			RepositoryResource: {"type": r.Type, "mount_path": r.MountPath, "url": r.URL, "checkout": r.Checkout},
			FileResource:       {"type": r.Type, "mount_path": r.MountPath, "file_id": r.FileID},
			MemoryResource:     {"type": r.Type, "memory_store_id": r.StoreID, "access": r.Access, "instructions": r.Instructions},
		}[r.Type]
		var in NewResource
		err := Decode(JSON(given), &in)
		resources[i] = in.Resource(r.ID, Time{})
		if r.Type == MemoryResource {
			resources[i] = in.Memory(&MemoryStore{ID: r.StoreID, Name: r.Name, Description: r.Description}, resources[:i])
		}
		if err = cmp.Or(err, resources[i].CheckBeside(resources[:i])); err != nil {
			return Within(fmt.Sprintf("resources[%d]", i), err)
		}
	}
	return nil
}
