// Package agents holds the rules for agents: their versions, their rosters, and
// whether this server can run their models, tools and harness.
//
// Every update that changes an agent makes a new version, and all versions are
// kept. A roster is the list of other agents that an agent may start as threads.
package agents

import (
	"cmp"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/resource"
	"github.com/wakeful/wakeful/internal/service/skills"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/outside"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// Kind holds the latest version of each agent.
var Kind = resource.Kind[wire.Agent]{
	Table:    store.Agents,
	IDPrefix: "agent",
	Dates:    func(a *wire.Agent) *wire.Dates { return &a.Dates },
}

// A Service checks agents against what this server offers.
type Service struct {
	Models    model.Provider
	Priced    func(modelID string) bool
	Tools     []string // the standard tools that this server can provide
	Harnesses []string // the harnesses that an agent may choose
	Programs  []string // those of them that are agent programs
	Log       *slog.Logger

	// OwnDefault says that the harness of agents that choose none is not Wakeful's.
	OwnDefault bool

	// ArchiveDeployments archives the deployments of an agent that is being archived.
	ArchiveDeployments func(tx *store.Tx, agentID string) error
}

// CheckAsyncTools refuses a session with async tools on a server whose default harness would ignore them.
func (s *Service) CheckAsyncTools(target *wire.Session) error {
	if s.OwnDefault && target.AsyncTools == wire.AsyncTools(true) {
		return wire.Invalid("async_tools", "only Wakeful's default harness has them, and this server has replaced it; disable them")
	}
	return nil
}

// Create stores the first version of a new agent.
func (s *Service) Create(tx *store.Tx, in *wire.CreateAgent) (*wire.Agent, error) {
	return Kind.Create(tx, func(id string, at wire.Time) (*wire.Agent, error) {
		agent, err := in.Agent(id, at)
		if err != nil {
			return nil, err
		}
		if err := s.resolve(tx.View, agent, new(wire.Agent), agent.Skills); err != nil {
			return nil, err
		}
		return agent, s.addVersion(tx, agent)
	})
}

// Update stores a new version of an agent, unless the update changes nothing.
func (s *Service) Update(tx *store.Tx, id string, in *wire.UpdateAgent) (*wire.Agent, error) {
	agent, err := Kind.Active(tx.View, id)
	if err != nil {
		return nil, err
	}
	if in.Version != 0 && in.Version != agent.Version {
		return nil, refusal.Conflict("version: the agent is at version %d, not %d; fetch it and try again", agent.Version, in.Version)
	}
	previous := *agent
	if err := in.Apply(agent); err != nil {
		return nil, err
	}
	if err := s.resolve(tx.View, agent, &previous, in.Skills.Value); err != nil {
		return nil, err
	}
	if wire.Same(&previous, agent) {
		return agent, nil
	}
	nextVersion(agent)
	if err := s.addVersion(tx, agent); err != nil {
		return nil, err
	}
	return agent, Kind.Save(tx, agent, resource.Updated)
}

// resolve checks what an agent refers to, and fills in its effort and its roster's versions.
// Only the skills that the request gave are checked.
func (s *Service) resolve(v store.View, agent, previous *wire.Agent, givenSkills session.Skills) error {
	if err := s.ResolveModel("model", &agent.Model, previous.Model.Effort); err != nil {
		return err
	}
	if err := pinRoster(v, agent, previous.Multiagent); err != nil {
		return err
	}
	_, err := skills.Resolve(v, givenSkills)
	return err
}

func (s *Service) addVersion(tx *store.Tx, agent *wire.Agent) error {
	options, err := agent.Metadata.Options()
	if err != nil {
		return err
	}
	if err := s.checkHarness(options.Harness); err != nil {
		return err
	}
	if err := s.CheckNoRoster("multiagent", agent.Metadata, agent.Multiagent); err != nil {
		return err
	}
	s.LogMissingTools(agent.ID, agent.Tools)
	return store.AgentVersions.Put(tx, agent)
}

// Archive archives an agent and its deployments.
func (s *Service) Archive(tx *store.Tx, id string) (*wire.Agent, error) {
	kind := Kind
	kind.OnArchive = func(tx *store.Tx, _ *wire.Agent) error { return s.ArchiveDeployments(tx, id) }
	return kind.Archive(tx, id)
}

// AtVersion returns a version of an agent, or the latest for 0.
func AtVersion(v store.View, id string, version int) (*wire.Agent, error) {
	latest, err := Kind.Get(v, id)
	if err != nil || version == 0 || version == latest.Version {
		return latest, err
	}
	agent, err := store.AgentVersions.Get(v, store.VersionID(id, version))
	if errors.Is(err, store.ErrNotFound) {
		return nil, refusal.NotFound("agent %s has no version %d; its latest is %d", id, version, latest.Version)
	}
	if err != nil {
		return nil, err
	}
	agent.ArchivedAt = latest.ArchivedAt
	return agent, nil
}

// HasHarness reports whether this server can run a harness. The empty name is the default.
func (s *Service) HasHarness(name string) bool { return s.checkHarness(name) == nil }

func (s *Service) checkHarness(name string) error {
	const path = `metadata["wakeful.harness"]`
	if remoteName, remote := outside.RemoteName(name); remote {
		return wire.CheckHarnessName(path, remoteName)
	}
	if name == "" || slices.Contains(s.Harnesses, name) {
		return nil
	}
	others := slices.DeleteFunc(slices.Clone(s.Harnesses), func(other string) bool { return other == "" })
	return wire.Invalid(path, "this server has no harness named %s; choose one of %s or remote/NAME, or add it to `harnesses` in the settings file",
		wire.Quote(name), strings.Join(others, ", "))
}

// LogMissingTools tells the operator about enabled tools that this server cannot provide.
func (s *Service) LogMissingTools(ownerID string, tools session.Tools) {
	missing := slices.DeleteFunc(slices.Clone(session.StandardTools), func(name string) bool {
		_, enabled := tools.Standard(name)
		return !enabled || slices.Contains(s.Tools, name)
	})
	if len(missing) > 0 {
		s.Log.Info("this server cannot provide some enabled tools, so the model is not offered them", "for", ownerID, "tools", missing)
	}
}

// ResolveModel checks that the model accepts its settings; path is their field in the request.
// If no effort is set, it keeps the previous effort where the model accepts that, and
// otherwise records the model's default.
func (s *Service) ResolveModel(path string, m *session.ModelConfig, previous *session.Effort) error {
	info, known := s.Models.Describe(m.ID)
	accepts := func(e *session.Effort) bool { return e != nil && slices.Contains(info.Efforts, e.Type) }
	switch {
	case m.InferenceGeo != "" && info.NoInferenceGeo:
		return wire.Invalid(path+".inference_geo", "the model %s does not take this; leave it out, or use a newer model", wire.Quote(m.ID))
	case m.Speed == model.Fast && !info.Fast:
		return wire.Invalid(path+".speed", "the model %s has no fast speed here; use standard, or a model such as claude-opus-5-5 on Anthropic's own API", wire.Quote(m.ID))
	case m.Effort != nil && known && !accepts(m.Effort):
		return wire.Invalid(path+".effort", "the model %s does not take the effort %q; it takes %s",
			wire.Quote(m.ID), m.Effort.Type, cmp.Or(strings.Join(info.Efforts, ", "), "none"))
	case m.Effort != nil:
	case accepts(previous):
		m.Effort = previous
	case info.DefaultEffort != "":
		m.Effort = &session.Effort{Type: info.DefaultEffort}
	}
	return nil
}

// CheckPriced refuses an agent whose cost a budget could not measure.
func (s *Service) CheckPriced(agent *wire.SessionAgent) error {
	for _, id := range agent.Models() {
		if !s.Priced(id) {
			return refusal.WithCode("model_not_budgetable",
				"budget: the model %s has no price; go without a budget, or add the model to the server's prices", wire.Quote(id))
		}
	}
	return nil
}
