package api

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/format/yamlfile"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/sandbox"
)

// maxSetup bounds an environment's set-up script, in bytes.
const maxSetup = 64 << 10

// recipe returns what a sandbox of an environment is made of, if the operator allows that.
func (a *api) recipe(tx *store.Tx, env *wire.Environment) (box store.Sandbox, err error) {
	options, err := env.Sandbox()
	if err != nil {
		return box, err
	}
	box = store.Sandbox{EnvironmentID: env.ID, Provider: options.Provider, Image: options.Image}
	choices := func(names []string) string {
		return cmp.Or(strings.Join(slices.DeleteFunc(slices.Sorted(slices.Values(names)), func(name string) bool { return name == "" }), ", "), "no choice")
	}
	provider, known := a.Sandboxes[box.Provider]
	if !known && box.Provider != "" {
		return box, wire.Invalid(`metadata["wakeful.sandbox"]`, "this server has no provider %s for environment %s; it offers %s",
			wire.Quote(box.Provider), wire.Quote(env.Name), choices(slices.Collect(maps.Keys(a.Sandboxes))))
	}
	var images []string
	if imager, ok := sandbox.As[sandbox.Imager](provider); ok {
		images = imager.Images()
	}
	if box.Image != "" && !slices.Contains(images, box.Image) {
		return box, wire.Invalid(`metadata["wakeful.image"]`, "this server does not allow the image %s for environment %s; its provider offers %s",
			wire.Quote(box.Image), wire.Quote(env.Name), choices(images))
	}

	setup, err := setupOf(tx.View, options)
	if packages := env.Config.Packages; err != nil || packages == nil || !packages.Any() && setup == "" {
		return box, err
	}
	if _, ok := sandbox.As[sandbox.Layerer](provider); !ok {
		return box, wire.Invalid("config.packages", "the sandbox provider of environment %s cannot install packages or run a set-up script", wire.Quote(env.Name))
	}
	return box, tx.ChooseLayer(&box, store.Recipe{Packages: *env.Config.Packages, Setup: setup})
}

// setupOf returns the set-up script as bash takes it, however it was saved.
func setupOf(v store.View, options wire.SandboxOptions) (string, error) {
	path, script := `metadata["wakeful.setup"]`, []byte(options.Setup)
	if options.SetupFile != "" {
		path = `metadata["wakeful.setup_file"]`
		_, content, err := fileOf(v, options.SetupFile)
		if err == nil && content.Size > maxSetup {
			err = wire.Invalid("", "the script exceeds the limit of %d KiB", maxSetup>>10)
		}
		if err == nil {
			script, err = io.ReadAll(v.Open(content))
		}
		if err != nil {
			return "", wire.Within(path, refusalAsField(err))
		}
	}
	script, err := yamlfile.Decode(script)
	if err != nil || !plainText(string(script)) {
		return "", wire.Invalid(path, "the script is not text; save it as UTF-8")
	}
	return strings.TrimSpace(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(script))), nil
}
