package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/manifest"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/format/yamlfile"
)

// applicable holds the types that a document may describe or refer to.
var applicable = map[string]*client.Resource{
	"agent": client.Agents, "environment": client.Environments, "memory_store": client.MemoryStores, "deployment": deployments, "webhook": webhooks,
	"skill": client.Skills, "vault": client.Vaults, "file": client.Files,
}

var manifestEndings = []string{"yaml", "yml", "json"}

func applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply -f FILE...",
		Short: "Create or update agents, deployments and more from YAML or JSON",
		Long: `Make agents, environments, memory stores, deployments and webhooks what some
files say, and show what changes.

A document is the API's create body with a type:

  type: agent
  name: reviewer
  model: claude-sonnet-5-6
  system: You review Go code.
  tools:
    - type: agent_toolset_20260401

An object is found by its name. What a document leaves out goes back to its
default, a repeat changes nothing, and nothing is ever deleted.`,
		Example: `  wakeful apply -f agents.yaml --dry-run
  wakeful apply -f deploy/
  wakeful agents show reviewer | sed s/opus/sonnet/ | wakeful apply -f -`,
	}
	paths := cmd.Flags().StringArrayP("file", "f", nil, "a `file`, a folder of them, or - for standard input (repeatable)")
	dryRun := cmd.Flags().Bool("dry-run", false, "show what would change, and change nothing")
	cmd.Flags().Lookup("file").Annotations = map[string][]string{cobra.BashCompFilenameExt: manifestEndings}
	var docs []*manifest.Document
	cmd.PreRunE = func(_ *cobra.Command, more []string) (err error) { // a typo needs no server
		docs, err = readManifests(append(*paths, more...))
		return err
	}
	apiCommand(cmd, nil, func(ctx context.Context, c *client.Client, _ []string) error {
		// A dry run comes first, so that a wrong name in the last document stops the first from being applied.
		results, err := (&application{Client: c, dryRun: true}).all(ctx, docs)
		if err != nil {
			return err
		} else if !*dryRun {
			results, err = (&application{Client: c}).all(ctx, docs)
		}
		return cmp.Or(c.Result(results, describeResults(results)), err)
	})
	cmd.Args = cobra.ArbitraryArgs // the rest of -f *.yaml
	return cmd
}

func readManifests(paths []string) (docs []*manifest.Document, _ error) {
	if len(paths) == 0 {
		return nil, errors.New("name a file, as in: wakeful apply -f agents.yaml")
	}
	for _, path := range paths {
		names, err := manifestsIn(path)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			found, err := readManifest(name)
			if err != nil {
				return nil, err
			}
			docs = append(docs, found...)
		}
	}
	if docs == nil {
		return nil, fmt.Errorf("there is no document in %s; `wakeful apply --help` shows one", strings.Join(paths, ", "))
	}
	return docs, manifest.Order(docs)
}

// manifestsIn returns the files in a folder, skipping hidden ones. If path is a file, it
// returns just that.
func manifestsIn(path string) (names []string, _ error) {
	if info, _ := os.Stat(path); path == "-" || info == nil || !info.IsDir() { // reading says what is wrong
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		ending := strings.TrimPrefix(strings.ToLower(filepath.Ext(entry.Name())), ".")
		if !entry.IsDir() && entry.Name()[0] != '.' && slices.Contains(manifestEndings, ending) {
			names = append(names, filepath.Join(path, entry.Name()))
		}
	}
	return names, err
}

func readManifest(name string) (_ []*manifest.Document, err error) {
	var data []byte
	if name == "-" {
		name = "standard input"
		data, err = yamlfile.ReadFrom(os.Stdin)
	} else {
		data, err = yamlfile.Read(name)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return manifest.Parse(name, data)
}

// An applyResult says what was done with one document, or would be in a dry run.
type applyResult struct {
	Type    string            `json:"type"`
	Name    string            `json:"name"`
	ID      string            `json:"id,omitempty"`
	Version int64             `json:"version,omitempty"`
	Action  string            `json:"action"` // created, updated or unchanged
	DryRun  bool              `json:"dry_run"`
	Changes []manifest.Change `json:"changes"`
}

// An application is one pass over the documents.
type application struct {
	*client.Client
	dryRun  bool
	objects map[*client.Resource][]gjson.Result // as the documents so far have left them
}

// all applies each document, and returns the results up to the first failure.
func (a *application) all(ctx context.Context, docs []*manifest.Document) ([]applyResult, error) {
	a.objects = map[*client.Resource][]gjson.Result{}
	results := []applyResult{}
	for _, d := range docs {
		done, err := a.applyDocument(ctx, d)
		if err != nil {
			return results, err
		}
		results = append(results, done)
	}
	return results, nil
}

func (a *application) applyDocument(ctx context.Context, d *manifest.Document) (applyResult, error) {
	r := applicable[d.Type]
	old, err := a.named(ctx, r, d.Name)
	if err != nil {
		return applyResult{}, err
	}
	plan, err := d.Plan(old, func(objectType, name string) (gjson.Result, error) {
		r := applicable[objectType]
		found, err := a.named(ctx, r, name)
		if err == nil && !found.Exists() {
			err = fmt.Errorf("there is no %s %q; `wakeful %s list` shows those that there are", r.Noun, name, strings.Fields(r.Plural)[0])
		}
		return found, err
	})
	if err != nil {
		return applyResult{}, err
	}

	id, route, action, post := old.Get("id").Str, r.Path, "created", a.Post
	if old.Exists() {
		route = r.At(id)
		action = "updated"
	} else if r == webhooks {
		post = a.PostForSecret
	}
	next := plan.Object
	if len(plan.Changes) == 0 {
		next = old
		action = "unchanged"
	}
	if !a.dryRun && (len(plan.Changes) > 0 || plan.HasToken) {
		if next, err = post(ctx, route, plan.Body); err != nil {
			return applyResult{}, d.Locate(client.Explain(err))
		}
		id = next.Get("id").Str
	}
	a.objects[r] = append(slices.DeleteFunc(a.objects[r], func(o gjson.Result) bool { return o.Get("id").Str == id }), next)
	return applyResult{d.Type, d.Name, id, next.Get("version").Int(), action, a.dryRun, manifest.Compare(old, next)}, nil
}

// named is [client.Resource.Named] with one listing for the whole pass.
func (a *application) named(ctx context.Context, r *client.Resource, name string) (_ gjson.Result, err error) {
	if _, listed := a.objects[r]; !listed {
		if a.objects[r], err = r.All(ctx, a.Client); err != nil {
			return gjson.Result{}, err
		}
	}
	return r.Pick(a.objects[r], name)
}

func describeResults(results []applyResult) string {
	var lines []string
	for _, o := range results {
		line := o.Type + " " + terminal.Cell(o.Name) + ": " + o.Action
		if o.DryRun && o.Action != "unchanged" {
			line = o.Type + " " + terminal.Cell(o.Name) + ": would be " + o.Action
		}
		if o.ID != "" && o.Version != 0 {
			line += fmt.Sprintf(" (%s, version %d)", o.ID, o.Version)
		} else if o.ID != "" {
			line += " (" + o.ID + ")"
		}
		if o.Type == "webhook" && o.Action == "created" && !o.DryRun { // this output is often logged
			line += "; `wakeful webhooks rotate " + o.ID + "` prints a signing secret for it"
		}
		lines = append(lines, line)
		if o.Action != "updated" {
			continue
		}
		for _, change := range o.Changes {
			lines = append(lines, "  "+strings.Join(change.Lines(), "\n  "))
		}
	}
	return cmp.Or(strings.Join(lines, "\n"), "Nothing was applied.")
}
