package export

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/wakeful/wakeful/internal/service/agents"
	"github.com/wakeful/wakeful/internal/service/environments"
	"github.com/wakeful/wakeful/internal/service/fork"
	"github.com/wakeful/wakeful/internal/service/vaults"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// An Importer makes sessions of archives.
type Importer struct {
	Store  *store.Store
	Agents *agents.Service
	Forks  *fork.Service

	// WorkdirSize is the size of the largest workdir that is imported, in bytes.
	WorkdirSize int64
}

// A Placement holds the settings of an imported session that its archive cannot supply.
type Placement struct {
	EnvironmentID string               `json:"environment_id" is:"required,min=1,max=128"`
	VaultIDs      []string             `json:"vault_ids" is:"max=50"`
	Model         *session.ModelConfig `json:"model"`
}

// check validates the placement, and returns the warnings for a session with these MCP
// servers.
func (p Placement) check(v store.View, servers []session.MCPServer) ([]session.Entry, error) {
	env, err := environments.Usable(v, p.EnvironmentID)
	if err != nil {
		return nil, err
	}
	return vaults.Check(v, p.VaultIDs, servers, env.Networking())
}

// Unpack reads an archive into a copy. The caller must close a non-nil copy, even after an
// error.
func (im *Importer) Unpack(ctx context.Context, tenant string, body io.Reader, place Placement) (*fork.Copy, error) {
	if _, err := place.check(im.Store.View(ctx, tenant), nil); err != nil { // ahead of a long upload
		return nil, err
	}
	in, err := Open(body, im.WorkdirSize)
	if err != nil {
		return nil, err
	}
	c, err := fork.Begin(ctx, im.Store, tenant, in.Labels)
	if err != nil {
		return nil, err
	}
	c.Imported = true
	if err := in.Read(ctx, c); err != nil {
		return c, err
	}
	err = c.End(in.Origin)
	if errors.Is(err, store.ErrBadEntry) {
		err = wire.Invalid("archive", "%v", err)
	}
	return c, err
}

// Import makes a session of an unpacked archive.
func (im *Importer) Import(tx *store.Tx, c *fork.Copy, place Placement) (*wire.Session, error) {
	if name := c.State().Harness; !im.Agents.HasHarness(name) {
		return nil, wire.Invalid("archive", "its session runs on the harness %s, which this server does not have", wire.Quote(name))
	}
	harness := wire.Metadata{"wakeful.harness": c.State().Harness}
	if err := im.Agents.CheckNoRoster("agent.multiagent", harness, c.Session.Agent.Multiagent); err != nil {
		return nil, wire.Within("archive", err)
	}
	s := *c.Session // a transaction may run twice
	s.EnvironmentID = place.EnvironmentID
	s.VaultIDs = append([]string{}, place.VaultIDs...)
	warnings, err := place.check(tx.View, s.Agent.AllMCPServers())
	if err != nil {
		return nil, err
	}
	if err := im.Forks.SetModel(&s, place.Model); err != nil {
		return nil, err
	}
	im.Agents.LogMissingTools(s.ID, s.Agent.Tools)
	// The ids in an archive cannot be trusted, so they mount nothing.
	unmounted, err := fork.KeepMounts(&s, func(wire.Resource) (bool, error) { return false, nil })
	if err != nil {
		return nil, err
	}
	// At this event the harness compares the archive's last prefix with the agent, so
	// that the model, system prompt and tools in use are those that clients see.
	updated := session.NewEvent(session.Updated, session.Update{Agent: &s.Agent})
	return &s, im.Forks.Publish(tx, c, &s, append(slices.Concat(warnings, unmounted), updated))
}
