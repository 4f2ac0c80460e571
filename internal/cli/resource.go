package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"
)

// A resource is a kind of object in the API. Its list, show and rm commands follow from this.
type resource struct {
	noun, plural string
	path         string    // of its list; under a parent, %s stands for that one's id
	parent       *resource // whose object comes first among the arguments
	prefix       string    // of its ids
	nameField    string    // by which a person may name one instead
	columns      []column
	pageSize     string // if not 100
	idOnly       bool   // nameField only describes one
	unpaged      bool
	archived     bool // its list can include archived ones
	archiveOnly  bool // the API cannot delete one
}

func (r *resource) at(id string) string { return r.path + "/" + url.PathEscape(id) }

func (r *resource) query() url.Values {
	if r.unpaged {
		return url.Values{}
	}
	return url.Values{"limit": {cmp.Or(r.pageSize, "100")}}
}

// under returns the resource within one object of its parent.
func (r *resource) under(id string) *resource {
	within := *r
	within.path = fmt.Sprintf(r.path, url.PathEscape(id))
	return &within
}

func (r *resource) all(ctx context.Context, c *client) (objects []gjson.Result, _ error) {
	err := c.each(ctx, r.path, r.query(), func(object gjson.Result) bool {
		objects = append(objects, object)
		return true
	})
	return objects, err
}

// named returns the object that has a name or an id, which does not exist if there is none.
func (r *resource) named(ctx context.Context, c *client, name string) (gjson.Result, error) {
	objects, err := r.all(ctx, c)
	if err != nil {
		return gjson.Result{}, err
	}
	return r.pick(objects, name)
}

func (r *resource) pick(objects []gjson.Result, name string) (found gjson.Result, _ error) {
	var ids []string
	for _, object := range objects {
		if id := object.Get("id").Str; id == name {
			return object, nil
		} else if object.Get(r.nameField).Str == name {
			found = object
			ids = append(ids, id)
		}
	}
	if len(ids) > 1 {
		return gjson.Result{}, fmt.Errorf("the name %q belongs to more than one %s: %s; name one by its id, or remove the others", name, r.noun, strings.Join(ids, ", "))
	}
	return found, nil
}

// find returns the id that an argument stands for.
func (r *resource) find(ctx context.Context, c *client, given string) (string, error) {
	switch rest, isID := strings.CutPrefix(given, r.prefix); {
	case given == "":
		return "", fmt.Errorf("the %s's id is empty", r.noun)
	case isID && len(rest) >= 20 && !strings.ContainsAny(rest, "_- /"): // unlike a name such as env_staging
		return given, nil
	case r == sessions && given == "last":
		page, err := c.get(ctx, "wakeful/v1/own_sessions?limit=1")
		if id := page.Get("data.0.id").Str; err != nil || id != "" {
			return id, err
		}
		return "", errors.New("last means the newest session that you started here with this key, and there is none; " +
			"`wakeful sessions list` shows everyone's ids, and `wakeful run` starts one")
	case r == sessions:
		return "", fmt.Errorf("%q is not a session's id, or the word last; `wakeful sessions list` shows the ids", given)
	}
	found, err := r.named(ctx, c, given)
	if err == nil && !found.Exists() {
		err = fmt.Errorf("there is no %s %q; check the name, or list them to see the ids", r.noun, given)
	}
	return found.Get("id").Str, err
}

// command completes a command whose arguments are the parent, if there is one, and then operands.
func (r *resource) command(verb, operands, short string, do func(context.Context, *client, *resource, []string) error) *cobra.Command {
	cmd := &cobra.Command{Use: strings.TrimSpace(verb + " " + operands), Short: short}
	if r.parent != nil {
		cmd.Use = strings.TrimSpace(verb + " " + r.parent.operand() + " " + operands)
	}
	apiCommand(cmd, r.parent, func(ctx context.Context, c *client, args []string) error {
		if r.parent != nil {
			return do(ctx, c, r.under(args[0]), args[1:])
		}
		return do(ctx, c, r, args)
	})
	switch {
	case operands == "":
	case r.parent == nil && !strings.HasSuffix(operands, "..."):
		cmd.ValidArgsFunction = completeOperands(r, nil)
	default:
		cmd.ValidArgsFunction = completeOperands(cmp.Or(r.parent, r), r)
	}
	return cmd
}

