// Package environments holds the rules for environments.
//
// An environment says what a session's sandbox is made of (its provider, image,
// packages and set-up script) and which hosts it may reach. A self_hosted
// environment has no sandbox on the server: remote workers run its calls.
package environments

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/wakeful/wakeful/internal/format/yamlfile"
	"github.com/wakeful/wakeful/internal/service/files"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/resource"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/sandbox"
)

// maxSetupScript bounds an environment's set-up script, in bytes.
const maxSetupScript = 64 << 10

// Kind holds the environments.
var Kind = resource.Kind[wire.Environment]{
	Table:    store.Environments,
	IDPrefix: "env",
	Dates:    func(e *wire.Environment) *wire.Dates { return &e.Dates },
	Remove:   removeUnused,
}

func removeUnused(tx *store.Tx, id string) error {
	sessionID, err := tx.SessionIn(id)
	if err == nil {
		return refusal.Invalid("environment %s is used by session %s; archive or delete its sessions first, or archive the environment", id, sessionID)
	}
	if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return store.Environments.Delete(tx, id)
}

// Usable returns an environment in which a new sandbox may be placed.
func Usable(v store.View, id string) (*wire.Environment, error) {
	env, err := Kind.Get(v, id)
	if err == nil && env.ArchivedAt != nil {
		err = wire.Invalid("environment_id", "%s is archived and cannot hold new sessions; name another", id)
	}
	return env, err
}

// A Service checks environments against the sandbox providers that the operator allows.
type Service struct {
	// Providers are asked only to describe themselves. The default is "".
	Providers map[string]sandbox.Provider
}

// Create stores a new environment.
func (s *Service) Create(tx *store.Tx, in *wire.CreateEnvironment) (*wire.Environment, error) {
	return Kind.Create(tx, func(id string, at wire.Time) (*wire.Environment, error) {
		env, err := in.Environment(id, at)
		if err != nil {
			return nil, err
		}
		_, err = s.Recipe(tx, env)
		return env, err
	})
}

// Update changes an environment.
func (s *Service) Update(tx *store.Tx, id string, in *wire.UpdateEnvironment) (*wire.Environment, error) {
	return Kind.Update(tx, id, func(env *wire.Environment) error {
		if err := in.Apply(env); err != nil {
			return err
		}
		_, err := s.Recipe(tx, env)
		return err
	})
}

// Recipe returns a sandbox with an environment's provider, image and package layer,
// and no id or owner yet. It refuses what this server does not offer.
func (s *Service) Recipe(tx *store.Tx, env *wire.Environment) (store.Sandbox, error) {
	return s.RecipeWith(tx, env, wire.Packages{})
}

// RecipeWith is [Service.Recipe] for a sandbox that also needs the packages of an agent program.
// A provider that cannot install them is accepted, since its image may have the program.
func (s *Service) RecipeWith(tx *store.Tx, env *wire.Environment, program wire.Packages) (box store.Sandbox, err error) {
	options, err := env.Sandbox()
	if err != nil {
		return box, err
	}
	box = store.Sandbox{EnvironmentID: env.ID, Provider: options.Provider, Image: options.Image}
	provider, known := s.Providers[box.Provider]
	if !known && box.Provider != "" {
		return box, wire.Invalid(`metadata["wakeful.sandbox"]`, "this server has no provider %s for environment %s; it offers %s",
			wire.Quote(box.Provider), wire.Quote(env.Name), listChoices(slices.Collect(maps.Keys(s.Providers))))
	}
	var images []string
	if imager, ok := sandbox.As[sandbox.Imager](provider); ok {
		images = imager.Images()
	}
	if box.Image != "" && !slices.Contains(images, box.Image) {
		return box, wire.Invalid(`metadata["wakeful.image"]`, "this server does not allow the image %s for environment %s; its provider offers %s",
			wire.Quote(box.Image), wire.Quote(env.Name), listChoices(images))
	}

	setup, err := setupScript(tx.View, options)
	if err != nil {
		return box, err
	}
	packages := env.Config.Packages
	if packages == nil {
		return box, nil
	}
	_, canInstall := sandbox.As[sandbox.Layerer](provider)
	hasOwn := packages.Any() || setup != ""
	if hasOwn && !canInstall {
		return box, wire.Invalid("config.packages", "the sandbox provider of environment %s cannot install packages or run a set-up script", wire.Quote(env.Name))
	}
	recipe := store.Recipe{Packages: *packages, Setup: setup}
	if program.Any() && canInstall {
		recipe.Program = &program
	}
	if hasOwn || recipe.Program != nil {
		err = tx.ChooseLayer(&box, recipe)
	}
	return box, err
}

// listChoices formats names for a message, without the default's empty name.
func listChoices(names []string) string {
	named := slices.DeleteFunc(slices.Sorted(slices.Values(names)), func(name string) bool { return name == "" })
	return cmp.Or(strings.Join(named, ", "), "no choice")
}

// setupScript returns the set-up script as UTF-8 with Unix line ends, however it was saved.
func setupScript(v store.View, options wire.SandboxOptions) (string, error) {
	field := `metadata["wakeful.setup"]`
	script := []byte(options.Setup)
	if options.SetupFile != "" {
		field = `metadata["wakeful.setup_file"]`
		var err error
		script, err = readSetupFile(v, options.SetupFile)
		if err != nil {
			return "", wire.Within(field, refusal.AsField(err))
		}
	}
	script, err := yamlfile.Decode(script)
	if err != nil || !utf8.Valid(script) || bytes.IndexByte(script, 0) >= 0 {
		return "", wire.Invalid(field, "the script is not text; save it as UTF-8")
	}
	return strings.TrimSpace(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(script))), nil
}

func readSetupFile(v store.View, fileID string) ([]byte, error) {
	_, content, err := files.Get(v, fileID)
	if err != nil {
		return nil, err
	}
	if content.Size > maxSetupScript {
		return nil, wire.Invalid("", "the script exceeds the limit of %d KiB", maxSetupScript>>10)
	}
	return io.ReadAll(v.Open(content))
}

// Surroundings returns what a session's models are told about its environment,
// for a session that starts at the given time.
func (s *Service) Surroundings(env *wire.Environment, at wire.Time) *wire.Surroundings {
	surroundings := &wire.Surroundings{Date: at.UTC().Format(time.DateOnly)}
	options, _ := env.Sandbox() // checked when the environment was saved
	provider, described := sandbox.As[sandbox.Describer](s.Providers[options.Provider])
	if env.SelfHosted() || !described {
		return surroundings
	}
	system := provider.System(options.Image)
	surroundings.System = system.Name
	surroundings.Unisolated = system.Unisolated
	surroundings.Transparent = system.Transparent
	surroundings.SavesHome = system.SavesHome
	surroundings.Networking = env.Networking()
	return surroundings
}

// ToolNames returns the names of the tools that a provider's sandboxes have.
func (s *Service) ToolNames(providerName string) []string {
	provider := s.Providers[providerName]
	if provider == nil {
		return nil
	}
	var names []string
	for _, tool := range provider.Tools() {
		names = append(names, tool.Name)
	}
	return names
}
