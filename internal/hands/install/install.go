// Package install has a sandbox install an environment's packages and run its
// set-up script. Every name goes to its package manager as one argument.
package install

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"strings"
	"time"

	"github.com/wakeful/wakeful/internal/guest/shell"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/sandbox"
)

// managers defines a shell function for each package manager, named install_MANAGER.
//
//go:embed managers.sh
var managers string

// maxOutput is how much of the end of a failed step's output is shown.
const maxOutput = 4000

// Packages installs an environment's packages. If a step fails, it returns [sandbox.ErrSetup]
// with the step's output.
func Packages(ctx context.Context, h sandbox.Hand, packages *wire.Packages) error {
	for manager, names := range packages.All {
		if err := step(ctx, h, "installing the "+manager+" packages", call("install_"+manager, names)); err != nil {
			return err
		}
	}
	return nil
}

// Setup runs an environment's set-up script, if it has one, and fails as [Packages] does.
func Setup(ctx context.Context, h sandbox.Hand, setup string) error {
	if setup == "" {
		return nil
	}
	run := "bash -e"
	if strings.HasPrefix(setup, "#!") {
		run = ""
	}
	return step(ctx, h, "the set-up script", fmt.Sprintf("printf '%%s\\n' %s >~/setup && chmod +x ~/setup && %s ~/setup", shell.Quote(setup), run))
}

// Program installs the packages of an agent program, and fails as [Packages] does. It leaves
// out an npm package that the sandbox has at the pinned version, which then needs no registry.
func Program(ctx context.Context, h sandbox.Hand, packages *wire.Packages) error {
	for manager, names := range packages.All {
		function := "install_" + manager
		if manager == "npm" {
			function = "install_absent_npm"
		}
		if err := step(ctx, h, "installing the agent program ("+strings.Join(names, ", ")+") with "+manager, call(function, names)); err != nil {
			return err
		}
	}
	return nil
}

// call returns a script that calls one of the functions in [managers].
func call(function string, names []string) string {
	command := []string{function}
	for _, name := range names {
		command = append(command, shell.Quote(name))
	}
	return managers + strings.Join(command, " ")
}

func step(ctx context.Context, h sandbox.Hand, what, script string) error {
	command := "(set -e; umask 022; mkdir -p \"$WAKEFUL_PACKAGES/bin\"\n" + script + "\n)"
	input := wire.JSON(map[string]any{"command": command, "timeout_ms": (24 * time.Hour).Milliseconds()})
	result, err := h.Execute(ctx, sandbox.Call{ID: ids.New("step"), Name: "bash", Input: input, Session: "install"})
	if err != nil || !result.IsError {
		return cmp.Or(context.Cause(ctx), err)
	}
	var output string
	for _, block := range result.Content {
		output += block.Text
	}
	if cut := len(output) - maxOutput; cut > 0 {
		output = "…" + strings.ToValidUTF8(output[cut:], "")
	}
	return fmt.Errorf("%w: %s failed:\n%s", sandbox.ErrSetup, what, strings.TrimSpace(output))
}
