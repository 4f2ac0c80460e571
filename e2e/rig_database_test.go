//go:build linux

package e2e

import (
	"database/sql"
	"path/filepath"
)

// openDatabase opens the rig's, for what no route shows or does. Close it soon.
func (r *rig) openDatabase(mode string) *sql.DB {
	r.t.Helper()
	driver, source := "pgx", r.env["WAKEFUL_DATABASE"]
	if source == "" {
		driver = "sqlite"
		source = "file:" + filepath.Join(r.data, "wakeful.db") + "?_pragma=busy_timeout(60000)&mode=" + mode
	}
	db, err := sql.Open(driver, source)
	must(r.t, err)
	return db
}

func (r *rig) storedRows(table string) (n int) {
	r.t.Helper()
	db := r.openDatabase("ro")
	defer db.Close()
	must(r.t, db.QueryRow(`SELECT count(*) FROM `+table).Scan(&n))
	return n
}

// alter changes stored rows, which is how a test lets days pass.
func (r *rig) alter(update string, args ...any) {
	r.t.Helper()
	db := r.openDatabase("rw")
	defer db.Close()
	_, err := db.ExecContext(r.t.Context(), update, args...)
	must(r.t, err)
}
