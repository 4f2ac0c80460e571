package api

import (
	"cmp"
	"errors"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/session"
)

func (a *api) createAgent(tx *store.Tx, _ string, in *wire.CreateAgent) (*wire.Agent, error) {
	at := now()
	agent, err := in.Agent(ids.At("agent", at.Time), at)
	if err != nil {
		return nil, err
	}
	if err := a.settleModel("model", &agent.Model, nil); err != nil {
		return nil, err
	}
	if err := pinRoster(tx.View, agent, nil); err != nil {
		return nil, err
	}
	if _, err := resolveSkills(tx.View, agent.Skills); err != nil {
		return nil, err
	}
	return agent, a.saveVersion(tx, agent, "created")
}

func (a *api) updateAgent(tx *store.Tx, id string, in *wire.UpdateAgent) (*wire.Agent, error) {
	agent, err := get(tx.View, store.Agents, id)
	switch {
	case err != nil:
		return nil, err
	case agent.ArchivedAt != nil:
		return nil, invalid("agent %s is archived and cannot be changed", id)
	case in.Version != 0 && in.Version != agent.Version:
		return nil, refuse(http.StatusConflict, "version: the agent is at version %d, not %d; fetch it and try again", agent.Version, in.Version)
	}
	old := *agent
	if err := in.Apply(agent); err != nil {
		return nil, err
	}
	if err := a.settleModel("model", &agent.Model, old.Model.Effort); err != nil {
		return nil, err
	}
	if err := pinRoster(tx.View, agent, old.Multiagent); err != nil {
		return nil, err
	}
	if _, err := resolveSkills(tx.View, in.Skills.Value); err != nil {
		return nil, err
	}
	if wire.Same(&old, agent) {
		return agent, nil
	}
	nextVersion(agent)
	return agent, a.saveVersion(tx, agent, "updated")
}

func (a *api) saveVersion(tx *store.Tx, agent *wire.Agent, happened string) error {
	options, err := agent.Metadata.Options()
	if err != nil {
		return err
	}
	if options.Harness != "" && !slices.Contains(a.Harnesses, options.Harness) {
		return wire.Invalid(`metadata["wakeful.harness"]`, "this server has no harness named %s; a Go program that embeds Wakeful can register one", wire.Quote(options.Harness))
	}
	a.noteMissingTools(agent.ID, agent.Tools)
	if err := put(tx, store.Agents, agent, happened); err != nil {
		return err
	}
	return store.AgentVersions.Put(tx, agent)
}

// noteMissingTools tells the operator of tools that the model will not get.
func (a *api) noteMissingTools(owner string, tools session.Tools) {
	missing := slices.DeleteFunc(slices.Clone(session.StandardTools), func(name string) bool {
		_, enabled := tools.Standard(name)
		return !enabled || slices.Contains(a.Tools, name)
	})
	if len(missing) > 0 {
		a.Log.Info("this server cannot provide some enabled tools, so the model is not offered them", "for", owner, "tools", missing)
	}
}

// settleModel checks that the model takes its settings. With no effort chosen,
// it keeps the earlier one if the model takes that, and else records the default.
func (a *api) settleModel(path string, m *session.ModelConfig, earlier *session.Effort) error {
	info, known := a.Models.Describe(m.ID)
	takes := func(e *session.Effort) bool { return e != nil && slices.Contains(info.Efforts, e.Type) }
	switch {
	case m.InferenceGeo != "" && info.NoInferenceGeo:
		return wire.Invalid(path+".inference_geo", "the model %s does not take this; leave it out, or use a newer model", wire.Quote(m.ID))
	case m.Effort != nil && known && !takes(m.Effort):
		return wire.Invalid(path+".effort", "the model %s does not take the effort %q; it takes %s",
			wire.Quote(m.ID), m.Effort.Type, cmp.Or(strings.Join(info.Efforts, ", "), "none"))
	case m.Effort != nil:
	case takes(earlier):
		m.Effort = earlier
	case info.DefaultEffort != "":
		m.Effort = &session.Effort{Type: info.DefaultEffort}
	}
	return nil
}

func archiveAgent(tx *store.Tx, id string, _ *noBody) (*wire.Agent, error) {
	agent, err := get(tx.View, store.Agents, id)
	if err != nil || agent.ArchivedAt != nil {
		return agent, err
	}
	agent.Archive(now())
	if err := archiveDeploymentsOf(tx, id); err != nil {
		return nil, err
	}
	return agent, put(tx, store.Agents, agent, "archived")
}

func getAgent(r *request, q *query) (*wire.Agent, error) {
	version := q.number("version", 0, math.MaxInt32)
	if err := q.done(); err != nil {
		return nil, err
	}
	return agentAt(r.view(), r.id(), version)
}

// agentAt returns a version of an agent, or the latest for 0.
func agentAt(v store.View, id string, version int) (*wire.Agent, error) {
	latest, err := get(v, store.Agents, id)
	if err != nil || version == 0 || version == latest.Version {
		return latest, err
	}
	agent, err := store.AgentVersions.Get(v, store.VersionID(id, version))
	if errors.Is(err, store.ErrNotFound) {
		return nil, refuse(http.StatusNotFound, "agent %s has no version %d; its latest is %d", id, version, latest.Version)
	}
	if err != nil {
		return nil, err
	}
	agent.ArchivedAt = latest.ArchivedAt
	return agent, nil
}

func listAgents(r *request, q *query) (wire.Page[*wire.Agent], error) {
	within := store.Range{IncludeArchived: q.includeArchived()}
	within.Since, within.Until = q.created()
	return list(r, q, store.Agents, within, 100)
}

func listAgentVersions(r *request, q *query) (wire.Page[*wire.Agent], error) {
	latest, err := get(r.view(), store.Agents, r.id())
	if err != nil {
		return wire.Page[*wire.Agent]{}, err
	}
	within := store.Range{After: store.VersionID(latest.ID, 0), Before: store.VersionID(latest.ID, latest.Version+1)}
	page, err := list(r, q, store.AgentVersions, within, 100)
	for _, version := range page.Data {
		version.ArchivedAt = latest.ArchivedAt
	}
	return page, err
}
