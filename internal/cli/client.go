package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

// A client is one run of a command that uses the public API.
type client struct {
	printer
	settings *settings
	conn     *connection // replaced if the server is
}

// An action is what a command does once it is connected. Its context ends at Ctrl-C.
type action func(ctx context.Context, c *client, args []string) error

// apiCommand completes a command that is a client of the API. Its Use says which
// arguments it takes, and first is the resource that the first of them names, if any.
func apiCommand(cmd *cobra.Command, first *resource, do action) *cobra.Command {
	addServerChoice(cmd)
	c := new(client)
	c.addFlag(cmd)
	cmd.Args = argsOfUse
	if first != nil {
		cmd.ValidArgsFunction = completeOperands(first, nil)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		c.settings = chosenSettings(cmd)
		if err := c.settings.load(); err != nil {
			return err
		}
		if c.conn, err = connect(cmd.Context(), c.settings); err != nil {
			return err
		}
		ctx, stop := untilSignal(cmd.Context())
		defer stop()
		if first != nil {
			args[0], err = first.find(ctx, c, args[0])
		}
		if err == nil {
			err = do(ctx, c, args)
		}
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			err = errInterrupted
		}
		return errors.Join(explain(err), c.conn.close())
	}
	return cmd
}

// serverChoice names the settings that say which server a command is for.
var serverChoice = []string{"config", "data", "database", "url"}

// Every start builds every command. A whole set of settings for each would take a
// quarter of that time, so they copy these flags, and only the one that runs gets a set.
var flagTemplates = sync.OnceValue(func() *pflag.FlagSet { return someSettings(new(cobra.Command)).all })

func addServerChoice(cmd *cobra.Command) {
	for _, name := range serverChoice {
		template := flagTemplates().Lookup(name)
		cmd.Flags().String(name, template.DefValue, template.Usage)
	}
}

// chosenSettings returns settings, not yet loaded, with the server that a command's flags choose.
func chosenSettings(cmd *cobra.Command) *settings {
	s := someSettings(new(cobra.Command))
	for _, name := range serverChoice {
		if cmd.Flags().Changed(name) {
			_ = set(s.all.Lookup(name), cmd.Flags().Lookup(name).Value.String()) // they are all text
		}
	}
	return s
}

// group returns a command that only holds others.
func group(name, short, example string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Example: example, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }, // without it, Args is not checked
	}
	cmd.AddCommand(commands...)
	return cmd
}

// argsOfUse holds a command to its Use, in which [A] is optional and A... repeats.
// It repeats no argument, since one too many may be a secret.
func argsOfUse(cmd *cobra.Command, args []string) error {
	words := strings.Fields(strings.Replace(cmd.Use, " -- ", " ", 1))[1:]
	if len(args) < len(words)-strings.Count(cmd.Use, "[") || len(args) > len(words) && !strings.Contains(cmd.Use, "...") {
		return fmt.Errorf("write it as `%s %s`; --help says more", cmd.Parent().CommandPath(), cmd.Use)
	}
	return nil
}

var errInterrupted = errors.New("interrupted")

// errTerminated is the cause of a context that SIGTERM ended, after which no person is asked anything.
var errTerminated = fmt.Errorf("terminated: %w", context.Canceled)

// untilSignal returns a context that ends at Ctrl-C or SIGTERM. A second signal ends the process at once.
func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		defer signal.Stop(signals)
		select {
		case got := <-signals:
			if got == syscall.SIGTERM {
				cancel(errTerminated)
			}
			cancel(nil)
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

func terminated(ctx context.Context) bool { return errors.Is(context.Cause(ctx), errTerminated) }

// fields is a request's body.
type fields = map[string]any

// do makes a request. If the server has gone and another has its place, as when
// it belonged to an earlier command in a pipeline, it asks that one.
func (c *client) do(ctx context.Context, method, path string, body any, opts ...option.RequestOption) (gjson.Result, error) {
	var reply []byte
	err := c.conn.Execute(ctx, method, path, body, &reply, opts...)
	if _, lost := errors.AsType[*url.Error](err); lost && ctx.Err() == nil && c.settings != nil {
		if next, _ := c.conn.reconnect(ctx, c.settings); next != nil && (next.url != c.conn.url || next.embedded != c.conn.embedded) { // else the first error says more
			c.conn = next
			err = c.conn.Execute(ctx, method, path, body, &reply, opts...)
		}
	}
	return gjson.ParseBytes(reply), err
}

func (c *client) get(ctx context.Context, path string) (gjson.Result, error) {
	return c.do(ctx, http.MethodGet, path, nil)
}

// post has its effect once, however often it is retried.
func (c *client) post(ctx context.Context, path string, body any) (gjson.Result, error) {
	return c.do(ctx, http.MethodPost, path, []byte(wire.JSON(body)), option.WithHeader("Idempotency-Key", ids.New("cli")))
}

// postForSecret is post for a reply that the server does not store, and so cannot repeat.
func (c *client) postForSecret(ctx context.Context, path string, body any) (gjson.Result, error) {
	return c.do(ctx, http.MethodPost, path, []byte(wire.JSON(body)), option.WithMaxRetries(0))
}

func (c *client) delete(ctx context.Context, path string) (gjson.Result, error) {
	return c.do(ctx, http.MethodDelete, path, nil)
}

// each visits a list's objects, page after page, until visit returns false.
func (c *client) each(ctx context.Context, path string, query url.Values, visit func(gjson.Result) bool) error {
	for {
		page, err := c.get(ctx, path+"?"+query.Encode())
		if err != nil {
			return err
		}
		for _, object := range page.Get("data").Array() {
			if !visit(object) {
				return nil
			}
		}
		query.Set("page", page.Get("next_page").Str)
		if query.Get("page") == "" {
			return nil
		}
	}
}

// execute runs a command in one of a session's sandboxes, unseen by its agent.
func (c *client) execute(ctx context.Context, sessionID, hand, command string) (gjson.Result, error) {
	return c.post(ctx, "wakeful/"+sessions.at(sessionID)+"/hands/"+url.PathEscape(hand)+"/execute", fields{"name": "bash", "input": fields{"command": command}})
}
