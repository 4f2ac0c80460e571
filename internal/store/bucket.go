package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/store/s3"
)

// With a bucket, the rows still decide what exists. An object that no blob refers to is
// called loose, and is deleted when it is due. An object is recorded as loose before it is
// uploaded. The transaction that gives it to a blob removes that record, and the transaction
// that deletes the blob adds it again. So a crash leaks no object.
const (
	looseLife   = time.Hour        // how long an upload may stay loose before it is deleted
	looseMargin = 10 * time.Minute // the end of looseLife, in which a blob may no longer adopt it
	transfers   = 16               // concurrent transfers for one batch
	sampleSize  = 32               // how many objects to look for when the bucket's address changes

	// downloadInWrite limits a download inside a transaction, because other writes wait
	// behind it.
	downloadInWrite = 3 * time.Second
)

// noteTransfer returns the error to report for a transfer, and logs when an outage of the
// bucket begins or ends.
func (s *Store) noteTransfer(ctx context.Context, err error) error {
	switch {
	case err == nil:
		s.bucketHealth.recovered()
	case errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	case errors.Is(err, s3.ErrUnavailable):
		return s.bucketHealth.note(&Outage{"the blob store cannot be reached", err})
	}
	return err
}

// offload uploads the blobs of a batch that the tenant lacks, if there is a bucket.
func (s *Store) offload(ctx context.Context, tenant string, batch []packed) error {
	if s.bucket == nil {
		return nil
	}
	v := s.View(ctx, tenant)
	var fresh, known []*packed
	for i := range batch {
		p := &batch[i]
		if p.offered {
			continue
		}
		err := v.row(`SELECT object FROM blob_contents WHERE workspace_id = $1 AND hash = $2`, tenant, p.hash[:]).scan(&p.replaces)
		switch {
		case errors.Is(err, ErrNotFound):
			fresh = append(fresh, p)
		case err != nil:
			return err
		case p.replaces != "":
			known = append(known, p)
		}
	}
	unsafe, err := v.needingReplacement(known)
	if err != nil {
		return err
	}
	if err := s.upload(ctx, tenant, append(fresh, unsafe...)); err != nil {
		return err
	}
	for i := range batch {
		batch[i].offered = true
	}
	return nil
}

// needingReplacement returns the stored blobs whose object cannot be relied on, because the
// bucket has lost it or another database may delete it.
func (v View) needingReplacement(known []*packed) ([]*packed, error) {
	if len(known) == 0 {
		return nil, nil
	}
	o, err := v.ownership()
	if err != nil {
		return nil, err
	}
	err = inParallel(v.ctx, known, func(ctx context.Context, p *packed) error {
		if !o.owns(p.replaces) {
			return nil
		}
		found, err := v.store.bucket.Has(ctx, p.replaces)
		if found {
			p.replaces = ""
		}
		return err
	})
	return slices.DeleteFunc(known, func(p *packed) bool { return p.replaces == "" }), v.store.noteTransfer(v.ctx, err)
}

func (s *Store) upload(ctx context.Context, tenant string, batch []*packed) error {
	if len(batch) == 0 {
		return nil
	}
	o, err := s.View(ctx, "").ownership()
	if err != nil {
		return err
	}
	var c clause
	var rows []string
	due := "{now} + " + c.bind(looseLife.Microseconds())
	for _, p := range batch {
		p.object = o.newObject(tenant)
		rows = append(rows, "("+c.bind(p.object)+", "+due+")")
	}
	if err := s.exec(ctx, `INSERT INTO loose_objects (name, due) VALUES `+strings.Join(rows, ", "), c.args...); err != nil {
		return err
	}
	return s.noteTransfer(ctx, inParallel(ctx, batch, func(ctx context.Context, p *packed) error { return s.bucket.Put(ctx, p.object, p.data) }))
}

func inParallel[T any](ctx context.Context, items []T, transfer func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(transfers)
	for _, item := range items {
		group.Go(func() error { return transfer(ctx, item) })
	}
	return group.Wait()
}

// adopt returns what to store in a blob's row: the name of its uploaded object, or else its
// data if it was not uploaded or the upload is too old.
func (tx *Tx) adopt(p packed) (data []byte, object string, err error) {
	if p.object != "" {
		taken, err := tx.changes(`DELETE FROM loose_objects WHERE name = $1 AND due > {now} + $2`, p.object, looseMargin.Microseconds())
		if err != nil || taken > 0 {
			return []byte{}, p.object, err
		}
	}
	return p.data, "", nil
}

