package store

import (
	"context"
	"database/sql"
	"errors"
	"slices"
)

// copyBlobs uploads a new object for each blob if there is a bucket, so that this database
// shares no object with its source. It then checks each blob against its hash. It returns
// how many blobs are sound, and how many the bucket had already lost.
func (s *Store) copyBlobs(ctx context.Context) (sound, lost int, err error) {
	tenants, err := s.View(ctx, "").column(`SELECT DISTINCT workspace_id FROM blobs`)
	if err != nil {
		return 0, 0, err
	}
	for _, tenant := range tenants {
		v := s.View(ctx, tenant)
		for after := []byte{}; ; {
			page, err := v.blobsAfter(after)
			if err != nil {
				return sound, lost, err
			}
			if len(page) == 0 {
				break
			}
			after = page[len(page)-1].hash[:]
			missing, err := v.copyPage(page)
			if err != nil {
				return sound, lost, err
			}
			sound += len(page) - missing
			lost += missing
		}
	}
	return sound, lost, nil
}

func (v View) blobsAfter(hash []byte) (page []*packed, err error) {
	query := `SELECT hash, data, object FROM blob_contents WHERE workspace_id = $1 AND hash > $2 ORDER BY hash LIMIT $3`
	err = v.each(query, []any{v.tenant, hash, 2 * transfers}, func(rows *sql.Rows) error {
		var raw []byte
		p := new(packed)
		err := rows.Scan(&raw, &p.data, &p.replaces)
		p.hash = toHash(raw)
		page = append(page, p)
		return err
	})
	return page, err
}

func (v View) copyPage(page []*packed) (lost int, err error) {
	err = inParallel(v.ctx, page, func(_ context.Context, p *packed) (err error) {
		if p.replaces != "" {
			p.data, err = v.download(p.replaces)
		}
		if errors.Is(err, ErrObjectLost) {
			return nil
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	found := slices.DeleteFunc(slices.Clone(page), func(p *packed) bool { return p.replaces != "" && p.data == nil })
	if err := v.moveToBucket(found); err != nil {
		return 0, err
	}
	err = inParallel(v.ctx, found, func(_ context.Context, p *packed) error {
		_, err := v.Blob(p.hash)
		return err
	})
	return len(page) - len(found), err
}

func (v View) moveToBucket(batch []*packed) error {
	if v.store.bucket == nil || len(batch) == 0 {
		return nil
	}
	if err := v.store.upload(v.ctx, v.tenant, batch); err != nil {
		return err
	}
	return v.store.Write(v.ctx, v.tenant, func(tx *Tx) error {
		for _, p := range batch {
			if err := tx.replaceObject(*p); err != nil {
				return err
			}
		}
		return nil
	})
}
