// Package recipe says how to install and start agent programs: the three that are built in, and
// those that an operator describes.
//
// A recipe is a bash script that configures a program and then runs it. A built-in one makes its
// program use the gateway and nothing else, ask for permission wherever it can, and wait for as
// long as a model or a person takes. Those settings belong to one version, which is therefore
// pinned. No program is bundled: a session's package layer installs it.
package recipe

import (
	_ "embed" // for the scripts

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/guest/shell"
	"github.com/wakeful/wakeful/internal/wire"
)

// The npm package of each built-in program. .ci/install.sh reads these lines.
const (
	claudeCodePackage = "@agentclientprotocol/claude-agent-acp@0.117.1" // claude-code
	codexPackage      = "@agentclientprotocol/codex-acp@2.14.1"         // codex
	openCodePackage   = "opencode-ai@1.19.5"                            // opencode
)

var (
	//go:embed prelude.sh
	prelude string
	//go:embed claude-code.sh
	claudeCodeScript string
	//go:embed claude-code.json
	claudeCodeMeta []byte
	//go:embed codex.sh
	codexScript string
	//go:embed codex.cjs
	codexRelay string
	//go:embed opencode.sh
	openCodeScript string
)

// A Program is an agent program's recipe, with what must be installed for it.
type Program struct {
	Recipe   harness.Recipe
	Packages wire.Packages
}

// BuiltIn returns the built-in programs by name.
func BuiltIn() map[string]Program {
	return map[string]Program{
		"claude-code": fromNPM(claudeCodePackage, harness.Recipe{Script: claudeCodeScript, SessionMeta: claudeCodeMeta, Mode: "default"}),
		"codex":       fromNPM(codexPackage, harness.Recipe{Script: "relay=" + shell.Quote(codexRelay) + "\n" + codexScript}),
		"opencode":    fromNPM(openCodePackage, harness.Recipe{Script: openCodeScript}),
	}
}

// fromNPM completes a built-in recipe. Its script gets the package's name as $package, and the
// model's as $model. The gateway takes any name for the session's model, so the characters that
// would need quoting in a program's settings are replaced.
func fromNPM(name string, recipe harness.Recipe) Program {
	recipe.Script = prelude + "package=" + name + "\nmodel=${WAKEFUL_MODEL//[^A-Za-z0-9._:\\/-]/-}\n" + recipe.Script
	return Program{Recipe: recipe, Packages: wire.Packages{NPM: []string{name}}}
}
