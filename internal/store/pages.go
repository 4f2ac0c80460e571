package store

import (
	"context"
	"database/sql"
	"encoding/binary"
	"slices"
)

// This file alone knows SQLite's file format (https://sqlite.org/fileformat2.html).
//
// secure_delete zeroes a deleted row, but not the copies that SQLite left of it when it
// rebalanced pages. The only statement that removes those is VACUUM, which stops all
// commits while it rewrites the whole file, and needs as much free disk again. So the
// unused bytes of a page are zeroed here instead, through SQLite's table sqlite_dbpage,
// in ordinary transactions. No byte that SQLite reads is ever changed.

// tableLeaf is the first byte of a page of rows. Other pages begin with a
// smaller kind, or with a page number, which has a smaller first byte for as
// long as the file is under 832 GB.
const tableLeaf = 0x0d

// wiped returns, by number, clean copies of those pages in a range that have
// something between their cell pointers and their cells.
func wiped(ctx context.Context, db reader, first, last int) (map[int][]byte, error) {
	const query = `
		WITH RECURSIVE numbers (n) AS (SELECT $1 UNION ALL SELECT n + 1 FROM numbers WHERE n < $2)
		SELECT n, data FROM numbers CROSS JOIN sqlite_dbpage ON pgno = n WHERE substr(data, 1, 1) = $3`
	pages := map[int][]byte{}
	err := db.each(ctx, query, []any{first, last, []byte{tableLeaf}}, func(rows *sql.Rows) error {
		var number int
		var page []byte
		if err := rows.Scan(&number, &page); err != nil {
			return err
		}
		// The header of 8 bytes has the number of cells at 3, and their start at 5.
		from, to := 8+2*int(binary.BigEndian.Uint16(page[3:])), int(binary.BigEndian.Uint16(page[5:]))
		if from < to && to <= len(page) && slices.Max(page[from:to]) > 0 {
			clear(page[from:to])
			pages[number] = page
		}
		return nil
	})
	return pages, err
}

// wipeTrunks zeroes what follows the page numbers in each trunk of the free list.
func wipeTrunks(tx *Tx) error {
	const readPage = `SELECT data FROM sqlite_dbpage WHERE pgno = $1`
	var page []byte
	if err := tx.row(readPage, 1).scan(&page); err != nil {
		return err
	}
	// The file's header names the first trunk at 32. A trunk begins with the next
	// one's number and a count, and goes on with so many numbers, all of 4 bytes.
	for trunk := binary.BigEndian.Uint32(page[32:]); trunk != 0; trunk = binary.BigEndian.Uint32(page) {
		if err := tx.row(readPage, trunk).scan(&page); err != nil {
			return err
		}
		used := 8 + 4*int(binary.BigEndian.Uint32(page[4:]))
		if used >= len(page) || slices.Max(page[used:]) == 0 {
			continue
		}
		clear(page[used:])
		if err := tx.exec(`UPDATE sqlite_dbpage SET data = $2 WHERE pgno = $1`, trunk, page); err != nil {
			return err
		}
	}
	return nil
}
