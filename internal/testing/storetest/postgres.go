package storetest

import (
	"context"
	"net"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/wakeful/wakeful/internal/wire/ids"
)

// The driver would fill in a URL from these, and so from this machine's own setup.
var dropVariables = sync.OnceFunc(func() {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "PG") {
			os.Unsetenv(name)
		}
	}
})

// Postgres returns the URL of an empty schema that lasts as long as the test,
// on the server that WAKEFUL_TEST_POSTGRES names. Without one, it skips the test.
func Postgres(t testing.TB) string {
	t.Helper()
	server := os.Getenv("WAKEFUL_TEST_POSTGRES")
	if server == "" {
		t.Skip("WAKEFUL_TEST_POSTGRES names no PostgreSQL server; docs/internals/testing.md says how to start one")
	}
	u, err := url.Parse(server)
	if err != nil || !net.ParseIP(u.Hostname()).IsLoopback() || u.Port() == "" || u.User == nil || u.RawQuery != "" {
		t.Fatal("WAKEFUL_TEST_POSTGRES must have the form postgres://USER@127.0.0.1:PORT/DATABASE")
	}
	dropVariables()
	schema := ids.New("test")
	u.RawQuery = url.Values{
		"search_path": {schema}, "sslmode": {"disable"},
		"passfile": {os.DevNull}, "sslrootcert": {""}, "sslcert": {""}, "sslkey": {""},
	}.Encode()
	Exec(t, u.String(), "CREATE SCHEMA "+schema)
	t.Cleanup(func() { Exec(t, u.String(), "DROP SCHEMA "+schema+" CASCADE") })
	return u.String()
}

// Exec runs a statement in a PostgreSQL database, and returns how many rows it
// changed or selected.
func Exec(t testing.TB, database, statement string) int64 {
	t.Helper()
	ctx := context.WithoutCancel(t.Context())
	conn, err := pgx.Connect(ctx, database)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(ctx)
	tag, err := conn.Exec(ctx, statement)
	if err != nil {
		t.Fatal(err)
	}
	return tag.RowsAffected()
}
