package settings

import (
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// ServerChoice names the settings that say which server a command is for.
var ServerChoice = []string{"config", "data", "database", "url"}

// Each run of the program builds every command. Creating full settings for each would take a
// quarter of that time, so commands copy these flags, and only the command that runs gets
// settings.
var flagTemplates = sync.OnceValue(func() *pflag.FlagSet { return WithFlags(new(cobra.Command)).Flags })

// AddServerChoice gives a command the flags of [ServerChoice]. [Chosen] reads them.
func AddServerChoice(cmd *cobra.Command) {
	for _, name := range ServerChoice {
		template := flagTemplates().Lookup(name)
		cmd.Flags().String(name, template.DefValue, template.Usage)
	}
}

// Chosen returns settings, not yet loaded, with the server that a command's flags choose.
func Chosen(cmd *cobra.Command) *Settings {
	s := WithFlags(new(cobra.Command))
	for _, name := range ServerChoice {
		if cmd.Flags().Changed(name) {
			_ = set(s.Flags.Lookup(name), cmd.Flags().Lookup(name).Value.String()) // they are all text
		}
	}
	return s
}
