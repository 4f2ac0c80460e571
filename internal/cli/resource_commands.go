package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/terminal"
)

// resourceCommand sets up a command whose first argument is the parent object, if the resource has one.
func resourceCommand(r *client.Resource, verb, operands, short string, do func(context.Context, *client.Client, *client.Resource, []string) error) *cobra.Command {
	cmd := &cobra.Command{Use: strings.TrimSpace(verb + " " + operands), Short: short}
	if r.Parent != nil {
		cmd.Use = strings.TrimSpace(verb + " " + operandOf(r.Parent) + " " + operands)
	}
	apiCommand(cmd, r.Parent, func(ctx context.Context, c *client.Client, args []string) error {
		if r.Parent != nil {
			return do(ctx, c, r.Under(args[0]), args[1:])
		}
		return do(ctx, c, r, args)
	})
	switch {
	case operands == "":
	case r.Parent == nil && !strings.HasSuffix(operands, "..."):
		cmd.ValidArgsFunction = completeOperands(r, nil)
	default:
		cmd.ValidArgsFunction = completeOperands(cmp.Or(r.Parent, r), r)
	}
	return cmd
}

func operandOf(r *client.Resource) string {
	return strings.ToUpper(r.Noun[strings.LastIndex(r.Noun, " ")+1:])
}

// A filter is a flag of a list, which becomes a parameter of its query.
type filter struct {
	flag, parameter, usage string
	names                  *client.Resource // if its value is one of these
}

func listCommand(r *client.Resource, verb string, filters ...filter) *cobra.Command {
	var limit int
	var archived bool
	values := make([]string, len(filters))
	cmd := resourceCommand(r, verb, "", "List "+r.Plural, func(ctx context.Context, c *client.Client, r *client.Resource, _ []string) (err error) {
		if limit < 0 {
			return errors.New("--limit must not be negative; 0 lists all")
		}
		query, columns := r.Query(), r.Columns
		for i, f := range filters {
			if values[i] != "" && f.names != nil {
				if values[i], err = f.names.Find(ctx, c, values[i]); err != nil {
					return err
				}
			}
			if values[i] != "" {
				query.Set(f.parameter, values[i])
			}
		}
		if archived || query.Get("statuses") == "terminated" { // as archiving leaves a session
			query.Set("include_archived", "true")
			columns = slices.Insert(slices.Clone(columns), 1, terminal.Column{Title: "ARCHIVED", Path: "archived_at", Format: terminal.AsTime})
		}
		var objects []gjson.Result
		more := false
		err = c.Each(ctx, r.Path, query, func(object gjson.Result) bool {
			more = limit > 0 && len(objects) == limit
			if !more {
				objects = append(objects, object)
			}
			return !more
		})
		if err == nil {
			err = c.Table(columns, objects)
		}
		if more {
			c.Remark("There are more; --limit 0 lists them all.")
		}
		return err
	})
	if verb == "list" {
		cmd.Aliases = []string{"ls"}
	}
	cmd.Flags().IntVar(&limit, "limit", 100, "the most to list, or 0 for all")
	if r.Archived {
		cmd.Flags().BoolVar(&archived, "archived", false, "list archived ones too")
	}
	for i, f := range filters {
		cmd.Flags().StringVar(&values[i], f.flag, "", f.usage)
	}
	return cmd
}

func showCommand(r *client.Resource) *cobra.Command {
	return resourceCommand(r, "show", operandOf(r), "Show one "+r.Noun+" in full", func(ctx context.Context, c *client.Client, r *client.Resource, args []string) error {
		object, err := r.Fetch(ctx, c, args[0])
		if err != nil {
			return err
		}
		return c.Object(object)
	})
}

// removeCommand finds all its objects before it removes any, so that a typo removes nothing.
func removeCommand(r *client.Resource) *cobra.Command {
	short, archive := "Delete "+r.Plural+" for good", r.ArchiveOnly
	if archive {
		short = "Archive " + r.Plural + ", which cannot be deleted"
	}
	cmd := resourceCommand(r, "rm", operandOf(r)+"...", short, func(ctx context.Context, c *client.Client, r *client.Resource, args []string) (err error) {
		for i, given := range args {
			if args[i], err = r.Find(ctx, c, given); err != nil {
				return err
			}
		}
		var replies []gjson.Result
		for i, id := range args {
			if slices.Index(args, id) < i {
				continue
			}
			var reply gjson.Result
			done := "Deleted"
			if archive {
				done = "Archived"
				reply, err = c.Post(ctx, r.At(id)+"/archive", client.Fields{})
			} else {
				reply, err = c.Delete(ctx, r.At(id))
			}
			if err != nil {
				break
			}
			replies = append(replies, reply)
			if !c.JSON {
				fmt.Fprintf(c.Stdout, "%s the %s %s.\n", done, r.Noun, terminal.Cell(id))
			}
		}
		if c.JSON {
			return cmp.Or(err, c.Result(terminal.Raws(replies), ""))
		}
		return err
	})
	if r.Archived && !r.ArchiveOnly {
		cmd.Flags().BoolVar(&archive, "archive", false, "archive instead, which keeps the record")
	}
	return cmd
}

// standardCommands returns list, show and rm, and then the others.
func standardCommands(r *client.Resource, filters []filter, others ...*cobra.Command) []*cobra.Command {
	return append([]*cobra.Command{listCommand(r, "list", filters...), showCommand(r), removeCommand(r)}, others...)
}

// createCommand is for a resource that needs only a name.
func createCommand(r *client.Resource) *cobra.Command {
	cmd := &cobra.Command{Use: "create NAME", Short: "Create one " + r.Noun + ", and print its id"}
	return apiCommand(cmd, nil, func(ctx context.Context, c *client.Client, args []string) error {
		return c.PrintID(c.Post(ctx, r.Path, client.Fields{r.NameField: args[0]}))
	})
}

// switchCommand posts a fixed body to one object's path, with a suffix.
func switchCommand(r *client.Resource, verb, short, done, suffix string, body client.Fields) *cobra.Command {
	return apiCommand(&cobra.Command{Use: verb + " " + operandOf(r), Short: short}, r, func(ctx context.Context, c *client.Client, args []string) error {
		object, err := c.Post(ctx, r.At(args[0])+suffix, body)
		if err != nil {
			return err
		}
		return c.Result(terminal.Raw(object), done+" the "+r.Noun+" "+terminal.Cell(args[0])+".")
	})
}
