package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/terminal"
)

func filesCommand() *cobra.Command {
	upload := apiCommand(&cobra.Command{Use: "upload PATH", Short: "Upload a file, and print its id"}, nil,
		func(ctx context.Context, c *client.Client, args []string) error {
			info, err := os.Stat(args[0])
			if err != nil {
				return err
			} else if info.IsDir() {
				return fmt.Errorf("%s is a folder; upload an archive of it, or use `wakeful run --dir`", args[0])
			}
			id, err := c.Conn.Upload(ctx, info.Name(), func(to io.Writer) error {
				return client.CopyFile(io.MultiWriter(to, terminal.NewMeter(c.Stderr, "uploading "+args[0], info.Size())), args[0])
			})
			if err != nil {
				return err
			}
			return c.PrintID(c.Get(ctx, client.Files.At(id)))
		})
	download := apiCommand(&cobra.Command{Use: "download FILE [PATH]", Short: "Save a session's output as a new file, or print it"}, client.Files,
		func(ctx context.Context, c *client.Client, args []string) error {
			return saveDownload(ctx, c, client.Files.At(args[0])+"/content", append(args, "-")[1])
		})
	bySession := filter{"session", "scope_id", "list the outputs and mounted files of this `session`", client.Sessions}
	return group("files", "Upload files, and download what sessions make", `  wakeful files upload sales.csv
  wakeful files list --session last
  wakeful files show report.pdf
  wakeful files download file_0sj2… report.pdf
  wakeful files rm sales.csv`, standardCommands(client.Files, []filter{bySession}, upload, download)...)
}

// saveDownload writes a download to a new file, or to standard output for "-". It never
// overwrites a file and never leaves a partial one.
func saveDownload(ctx context.Context, c *client.Client, route, path string) error {
	if path == "-" && c.JSON {
		return errors.New("--json describes the saved file, so name one")
	}
	res, err := c.Conn.Open(ctx, route)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if warning := res.Header.Get("Wakeful-Files-Warning"); warning != "" {
		c.Remark("%s", warning)
	}
	if path == "-" && terminal.IsTerminal(c.Stdout) {
		text, err := io.ReadAll(io.LimitReader(res.Body, terminal.MaxInput+1))
		if err == nil && (len(text) > terminal.MaxInput || bytes.IndexByte(text, 0) >= 0) {
			err = errors.New("this is not text for a terminal; name a file to save it as")
		}
		if err != nil {
			return err
		}
		return c.Content(string(text))
	} else if path == "-" {
		_, err := io.Copy(c.Stdout, res.Body)
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists; remove it, or choose another name", path)
	} else if err != nil {
		return err
	}
	size, err := io.Copy(file, res.Body)
	if err := errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return c.Result(client.Fields{"path": filepath.Clean(path), "size_bytes": size}, "Saved "+path+".")
}
