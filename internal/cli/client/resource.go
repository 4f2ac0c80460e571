package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/cli/terminal"
)

// A Resource is a kind of object in the API. Its list, show and rm commands are generated from
// this description.
type Resource struct {
	Noun, Plural string
	Path         string    // of its list; under a parent, %s stands for that one's id
	Parent       *Resource // whose object comes first among the arguments
	Prefix       string    // of its ids
	NameField    string    // by which a person may name one instead
	Columns      []terminal.Column
	pageSize     string // if not 100
	IDOnly       bool   // nameField only describes one
	Unpaged      bool
	Archived     bool // its list can include archived ones
	ArchiveOnly  bool // the API cannot delete one
}

// At returns the path of one object.
func (r *Resource) At(id string) string { return r.Path + "/" + url.PathEscape(id) }

// Query returns the query for the first page of the list.
func (r *Resource) Query() url.Values {
	if r.Unpaged {
		return url.Values{}
	}
	return url.Values{"limit": {cmp.Or(r.pageSize, "100")}}
}

// Under returns the resource within one object of its parent.
func (r *Resource) Under(id string) *Resource {
	within := *r
	within.Path = fmt.Sprintf(r.Path, url.PathEscape(id))
	return &within
}

// All returns every object, from all pages of the list.
func (r *Resource) All(ctx context.Context, c *Client) (objects []gjson.Result, _ error) {
	err := c.Each(ctx, r.Path, r.Query(), func(object gjson.Result) bool {
		objects = append(objects, object)
		return true
	})
	return objects, err
}

// Named returns the object with the given name or id. If there is none, the result's Exists
// method reports false.
func (r *Resource) Named(ctx context.Context, c *Client, name string) (gjson.Result, error) {
	objects, err := r.All(ctx, c)
	if err != nil {
		return gjson.Result{}, err
	}
	return r.Pick(objects, name)
}

// Pick returns the object with the given name or id. It fails if several objects have that name.
func (r *Resource) Pick(objects []gjson.Result, name string) (found gjson.Result, _ error) {
	var ids []string
	for _, object := range objects {
		if id := object.Get("id").Str; id == name {
			return object, nil
		} else if object.Get(r.NameField).Str == name {
			found = object
			ids = append(ids, id)
		}
	}
	if len(ids) > 1 {
		return gjson.Result{}, fmt.Errorf("the name %q belongs to more than one %s: %s; name one by its id, or remove the others", name, r.Noun, strings.Join(ids, ", "))
	}
	return found, nil
}

// Find returns the id that an argument stands for.
func (r *Resource) Find(ctx context.Context, c *Client, given string) (string, error) {
	switch rest, isID := strings.CutPrefix(given, r.Prefix); {
	case given == "":
		return "", fmt.Errorf("the %s's id is empty", r.Noun)
	case isID && len(rest) >= 20 && !strings.ContainsAny(rest, "_- /"): // unlike a name such as env_staging
		return given, nil
	case r == Sessions && given == "last":
		page, err := c.Get(ctx, "wakeful/v1/own_sessions?limit=1")
		if id := page.Get("data.0.id").Str; err != nil || id != "" {
			return id, err
		}
		return "", errors.New("last means the newest session that you started here with this key, and there is none; " +
			"`wakeful sessions list` shows everyone's ids, and `wakeful run` starts one")
	case r == Sessions:
		return "", fmt.Errorf("%q is not a session's id, or the word last; `wakeful sessions list` shows the ids", given)
	}
	found, err := r.Named(ctx, c, given)
	if err == nil && !found.Exists() {
		err = fmt.Errorf("there is no %s %q; check the name, or list them to see the ids", r.Noun, given)
	}
	return found.Get("id").Str, err
}

// Fetch returns the object that an argument stands for.
func (r *Resource) Fetch(ctx context.Context, c *Client, given string) (gjson.Result, error) {
	id, err := r.Find(ctx, c, given)
	if err != nil {
		return gjson.Result{}, err
	}
	return c.Get(ctx, r.At(id))
}
