package api

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/wakeful/wakeful/internal/hands"
	"github.com/wakeful/wakeful/internal/service/archive"
	"github.com/wakeful/wakeful/internal/service/fork"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// importLimit is how long an import may take in all.
const importLimit = 2 * time.Hour

func (a *api) exportSession(w http.ResponseWriter, r *request) error {
	// No other GET shows a workspace's files.
	if role := r.caller().Role; role != wire.Admin && role != wire.Member {
		return forbidden("an export holds the session's files, so it takes a member or admin key, and this one is %s", role)
	}
	q := parseQuery(r)
	eventID := q.text("event_id")
	if err := q.done(); err != nil {
		return err
	}
	s, source, err := openSource(r, eventID)
	if err != nil {
		return err
	}
	if err := source.ListOutputs(); err != nil {
		return err
	}
	if caveat := source.Caveat(); caveat != "" {
		w.Header().Set("Wakeful-Files-Warning", "The archive's "+caveat)
	}
	offerDownload(w, "application/x-tar", s.ID+".tar")
	if r.Method == http.MethodHead {
		return nil
	}
	out := bufio.NewWriterSize(paced{w, r}, 64<<10)
	if err = archive.Write(out, source, labelsOf(s)); err == nil {
		err = out.Flush()
	}
	if err != nil {
		a.abort(w, r, err)
	}
	return nil
}

// A placement is what an archive cannot say of the session that it becomes.
type placement struct {
	EnvironmentID string               `json:"environment_id" is:"required,min=1,max=128"`
	VaultIDs      []string             `json:"vault_ids" is:"max=50"`
	Model         *session.ModelConfig `json:"model"`
}

func parsePlacement(q *query) (p placement, err error) {
	given := map[string]any{"environment_id": q.text("environment_id"), "vault_ids": append(q.take("vault_ids[]"), q.take("vault_ids")...)}
	q.known = append(q.known, "vault_ids[]")
	if id := q.text("model"); id != "" {
		given["model"] = id
	}
	if err := q.done(); err != nil {
		return p, err
	}
	return p, wire.Decode(wire.JSON(given), &p)
}

// check returns the warnings that a session of these servers starts with.
func (p placement) check(v store.View, servers []session.MCPServer) ([]session.Entry, error) {
	env, err := usableEnvironment(v, p.EnvironmentID)
	if err != nil {
		return nil, err
	}
	return checkVaults(v, p.VaultIDs, servers, env.Networking())
}

func (a *api) importSession(w http.ResponseWriter, r *request) error {
	ctx, cancel := context.WithTimeout(r.Context(), importLimit)
	defer cancel()
	r.Request = r.WithContext(ctx)
	place, err := parsePlacement(parseQuery(r))
	if err != nil {
		return err
	}
	key, _, err := idempotency(r, nil, nil)
	if err != nil {
		return err
	}
	seen, err := hasReceipt(r, key)
	if err != nil {
		return err
	}
	sum := sha256.New()
	body := io.TeeReader(paced{w, r}, sum)

	var settle func(*store.Tx) (*copiedSession, error)
	if !seen {
		c, err := a.unpack(r, body, place)
		if c != nil {
			defer c.Close()
		}
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return invalid("the import took longer than the limit of %v", importLimit)
		} else if err != nil {
			return err
		}
		settle = func(tx *store.Tx) (*copiedSession, error) {
			s, err := a.settleImport(tx, c, place)
			return showCopy(s, c), err
		}
	}
	if _, err := io.Copy(io.Discard, body); err != nil { // the fingerprint is of all of it
		return invalid("the body could not be read: %v", err)
	}
	_, hash, _ := idempotency(r, sum.Sum(wire.JSON(place)), nil) // the key has passed
	return publish(w, r, key, hash, settle)
}

// unpack reads an archive into a copy, which is to be closed even after an error.
func (a *api) unpack(r *request, body io.Reader, place placement) (*fork.Copy, error) {
	if _, err := place.check(r.view(), nil); err != nil { // ahead of a long upload
		return nil, err
	}
	in, err := archive.Open(body, cmp.Or(a.WorkspaceSize, hands.DefaultWorkspaceSize))
	if err != nil {
		return nil, err
	}
	c, err := fork.Begin(r.Context(), r.store, r.workspace, in.Labels)
	if err != nil {
		return nil, err
	}
	c.Imported = true
	if err := in.Read(r.Context(), c); err != nil {
		return c, err
	}
	if err = c.End(in.Origin); errors.Is(err, store.ErrBadEntry) {
		err = wire.Invalid("archive", "%v", err)
	}
	return c, err
}

func (a *api) settleImport(tx *store.Tx, c *fork.Copy, place placement) (*wire.Session, error) {
	if name := c.State().Harness; name != "" && !slices.Contains(a.Harnesses, name) {
		return nil, wire.Invalid("archive", "its session runs on the harness %s, which this server does not have", wire.Quote(name))
	}
	s := *c.Session // a transaction may run twice
	s.EnvironmentID = place.EnvironmentID
	s.VaultIDs = append([]string{}, place.VaultIDs...)
	warnings, err := place.check(tx.View, s.Agent.AllMCPServers())
	if err != nil {
		return nil, err
	}
	if err := a.remodel(&s, place.Model); err != nil {
		return nil, err
	}
	a.noteMissingTools(s.ID, s.Agent.Tools)
	// An archive's ids are not this server's word, so they attach nothing.
	left, err := keepMounts(&s, func(wire.Resource) (bool, error) { return false, nil })
	if err != nil {
		return nil, err
	}
	warnings = append(warnings, left...)
	head, err := tx.Publish(c.Draft, &s)
	if err == nil {
		err = a.placeCopy(tx, head, &s)
	}
	if err == nil {
		err = tx.ShowOutputs(s.ID)
	}
	if err != nil {
		return nil, err
	}
	// On this the harness holds the archive's last prefix against the agent, so
	// that the model, system prompt and tools in use are those that clients see.
	updated := session.NewEvent(session.Updated, session.Update{Agent: &s.Agent})
	if _, err := tx.Append(head, append(warnings, updated)...); err != nil {
		return nil, err
	}
	head.Describe(&s)
	return &s, nil
}
