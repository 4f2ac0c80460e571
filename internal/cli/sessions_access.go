package cli

import (
	"github.com/spf13/cobra"

	"github.com/wakeful/wakeful/internal/cli/client"
)

// accessCommands are the commands by which a person uses a sandbox's terminal and files.
func accessCommands() []*cobra.Command {
	terminals := listCommand(client.SessionTerminals, "terminals")
	terminals.Example = "  wakeful sessions terminals last"
	return []*cobra.Command{shellCommand(), terminals, transcriptCommand(), cpCommand()}
}
