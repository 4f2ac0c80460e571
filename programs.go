package wakeful

import (
	"fmt"
	"maps"
	"slices"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/brain/recipe"
	"github.com/wakeful/wakeful/internal/wire"
)

// A Program is an agent program that speaks the Agent Client Protocol on its standard input
// and output. It runs in each session's sandbox, so nothing here may be a secret.
//
// In Command and in the values of Env, ${WAKEFUL_MODEL}, ${WAKEFUL_GATEWAY}, ${WAKEFUL_GATEWAY_KEY},
// and Anthropic's and OpenAI's variables for a base URL and a key, stand for their values in the
// sandbox. All other text is taken as it is.
type Program struct {
	// Command is the program and its arguments.
	Command []string

	// Env is added to the sandbox's variables.
	Env map[string]string

	// Packages lists what to install on first use, by package manager, as an environment does.
	Packages map[string][]string

	// AuthMethod is the id with which to call "authenticate", for a program that needs it.
	AuthMethod string

	// Mode is the id of the mode to put the program's session in, if not its default.
	Mode string
}

// chooseHarnesses returns the harnesses that an agent may choose. For those that are agent
// programs it also returns the packages. A name in the config replaces a built-in one.
func chooseHarnesses(cfg Config) (map[string]harness.Harness, map[string]wire.Packages, error) {
	programs := recipe.BuiltIn()
	for _, name := range slices.Sorted(maps.Keys(cfg.Programs)) {
		if _, both := cfg.Harnesses[name]; both {
			return nil, nil, fmt.Errorf("wakeful: %q is in both Config.Harnesses and Config.Programs; rename one", name)
		}
		program, err := recipe.Custom(name, recipe.Spec(cfg.Programs[name]))
		if err != nil {
			return nil, nil, fmt.Errorf("the harness %q: %w", name, err)
		}
		programs[name] = program
	}

	harnesses := map[string]harness.Harness{"": harness.Default}
	packages := map[string]wire.Packages{}
	for name, program := range programs {
		harnesses[name] = harness.Program(program.Recipe)
		packages[name] = program.Packages
	}
	for name, own := range cfg.Harnesses {
		if err := recipe.CheckNotRemote(name); err != nil {
			return nil, nil, fmt.Errorf("the harness %q: %w", name, err)
		}
		harnesses[name] = own
		delete(packages, name)
	}
	return harnesses, packages, nil
}
