package api

import (
	"time"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// surroundings returns what the models of a session that begins now are told of their environment.
func (a *api) surroundings(env *wire.Environment, at wire.Time) *wire.Surroundings {
	s := &wire.Surroundings{Date: at.UTC().Format(time.DateOnly)}
	options, _ := env.Sandbox() // they were checked when the environment was saved
	provider, described := sandbox.As[sandbox.Describer](a.Sandboxes[options.Provider])
	if env.SelfHosted() || !described {
		return s
	}
	system := provider.System(options.Image)
	s.System = system.Name
	s.Unisolated = system.Unisolated
	s.Networking = env.Networking()
	return s
}

// placeCopy gives a fork or an import its main hand, and logs the surroundings of its
// environment, which may not be the original's.
func (a *api) placeCopy(tx *store.Tx, head *store.Head, s *wire.Session) error {
	if err := a.attachMain(tx, head, s); err != nil {
		return err
	}
	env, err := get(tx.View, store.Environments, s.EnvironmentID)
	if err != nil {
		return err
	}
	_, err = tx.Append(head, session.NewPrivate(session.Placed, a.surroundings(env, s.CreatedAt)))
	return err
}
