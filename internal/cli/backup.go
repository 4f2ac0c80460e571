package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/settings"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/store/datadir"
)

func backupCommand() *cobra.Command {
	return backupFileCommand(&cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the data to a new file, even while a server runs",
		Long: `Copy the embedded database, with its workspace checkpoints and the generated
API key, to a new file. A running server is not disturbed.

The file holds the vaults' secrets sealed, and not the vault key that opens them.
Keep a copy of that elsewhere: WAKEFUL_VAULT_KEY, or else the file vault-key in
the data directory.`,
		Example: "  wakeful backup monday.db",
	}, func(ctx context.Context, file, dir string) (string, error) {
		return fmt.Sprintf("Backed up %s to %s. Keep the file as private as the API key.\n"+
			"It holds no vault key. Keep a copy of that elsewhere: WAKEFUL_VAULT_KEY, or else %s",
			dir, file, datadir.VaultKey(dir)), store.Backup(ctx, dir, file)
	})
}

func restoreCommand() *cobra.Command {
	return backupFileCommand(&cobra.Command{
		Use:   "restore FILE",
		Short: "Make a new data directory of a backup",
		Long: `Make a data directory of a backup. The directory must be new or empty.
Its deployments are paused, and its webhooks and unfinished turns are held, until
you run "wakeful resume".
If the backup holds secrets, the server also needs the vault key of that time.`,
		Example: "  wakeful restore monday.db --data /srv/wakeful",
	}, func(ctx context.Context, file, dir string) (string, error) {
		return fmt.Sprintf("Restored %s. If it holds secrets, set WAKEFUL_VAULT_KEY to their vault key, or copy that to %s\n"+
			"To serve it:\n\n  wakeful serve --data %[3]s\n\n"+
			"Its deployments are paused, and its webhooks and unfinished turns are held, so that it does\n"+
			"not repeat the original's work. When it is to take the original's place, let them go:\n\n"+
			"  wakeful resume --data %[3]s", file, datadir.VaultKey(dir), terminal.ShellQuote(dir)), store.Restore(ctx, file, dir)
	})
}

// backupFileCommand sets up a command that works on a backup file and the data directory.
func backupFileCommand(cmd *cobra.Command, do func(ctx context.Context, file, dir string) (success string, err error)) *cobra.Command {
	s, p := settings.WithFlags(cmd, "config", "data"), new(terminal.Printer)
	p.AddFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return fmt.Errorf("name one file: %s FILE", cmd.CommandPath())
		}
		if err := s.Load(); err != nil {
			return err
		}
		if s.Database != "" {
			return errors.New("the database setting names PostgreSQL, which is backed up with pg_dump and restored with pg_restore")
		}
		// An interrupted copy cleans up after itself.
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		success, err := do(ctx, args[0], s.DataDir)
		if err != nil {
			return err
		}
		return p.Result(client.Fields{"file": args[0], "data": s.DataDir}, success)
	}
	return cmd
}
