package cli

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wakeful/wakeful/internal/cli/settings"
)

var update = flag.Bool("update", false, "rewrite the reference of commands")

const referencePath = "../../docs/reference/commands.md"

const referenceIntroduction = `# Commands and flags

<!-- Generated from the code by: go test ./internal/cli -run Reference -update -->

This page lists every command with its flags. ` + "`--help`" + ` adds examples. [The command line](cli.md) explains how the commands behave, and [Configuration](configuration.md) how a server's flags are set as variables or in a file.
`

func TestTheReferenceOfCommandsMatchesTheCode(t *testing.T) {
	t.Parallel()
	want := commandReference(rootCommand())
	if *update {
		if err := os.WriteFile(referencePath, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(referencePath)
	if err != nil {
		t.Fatal(err)
	}
	if string(got) != want {
		t.Error("docs/reference/commands.md is out of date; run: go test ./internal/cli -run Reference -update")
	}
}

// A referencePage describes each flag once: under the common flags, under
// `wakeful serve`, or else under the command that has it.
type referencePage struct {
	strings.Builder
	common, server []*pflag.Flag
}

func commandReference(root *cobra.Command) string {
	serve, _, _ := root.Find([]string{"serve"})
	list, _, _ := root.Find([]string{"models", "list"})
	page := &referencePage{server: flagsOf(serve)}
	for _, name := range append(slices.Clone(settings.ServerChoice), "json") {
		page.common = append(page.common, list.Flags().Lookup(name))
	}

	page.WriteString(referenceIntroduction)
	page.WriteString("\n## Common flags\n\nEvery command that is a client of the API takes these.\n\n")
	page.writeFlags(page.common)
	for _, cmd := range root.Commands() {
		fmt.Fprintf(page, "\n## `%s`\n\n%s.\n\n", usageOf(cmd), cmd.Short)
		if cmd.HasSubCommands() {
			page.WriteString("| Command | Does | Flags |\n|---|---|---|\n")
			page.writeSubcommands(cmd)
		} else {
			page.writeCommand(cmd, cmd == serve)
		}
	}
	return strings.ReplaceAll(page.String(), "\n\n\n", "\n\n")
}

func (p *referencePage) writeCommand(cmd *cobra.Command, isServe bool) {
	var own []*pflag.Flag
	var common, server []string
	for _, f := range flagsOf(cmd) {
		switch {
		case hasFlag(p.common, f):
			common = append(common, "`--"+f.Name+"`")
		case hasFlag(p.server, f) && !isServe:
			server = append(server, "`--"+f.Name+"`")
		default:
			own = append(own, f)
		}
	}
	if common != nil {
		fmt.Fprintf(p, "Common flags: %s.\n\n", strings.Join(common, ", "))
	}
	if len(server) > len(p.server)/2 {
		fmt.Fprintf(p, "It takes the flags of [`serve`](#wakeful-serve), except %s.\n\n", strings.Join(p.serverFlagsMissingFrom(cmd), ", "))
	} else if server != nil {
		fmt.Fprintf(p, "As for [`serve`](#wakeful-serve): %s.\n\n", strings.Join(server, ", "))
	}
	if own != nil {
		p.writeFlags(own)
	}
}

func (p *referencePage) serverFlagsMissingFrom(cmd *cobra.Command) []string {
	var missing []string
	for _, f := range p.server {
		if cmd.Flags().Lookup(f.Name) == nil {
			missing = append(missing, "`--"+f.Name+"`")
		}
	}
	return missing
}

func (p *referencePage) writeSubcommands(group *cobra.Command) {
	for _, cmd := range group.Commands() {
		if cmd.HasSubCommands() {
			p.writeSubcommands(cmd)
			continue
		}
		var flags []string
		for _, f := range flagsOf(cmd) {
			if hasFlag(p.common, f) {
				continue
			}
			name, meaning := describeFlag(f)
			flags = append(flags, name+": "+meaning)
		}
		_, usage, _ := strings.Cut(usageOf(cmd), " ")
		fmt.Fprintf(p, "| `%s` | %s | %s |\n", tableCell(usage), tableCell(cmd.Short), strings.Join(flags, "<br>"))
	}
}

func (p *referencePage) writeFlags(flags []*pflag.Flag) {
	p.WriteString("| Flag | Meaning |\n|---|---|\n")
	for _, f := range flags {
		name, meaning := describeFlag(f)
		fmt.Fprintf(p, "| %s | %s |\n", name, meaning)
	}
}

func describeFlag(f *pflag.Flag) (name, meaning string) {
	value, meaning := pflag.UnquoteUsage(f)
	name = strings.TrimSpace("--" + f.Name + " " + strings.ToUpper(value))
	if f.Shorthand != "" {
		name = "-" + f.Shorthand + ", " + name
	}
	switch {
	case f.Name == "data": // its default differs between machines
		meaning += " (default: ~/.local/share/wakeful)"
	case !slices.Contains([]string{"", "0", "0s", "false", "[]"}, f.DefValue):
		meaning += " (default: " + f.DefValue + ")"
	}
	return "`" + name + "`", tableCell(meaning)
}

func usageOf(cmd *cobra.Command) string {
	return cmd.Parent().CommandPath() + " " + cmd.Use
}

func flagsOf(cmd *cobra.Command) []*pflag.Flag {
	var flags []*pflag.Flag
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		flags = append(flags, f)
	})
	return flags
}

func hasFlag(flags []*pflag.Flag, f *pflag.Flag) bool {
	return slices.ContainsFunc(flags, func(other *pflag.Flag) bool {
		return other.Name == f.Name && other.Usage == f.Usage
	})
}

func tableCell(text string) string {
	return strings.ReplaceAll(text, "|", `\|`)
}