func (r *resource) operand() string {
	return strings.ToUpper(r.noun[strings.LastIndex(r.noun, " ")+1:])
}

// A filter is a flag of a list, which becomes a parameter of its query.
type filter struct {
	flag, parameter, usage string
	names                  *resource // if its value is one of these
}

func (r *resource) listCommand(verb string, filters ...filter) *cobra.Command {
	var limit int
	var archived bool
	values := make([]string, len(filters))
	cmd := r.command(verb, "", "List "+r.plural, func(ctx context.Context, c *client, r *resource, _ []string) (err error) {
		if limit < 0 {
			return errors.New("--limit must not be negative; 0 lists all")
		}
		query, columns := r.query(), r.columns
		for i, f := range filters {
			if values[i] != "" && f.names != nil {
				if values[i], err = f.names.find(ctx, c, values[i]); err != nil {
					return err
				}
			}
			if values[i] != "" {
				query.Set(f.parameter, values[i])
			}
		}
		if archived || query.Get("statuses") == "terminated" { // as archiving leaves a session
			query.Set("include_archived", "true")
			columns = slices.Insert(slices.Clone(columns), 1, column{"ARCHIVED", "archived_at", asTime})
		}
		var objects []gjson.Result
		more := false
		err = c.each(ctx, r.path, query, func(object gjson.Result) bool {
			more = limit > 0 && len(objects) == limit
			if !more {
				objects = append(objects, object)
			}
			return !more
		})
		if err == nil {
			err = c.table(columns, objects)
		}
		if more {
			c.remark("There are more; --limit 0 lists them all.")
		}
		return err
	})
	if verb == "list" {
		cmd.Aliases = []string{"ls"}
	}
	cmd.Flags().IntVar(&limit, "limit", 100, "the most to list, or 0 for all")
	if r.archived {
		cmd.Flags().BoolVar(&archived, "archived", false, "list archived ones too")
	}
	for i, f := range filters {
		cmd.Flags().StringVar(&values[i], f.flag, "", f.usage)
	}
	return cmd
}

func (r *resource) showCommand() *cobra.Command {
	return r.command("show", r.operand(), "Show one "+r.noun+" in full", func(ctx context.Context, c *client, r *resource, args []string) error {
		object, err := r.fetch(ctx, c, args[0])
		if err != nil {
			return err
		}
		return c.object(object)
	})
}

func (r *resource) fetch(ctx context.Context, c *client, given string) (gjson.Result, error) {
	id, err := r.find(ctx, c, given)
	if err != nil {
		return gjson.Result{}, err
	}
	return c.get(ctx, r.at(id))
}

// removeCommand finds all its objects before it removes any, so that a typo removes nothing.
func (r *resource) removeCommand() *cobra.Command {
	short, archive := "Delete "+r.plural+" for good", r.archiveOnly
	if archive {
		short = "Archive " + r.plural + ", which cannot be deleted"
	}
	cmd := r.command("rm", r.operand()+"...", short, func(ctx context.Context, c *client, r *resource, args []string) (err error) {
		for i, given := range args {
			if args[i], err = r.find(ctx, c, given); err != nil {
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
				reply, err = c.post(ctx, r.at(id)+"/archive", fields{})
			} else {
				reply, err = c.delete(ctx, r.at(id))
			}
			if err != nil {
				break
			}
			replies = append(replies, reply)
			if !c.json {
				fmt.Fprintf(c.out, "%s the %s %s.\n", done, r.noun, cell(id))
			}
		}
		if c.json {
			return cmp.Or(err, c.result(raws(replies), ""))
		}
		return err
	})
	if r.archived && !r.archiveOnly {
		cmd.Flags().BoolVar(&archive, "archive", false, "archive instead, which keeps the record")
	}
	return cmd
}

// commands returns list, show and rm, and then the others.
func (r *resource) commands(filters []filter, others ...*cobra.Command) []*cobra.Command {
	return append([]*cobra.Command{r.listCommand("list", filters...), r.showCommand(), r.removeCommand()}, others...)
}
