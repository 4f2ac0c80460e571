package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/guest/shell"
	"github.com/wakeful/wakeful/internal/wire"
)

func shellCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "shell SESSION [COMMAND...]", Short: "Open a terminal in a session's sandbox, on the record",
		Long: `Open a terminal in a session's sandbox, and exit with its shell's status. The session's
log keeps who opened it and what it showed. Its agent is not told.

To leave a terminal that does not answer, type Enter, ~ and a full stop.`,
		Example: `  wakeful sessions shell last
  wakeful sessions shell last -- top`,
	}
	hand := cmd.Flags().String("hand", wire.MainHand, "the `name` of the hand")
	return sessionCommand(cmd, func(ctx context.Context, v *client.Conversation, words []string) error {
		if v.JSON {
			return errors.New("a terminal has no JSON form; leave out --json, or use `wakeful sessions exec`")
		}
		if len(words) > 1 {
			for i := range words {
				words[i] = shell.Quote(words[i])
			}
		}
		size := terminal.WindowSize()
		query := url.Values{
			"term": {commonTerm(os.Getenv("TERM"))}, "command": {strings.Join(words, " ")},
			"rows": {strconv.Itoa(int(size.Rows))}, "columns": {strconv.Itoa(int(size.Columns))},
		}
		socket, err := v.DialStream(ctx, client.HandPath(v.SessionID, *hand)+"/terminal?"+query.Encode())
		if err != nil {
			return err
		}
		defer socket.Close()
		end, err := terminal.Attach(ctx, socket)
		switch {
		case err != nil:
			return fmt.Errorf("the terminal was closed: %w", err)
		case end.Status == nil:
			return fmt.Errorf("the terminal was closed: %s", end.Reason)
		case *end.Status != 0:
			return terminal.ExitStatus(*end.Status)
		}
		return nil
	})
}

// commonTerm replaces a terminal type that a sandbox is unlikely to know, such as xterm-kitty.
func commonTerm(term string) string {
	common := []string{"dumb", "linux", "screen", "screen-256color", "vt100", "vt220", "xterm"}
	if slices.Contains(common, term) {
		return term
	}
	return "xterm-256color"
}

func transcriptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "transcript SESSION [TERMINAL]", Short: "Print what a session's terminal showed, by default the newest",
		Example: "  wakeful sessions transcript last",
	}
	raw := cmd.Flags().Bool("raw", false, "keep the escape sequences, and the text that they erased")
	return sessionCommand(cmd, func(ctx context.Context, v *client.Conversation, ids []string) error {
		list := client.SessionTerminals.Under(v.SessionID)
		if len(ids) == 0 {
			newest, err := v.Get(ctx, list.Path+"?limit=1")
			if err != nil {
				return err
			}
			ids = []string{newest.Get("data.0.id").Str}
		}
		if ids[0] == "" {
			return fmt.Errorf("nobody has opened a terminal in session %s", v.SessionID)
		}
		var output []byte
		if err := v.Conn.Get(ctx, list.At(ids[0])+"/content", &output); err != nil {
			return err
		}
		text := string(output)
		if !*raw {
			var rendered strings.Builder
			shell.Render(&rendered, strings.NewReader(text))
			text = strings.ReplaceAll(rendered.String(), "\r\n", "\n")
		}
		if v.JSON {
			return v.Result(client.Fields{"id": ids[0], "text": text}, "")
		}
		return v.Content(text)
	})
}
