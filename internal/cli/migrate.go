package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/settings"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/store/datadir"
)

func migrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Copy the embedded database to PostgreSQL and S3",
		Long: `Copy the data directory's database to an empty PostgreSQL one, and its blobs to a
bucket if one is named. Everything is read back and compared. Stop the server
first. The embedded database stays as it is, and a run that fails can be repeated.

Objects that it has in the bucket are copied too. To have the old ones deleted once
you will not go back, run "wakeful resume --take-over-blobs" on the new database.`,
		Example: `  WAKEFUL_DATABASE=postgres://wakeful:...@db/wakeful wakeful migrate --blobs s3://my-bucket/wakeful`,
		Args:    cobra.NoArgs,
	}
	s, p := settings.WithFlags(cmd, "config", "data", "database", "blobs"), new(terminal.Printer)
	p.AddFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if err := s.Load(); err != nil {
			return err
		}
		if s.Database == "" {
			return errors.New("name the PostgreSQL database to copy to, with --database or WAKEFUL_DATABASE")
		}
		counts, to := map[string]int{}, store.Config{Dir: s.DataDir, Database: s.Database}
		if to.Bucket, err = s.OpenBucket(cmd.Context()); err != nil {
			return err
		}
		err = to.CopyEmbedded(cmd.Context(), func(what string, count int) {
			counts[what] = count
			fmt.Fprintf(p.Stderr, "%10d  %s\n", count, what)
		})
		if err != nil {
			return err
		}
		return p.Result(client.Fields{"verified": counts}, fmt.Sprintf(`The copy is verified. Start the server with this data directory and these settings.
Further nodes need its two keys, which unless you chose them are in
  %s
  %s`, datadir.KeyFile(s.DataDir), datadir.VaultKey(s.DataDir)))
	}
	return cmd
}
