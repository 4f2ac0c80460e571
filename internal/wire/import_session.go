package wire

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/wakeful/wakeful/session"
)

// checkAgent checks a stored agent, and the agents in its roster, by the rules for creating
// an agent.
func checkAgent(a *session.Agent) error {
	var members []SessionAgent
	team, err := a.Multiagent.Map(func(given json.RawMessage) (any, error) {
		member := As[SessionAgent](given)
		member.Type = "agent"
		member.Multiagent = nil
		err := checkAgent(&member)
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
	if err = cmp.Or(err, checkID("id", in.ID)); err != nil {
		return err
	}
	agent, err := in.Agent(in.ID, Time{})
	*a = agent.SessionAgent
	a.Version = in.Version
	if err != nil {
		return err
	}
	// By position, since two rosters may hold two versions of one agent.
	a.Multiagent, err = a.Multiagent.Map(func(json.RawMessage) (any, error) {
		member := members[0]
		members = members[1:]
		return member.OfThread(), nil
	})
	return err
}

// checkSpawned checks a thread's agent by the rules for its kind.
func checkSpawned(s *Spawned) error {
	a := &s.Agent
	kind := s.Agent.Type
	a.Multiagent = nil
	if kind == session.InlineAgent || kind == session.AdvisorAgent {
		a.ID = kind
		a.Version = 1
		defer func() {
			a.Type = kind
			a.ID = ""
			a.Version = 0
		}()
	}
	return Within("agent", checkAgent(a))
}

// checkCreated checks the first entry of a log by the rules for creating a session.
func checkCreated(c *Created) error {
	err := cmp.Or(checkResources(c.Resources), c.CheckAsyncTools())
	if err != nil {
		return err
	}
	for _, metadata := range append(slices.Collect(maps.Values(c.RosterMetadata)), c.AgentMetadata) {
		_, tooLarge := metadata.patched(nil)
		_, unknown := metadata.Options()
		err = cmp.Or(err, tooLarge, unknown)
	}
	return Within("agent", cmp.Or(err, checkAgent(&c.Agent)))
}

func checkRemounted(c *Remounted) error {
	if len(OfType(c.Added, FileResource)) < len(c.Added) {
		return Invalid("added", "holds only files")
	}
	return checkResources(c.Added)
}

// checkResources replaces each stored resource with what a request for it would give.
func checkResources(resources []Resource) error {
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
