package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/settings"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/egress/vault"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/store/datadir"
)

func vaultCommand() *cobra.Command {
	return group("vault", "Look after the key that seals stored secrets", "  wakeful vault rotate", rotateCommand())
}

func rotateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate",
		Short: "Replace the generated vault key, while the server is stopped",
		Long: `Generate a new vault key in the data directory, and seal every secret under it.
Stop the server first. Earlier backups need the old key, which is left in
vault-key.old until the next rotation.

To replace a key of your own, start the server once with the new one in
WAKEFUL_VAULT_KEY and the old one in WAKEFUL_OLD_VAULT_KEY.`,
		Args: cobra.NoArgs,
	}
	s, p := settings.WithFlags(cmd, "config", "data", "database"), new(terminal.Printer)
	p.AddFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := s.Load(); err != nil {
			return err
		}
		if err := rotateKey(cmd.Context(), s); err != nil {
			return err
		}
		file := datadir.VaultKey(s.DataDir)
		return p.Result(client.Fields{"key_file": file, "old_key_file": file.Old()}, fmt.Sprintf("Every secret is now sealed under the new key in %s\n"+
			"Keep a copy of it for new backups. Earlier backups need the old key, so move that out of %s", file, file.Old()))
	}
	return cmd
}

func rotateKey(ctx context.Context, s *settings.Settings) error {
	if s.VaultKey != "" {
		return errors.New("the vault key is set by WAKEFUL_VAULT_KEY or the settings file; to replace it, " +
			"start the server once with the new key in WAKEFUL_VAULT_KEY and this one in WAKEFUL_OLD_VAULT_KEY")
	}
	file := datadir.VaultKey(s.DataDir)
	if _, found, _ := file.Read(); !found {
		return fmt.Errorf("there is no generated vault key at %s; name the server's data directory with --data", file)
	}
	// Without this check, a PostgreSQL server's key would be replaced while its secrets stayed
	// encrypted with the old one.
	if _, err := os.Stat(filepath.Join(s.DataDir, "wakeful.db")); err != nil && s.Database == "" {
		return fmt.Errorf("%s has no database; if the server uses PostgreSQL, name it as for `wakeful serve`", s.DataDir)
	}
	rotate := func(db *store.Store) error { return vault.Rotate(ctx, db, s.DataDir) }
	db, err := store.Config{Dir: s.DataDir, Database: s.Database, Prepare: rotate}.Open(ctx)
	if errors.Is(err, store.ErrLocked) {
		return fmt.Errorf("a Wakeful server is using %s; stop it first", s.DataDir)
	} else if err != nil {
		return err
	}
	return db.Close()
}
