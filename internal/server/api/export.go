package api

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/wakeful/wakeful/internal/service/export"
	"github.com/wakeful/wakeful/internal/service/fork"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

// importLimit is how long an import may take in all.
const importLimit = 2 * time.Hour

func (a *api) exportSession(w http.ResponseWriter, r *request) error {
	// No other GET shows a workdir's files.
	if role := r.caller().Role; role != wire.Admin && role != wire.Member {
		return refusal.Forbidden("an export holds the session's files, so it takes a member or admin key, and this one is %s", role)
	}
	q := parseQuery(r)
	eventID := q.text("event_id")
	if err := q.done(); err != nil {
		return err
	}
	s, source, err := a.Forks.OpenSession(r.Context(), r.tenant, r.id(), eventID)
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
	err = export.Write(out, source, fork.LabelsOf(s))
	if err == nil {
		err = out.Flush()
	}
	if err != nil {
		a.abort(w, r, err)
	}
	return nil
}

func parsePlacement(q *query) (p export.Placement, err error) {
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

	var finish func(*store.Tx) (*copiedSession, error)
	if !seen {
		c, err := a.Imports.Unpack(ctx, r.tenant, body, place)
		if c != nil {
			defer c.Close()
		}
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return refusal.Invalid("the import took longer than the limit of %v", importLimit)
		} else if err != nil {
			return err
		}
		finish = func(tx *store.Tx) (*copiedSession, error) {
			s, err := a.Imports.Import(tx, c, place)
			return showCopy(s, c), err
		}
	}
	if _, err := io.Copy(io.Discard, body); err != nil { // the fingerprint covers the whole body
		return refusal.Invalid("the body could not be read: %v", err)
	}
	_, hash, _ := idempotency(r, sum.Sum(wire.JSON(place)), nil) // the key was validated above
	return publish(w, r, key, hash, finish)
}
