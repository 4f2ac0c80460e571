package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/settings"
	"github.com/wakeful/wakeful/internal/cli/terminal"
)

// An action is what a command does once it is connected. Its context ends at Ctrl-C.
type action func(ctx context.Context, c *client.Client, args []string) error

// apiCommand makes cmd a client of the API. cmd.Use declares the arguments. If the first
// argument names an object, first is that object's resource.
func apiCommand(cmd *cobra.Command, first *client.Resource, do action) *cobra.Command {
	settings.AddServerChoice(cmd)
	c := new(client.Client)
	c.AddFlag(cmd)
	cmd.Args = argsOfUse
	if first != nil {
		cmd.ValidArgsFunction = completeOperands(first, nil)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		c.Settings = settings.Chosen(cmd)
		if err := c.Settings.Load(); err != nil {
			return err
		}
		if c.Conn, err = client.Connect(cmd.Context(), c.Settings); err != nil {
			return err
		}
		ctx, stop := terminal.UntilSignal(cmd.Context())
		defer stop()
		if first != nil {
			args[0], err = first.Find(ctx, c, args[0])
		}
		if err == nil {
			err = do(ctx, c, args)
		}
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			err = terminal.ErrInterrupted
		}
		return errors.Join(client.Explain(err), c.Conn.Close())
	}
	return cmd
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

// argsOfUse checks the arguments against cmd.Use, in which [A] is optional and A... repeats.
// Its errors never quote an argument, because an extra one may be a secret.
func argsOfUse(cmd *cobra.Command, args []string) error {
	words := strings.Fields(strings.Replace(cmd.Use, " -- ", " ", 1))[1:]
	if len(args) < len(words)-strings.Count(cmd.Use, "[") || len(args) > len(words) && !strings.Contains(cmd.Use, "...") {
		return fmt.Errorf("write it as `%s %s`; --help says more", cmd.Parent().CommandPath(), cmd.Use)
	}
	return nil
}
