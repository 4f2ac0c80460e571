package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/wakeful/wakeful/internal/cli/client"
)

func diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "diff SESSION", Short: "Print or apply a session's changes to the project that it was given",
		Long: `Print all that has changed in a project since "wakeful run --dir" copied it in,
committed or not, as a patch. With --dir or --apply, it is only what the folder
lacks so far. With --out, the session's outputs are saved too.`,
		Example: `  wakeful sessions diff last > changes.patch
  wakeful sessions diff last --apply
  wakeful sessions diff sesn_0sj2… --dir ~/another/clone --apply --out outputs`,
	}
	var to destination
	to.addFlags(cmd.Flags())
	cmd.Flags().Lookup("out").Usage = "save the agent's outputs in this `folder`"
	return sessionCommand(cmd, func(ctx context.Context, v *client.Conversation, _ []string) error {
		if to.apply && v.JSON {
			return errors.New("--json prints the patch, and does not go with --apply")
		}
		d, err := newWorkCollector(ctx, v, to)
		if err != nil {
			return err
		}
		if to.outDir != "" {
			if err := d.saveOutputs(ctx); err != nil {
				return err
			}
		}
		if to.apply {
			return d.offerChanges(ctx)
		}
		if to.dir == "" {
			d.folder = nil
		}
		changes, err := d.changes(ctx)
		if err != nil {
			return err
		}
		if v.JSON {
			return v.Result(client.Fields{"session_id": v.SessionID, "patch_base64": changes.Patch}, "")
		}
		return v.Content(string(changes.Patch))
	})
}
