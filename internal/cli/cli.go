// Package cli is the wakeful command. Each file defines one command or a group of them.
// The subpackages hold what the commands share: settings, a client of the API and the terminal.
//
// Only this package and its subpackages read the environment.
package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wakeful/wakeful/internal/cli/demo"
	"github.com/wakeful/wakeful/internal/cli/doctor"
	"github.com/wakeful/wakeful/internal/cli/terminal"
)

// Main runs the command and returns its exit status.
func Main() int {
	err := rootCommand().Execute()
	if status, ok := errors.AsType[terminal.ExitStatus](err); ok {
		return int(status)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "wakeful:", terminal.Printable(err.Error()))
		return 1
	}
	return 0
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "wakeful",
		Short: "Run long-lived AI agents on your own machines",
		Example: `  wakeful doctor
  wakeful run "Write a haiku to haiku.txt"
  wakeful demo
  wakeful serve --listen 127.0.0.1:8080
  wakeful sessions logs -f last
  source <(wakeful completion bash)`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	for _, section := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Work with agents:", []*cobra.Command{runCommand(), sessionsCommand(), demo.Command()}},
		{"Have them work unattended:", []*cobra.Command{deploymentsCommand(), dreamsCommand(), webhooksCommand()}},
		{"Keep what they use:", []*cobra.Command{
			applyCommand(), agentsCommand(), environmentsCommand(), vaultsCommand(), filesCommand(), skillsCommand(), memoryCommand(), modelsCommand(),
		}},
		{"Run a server:", []*cobra.Command{serveCommand(), doctor.Command(), workerCommand(), keysCommand(), storageCommand(), vaultCommand(), backupCommand(), restoreCommand(), resumeCommand(), migrateCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: section.title, Title: section.title})
		for _, cmd := range section.commands {
			cmd.GroupID = section.title
			root.AddCommand(cmd)
		}
	}
	addVersion(root)
	finish(root)
	return root
}

// finish sets up flag completion for each command below cmd. A command with no example gets
// the lines of its parent's example that use it.
func finish(cmd *cobra.Command) {
	for _, child := range cmd.Commands() {
		if child.Example == "" {
			lines := slices.DeleteFunc(strings.Split(cmd.Example, "\n"), func(line string) bool {
				return !strings.Contains(line+" ", child.CommandPath()+" ")
			})
			child.Example = strings.Join(lines, "\n")
		}
		completeFlags(child)
		finish(child)
	}
}
