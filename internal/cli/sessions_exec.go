package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/guest/shell"
	"github.com/wakeful/wakeful/internal/wire"
)

func execCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "exec SESSION -- COMMAND...", Short: "Run a command in a session's sandbox, unseen by its agent",
		Long: "Run a command in a session's sandbox, unseen by its agent, and exit with its status.\nOne argument is a line for bash; several are a program and its arguments.",
		Example: `  wakeful sessions exec last -- ls -la
  wakeful sessions exec last 'git log | head'
  wakeful sessions exec last -- tar -cz build > build.tar.gz`,
	}
	hand := cmd.Flags().String("hand", wire.MainHand, "the `name` of the hand")
	return sessionCommand(cmd, func(ctx context.Context, v *client.Conversation, words []string) error {
		for i := range words {
			if len(words) > 1 {
				words[i] = shell.Quote(words[i])
			}
		}
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a closed output must not skip the cleaning up

		c := &capture{Client: v.Client, sessionID: v.SessionID, hand: *hand}
		run := execPlain
		if v.JSON {
			run = execJSON
		}
		c.interleave = v.JSON || sameFile(c.Stdout, c.Stderr)
		status, err := run(ctx, c, strings.Join(words, " "))
		for _, note := range c.notes {
			v.Remark("%s", note)
		}
		switch {
		case errors.Is(err, syscall.EPIPE):
			return terminal.ExitStatus(128 + int(syscall.SIGPIPE))
		case err == nil && status != 0:
			return terminal.ExitStatus(status)
		}
		return err
	})
}

// sameFile reports whether two streams go to one terminal, pipe or file.
func sameFile(a, b io.Writer) bool {
	var infos []os.FileInfo
	for _, stream := range []io.Writer{a, b} {
		file, isFile := stream.(*os.File)
		if !isFile {
			return false
		}
		info, err := file.Stat()
		if err != nil {
			return false
		}
		infos = append(infos, info)
	}
	return os.SameFile(infos[0], infos[1])
}

// execPlain copies the command's stdout and stderr byte for byte. A terminal gets printable text only.
func execPlain(ctx context.Context, c *capture, command string) (int, error) {
	streams := []io.Writer{c.Stdout, c.Stderr}
	for i, stream := range streams {
		if terminal.IsTerminal(stream) {
			var text strings.Builder
			streams[i] = &text
			defer func() { _ = (&terminal.Printer{Stdout: stream}).Content(text.String()) }() // a terminal that has gone needs no telling
		}
	}
	return c.run(ctx, command, streams[0], streams[1])
}

// execJSON prints the result as JSON, with the user's command and its full output in place of
// the capture script's.
func execJSON(ctx context.Context, c *capture, command string) (int, error) {
	var output bytes.Buffer
	status, err := c.run(ctx, command, &output, &output)
	if err != nil {
		return 0, err
	}
	if !utf8.Valid(output.Bytes()) {
		return 0, errors.New("the output is not UTF-8 text, which JSON cannot hold; leave out --json")
	}
	var execution client.Fields
	if err := json.Unmarshal([]byte(c.execution.Raw), &execution); err != nil {
		return 0, err
	}
	execution["input"] = client.Fields{"command": command}
	execution["content"] = []client.Fields{{"type": "text", "text": output.String()}}
	execution["is_error"] = status != 0
	return status, c.Result(execution, "")
}
