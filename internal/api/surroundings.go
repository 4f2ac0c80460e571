package api

import (
	"time"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/sandbox"
)

// surroundings returns what the models of a session that begins now are told of their environment.
func (a *api) surroundings(env *wire.Environment, at wire.Time) *wire.Surroundings {
	s := &wire.Surroundings{Date: at.UTC().Format(time.DateOnly)}
	options, _ := env.Sandbox() // they were checked when the environment was saved
	provider, described := a.Sandboxes[options.Provider].(sandbox.Describer)
	if env.SelfHosted() || !described {
		return s
	}
	system := provider.System(options.Image)
	s.System = system.Name
	s.Unisolated = system.Unisolated
	s.Networking = env.Networking()
	return s
}
