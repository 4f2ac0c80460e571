package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/format/filetree"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/apiclient"
)

func cpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "cp SOURCE TARGET", Short: "Copy a file or folder out of a session's sandbox, or into it",
		Long: `Copy a file or folder out of a session's sandbox, or into it. Write the sandbox's side as
SESSION:PATH, where a relative path begins in the workspace.

As with cp -R, the copy goes inside a target that is a folder, and otherwise becomes the
target. FOLDER/. stands for a folder's contents.`,
		Example: `  wakeful sessions cp last:dist ./dist
  wakeful sessions cp data.csv last:
  wakeful sessions cp fixtures/. last:/tmp/fixtures`,
	}
	hand := cmd.Flags().String("hand", wire.MainHand, "the `name` of the hand")
	return apiCommand(cmd, nil, func(ctx context.Context, c *client.Client, args []string) error {
		from, source := splitPlace(args[0])
		to, target := splitPlace(args[1])
		if (from == "") == (to == "") || args[0] == "" || args[1] == "" {
			return errors.New("write one side as SESSION:PATH and the other as a local path; a local name with a colon needs ./ before it")
		}
		sessionID, err := client.Sessions.Find(ctx, c, from+to)
		if err != nil {
			return err
		}
		transfer := copyIn
		if from != "" {
			transfer = copyOut
		}
		written, err := transfer(ctx, c, client.HandPath(sessionID, *hand)+"/files", source, target)
		if err != nil && written.Files > 0 {
			c.Remark("The copy is incomplete: only %s arrived.", countFiles(written.Files))
		}
		if err != nil {
			return err
		}
		if c.JSON {
			return c.Result(written, "")
		}
		c.Remark("Copied %s (%s).", countFiles(written.Files), humanize.Bytes(uint64(written.Bytes)))
		return nil
	})
}

func countFiles(n int64) string {
	if n == 1 {
		return "1 file"
	}
	return humanize.Comma(n) + " files"
}

// splitPlace reads SESSION:PATH as scp reads HOST:PATH. A local path has no session.
func splitPlace(arg string) (session, path string) {
	session, path, found := strings.Cut(arg, ":")
	if !found || session == "" || strings.Contains(session, "/") {
		return "", arg
	}
	return session, path
}

func copyOut(ctx context.Context, c *client.Client, route, source, target string) (filetree.Summary, error) {
	to, err := filetree.Locate(target, filetree.SourceName(source), os.OpenRoot)
	if err != nil {
		return filetree.Summary{}, err
	}
	defer to.Parent.Close()
	to.Skipped = skipReporter(c)
	res, err := c.Conn.Open(ctx, route+"/export?"+url.Values{"path": {source}}.Encode())
	if err != nil {
		return filetree.Summary{}, err
	}
	defer res.Body.Close()
	return filetree.Unpack(bufio.NewReaderSize(res.Body, 64<<10), to)
}

// skipReporter tells of the first few files that a copy leaves out.
func skipReporter(c *client.Client) func(note string) {
	const most = 20
	count := 0
	return func(note string) {
		count++
		switch {
		case count <= most:
			c.Remark("Left out %s", terminal.Cell(note))
		case count == most+1:
			c.Remark("More files were left out.")
		}
	}
}

func copyIn(ctx context.Context, c *client.Client, route, source, target string) (written filetree.Summary, err error) {
	info, err := os.Stat(source)
	if err != nil {
		return written, err
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return written, fmt.Errorf("%s is not a file or folder; save its content to a file first", source)
	}
	body, sender := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := packLocal(sender, source, info.IsDir(), skipReporter(c))
		sender.CloseWithError(err)
		packed <- err
	}()
	query := url.Values{"path": {target}, "name": {filetree.SourceName(source)}}
	err = c.Conn.Execute(ctx, http.MethodPut, route+"?"+query.Encode(), nil, &written, apiclient.Body("application/x-tar", body))
	body.Close()
	if cause := <-packed; cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		return written, cause
	}
	return written, err
}

func packLocal(w io.Writer, source string, isFolder bool, skipped func(string)) error {
	if isFolder {
		root, err := os.OpenRoot(source)
		if err != nil {
			return err
		}
		defer root.Close()
		return filetree.PackFolder(w, root, skipped)
	}
	f, err := os.Open(source)
	if err != nil {
		return err
	}
	defer f.Close()
	return filetree.PackFile(w, f)
}
