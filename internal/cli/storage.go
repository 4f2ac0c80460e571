package cli

import (
	"context"
	"fmt"
	"net/url"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/settings"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/wire"
)

const workspacesPath = "wakeful/v1/workspaces"

func storageCommand() *cobra.Command {
	return group("storage", "Show what workspaces store, and set their quotas", `  wakeful storage show --all
  wakeful storage quota research 500GiB`, showStorageCommand(), quotaCommand())
}

// asBinarySize writes a size in the units that quotas are set in.
func asBinarySize(bytes gjson.Result) string { return humanize.IBytes(bytes.Uint()) }

var storageColumns = []terminal.Column{{Title: "WORKSPACE", Path: "workspace"}, {Title: "USED", Path: "used_bytes", Format: asBinarySize}, {Title: "QUOTA", Path: "quota_bytes", Format: asBinarySize}}

func showStorageCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show", Short: "Show what your workspace stores, and its quota", Args: cobra.NoArgs}
	all := cmd.Flags().Bool("all", false, "show every workspace, which takes the operator's key")
	return keysSubcommand(cmd, func(ctx context.Context, c *client.Connection, p *terminal.Printer, _ []string) error {
		var rows []gjson.Result
		var err error
		if *all {
			err = (&client.Client{Conn: c}).Each(ctx, workspacesPath, url.Values{"limit": {"1000"}}, func(workspace gjson.Result) bool {
				rows = append(rows, workspace.Get("storage"))
				return true
			})
		} else {
			var own []byte
			err = c.Get(ctx, "wakeful/v1/storage", &own)
			rows = append(rows, gjson.ParseBytes(own))
		}
		if err != nil {
			return err
		}
		return p.Table(storageColumns, rows)
	})
}

func quotaCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "quota WORKSPACE SIZE",
		Short: "Set a workspace's quota, as the operator",
		Long:  "Set a workspace's quota, as the operator. SIZE is such as 500GiB, or the word\ndefault for the server's --storage-quota.",
		Args:  cobra.ExactArgs(2),
	}
	return keysSubcommand(cmd, func(ctx context.Context, c *client.Connection, p *terminal.Printer, args []string) error {
		var quota *settings.ByteSize
		if args[1] != "default" {
			quota = new(settings.ByteSize)
			if err := quota.Set(args[1]); err != nil {
				return fmt.Errorf("%q is not a quota; %w, or default", args[1], err)
			}
		}
		var storage wire.Storage
		body := []byte(wire.JSON(map[string]*settings.ByteSize{"quota_bytes": quota}))
		if err := c.Post(ctx, workspacesPath+"/"+url.PathEscape(args[0])+"/storage", body, &storage); err != nil {
			return err
		}
		return p.Result(storage, fmt.Sprintf("The workspace %s may store %s, and stores %s.",
			terminal.Cell(storage.Workspace), humanize.IBytes(uint64(storage.QuotaBytes)), humanize.IBytes(uint64(storage.UsedBytes))))
	})
}