// keepOrAbandon handles the upload of a blob that is already stored. If the blob still has
// the object that the upload was meant to replace, the upload replaces it. Otherwise the
// upload is due for deletion at once.
func (tx *Tx) keepOrAbandon(p packed) error {
	if p.object == "" {
		return nil
	}
	var present string
	err := tx.row(`SELECT object FROM blob_contents WHERE workspace_id = $1 AND hash = $2`, tx.tenant, p.hash[:]).scan(&present)
	if err != nil {
		return err
	}
	if present == "" || present != p.replaces {
		return tx.exec(`UPDATE loose_objects SET due = 0 WHERE name = $1`, p.object)
	}
	return tx.replaceObject(p)
}

// replaceObject points a stored blob at its upload, in place of its data or its old object.
func (tx *Tx) replaceObject(p packed) error {
	data, object, err := tx.adopt(p)
	if err != nil {
		return err
	}
	err = tx.exec(`UPDATE blob_contents SET data = $3, object = $4, object_size = $5 WHERE workspace_id = $1 AND hash = $2`,
		tx.tenant, p.hash[:], data, object, len(p.data)-len(data))
	if err != nil || p.replaces == "" {
		return err
	}
	return tx.exec(`INSERT INTO loose_objects (name, due) VALUES ($1, 0)`, p.replaces)
}

// ErrObjectLost means that the bucket lacks a blob's object. It is a [blob.ErrMissing].
var ErrObjectLost = fmt.Errorf("%w: the bucket has lost an object", blob.ErrMissing)

var errNoBucket = errors.New("some blobs are in an S3 bucket; name it with --blobs")

func (v View) download(object string) ([]byte, error) {
	s, ctx := v.store, v.ctx
	if s.bucket == nil {
		return nil, errNoBucket
	}
	if v.writing {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, downloadInWrite)
		defer cancel()
	}
	data, err := s.bucket.Get(ctx, object, 2*blob.MaxData)
	if errors.Is(err, s3.ErrNotFound) {
		s.lostObjects.add(v.tenant, object)
		err = fmt.Errorf("%w, %s", ErrObjectLost, object)
	}
	return data, s.noteTransfer(ctx, err)
}

// collectObjects deletes the loose objects that are due, except those that this database
// does not own.
func (s *Store) collectObjects(ctx context.Context) error {
	v := s.View(ctx, "")
	for s.bucket != nil {
		due, err := v.column(`SELECT name FROM loose_objects WHERE due <= (SELECT {now}) LIMIT $1`, blobsPerWrite)
		if err != nil || len(due) == 0 {
			return err
		}
		o, err := v.ownership()
		if err != nil {
			return err
		}
		var own, inherited []string
		for _, name := range due {
			if o.owns(name) {
				own = append(own, name)
			} else {
				inherited = append(inherited, name)
			}
		}
		if err := s.noteTransfer(ctx, inParallel(ctx, own, s.bucket.Delete)); err != nil {
			return err
		}
		if err := s.changeLoose(ctx, `DELETE FROM loose_objects`, own); err != nil {
			return err
		}
		if err := s.changeLoose(ctx, fmt.Sprint(`UPDATE loose_objects SET due = `, spared), inherited); err != nil {
			return err
		}
		if len(inherited) > 0 && !s.warnedOfSpared.Load() {
			if err := s.WarnOfSparedObjects(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) changeLoose(ctx context.Context, statement string, names []string) error {
	if len(names) == 0 {
		return nil
	}
	var c clause
	c.andIn("name", names)
	return s.exec(ctx, statement+` WHERE `+c.conditions[0], c.args...)
}

// CheckBucket fails unless this node has the bucket that the rows refer to, and may use it.
// Missing objects are an error only if the bucket's address is new and none of a sample of
// objects is there.
func (s *Store) CheckBucket(ctx context.Context) error {
	v := s.View(ctx, "")
	sample, err := v.column(`SELECT object FROM blob_contents WHERE object <> '' LIMIT $1`, sampleSize)
	switch {
	case err != nil:
		return err
	case s.bucket == nil && len(sample) > 0:
		return errNoBucket
	case s.bucket == nil:
		return nil
	}
	if err := s.bucket.Probe(ctx); err != nil {
		return fmt.Errorf("blobs: %w", err)
	}
	var last string
	if err := v.row(`SELECT bucket FROM ownership`).scan(&last); err != nil || last == s.bucket.Address() {
		return err
	}
	found, err := s.bucketHasAny(ctx, sample)
	switch {
	case err != nil:
		return err
	case found || len(sample) == 0:
		return s.exec(ctx, `UPDATE ownership SET bucket = $1`, s.bucket.Address())
	case last == "" && len(sample) == 1:
		return nil // with no address on record, one object says too little
	}
	return errors.New("blobs: the bucket has none of the database's objects; name the bucket and prefix that the database has been used with")
}

func (s *Store) bucketHasAny(ctx context.Context, objects []string) (bool, error) {
	for _, object := range objects {
		if found, err := s.bucket.Has(ctx, object); found || err != nil {
			return found, s.noteTransfer(ctx, err)
		}
	}
	return false, nil
}
