package storetest

import (
	"bytes"
	"net/url"
	"os"
	"os/exec"
	"testing"

	"github.com/wakeful/wakeful/internal/wire/ids"
)

// Dump copies a schema from [Postgres] into a new database with pg_dump and pg_restore,
// and returns the copy's URL. Without those programs, it skips the test.
func Dump(t testing.TB, database string) string {
	t.Helper()
	for _, program := range []string{"pg_dump", "pg_restore"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(program, "is not on the path")
		}
	}
	u, err := url.Parse(database)
	if err != nil {
		t.Fatal(err)
	}
	name := ids.New("copy")
	Exec(t, database, "CREATE DATABASE "+name)
	t.Cleanup(func() { Exec(t, database, "DROP DATABASE "+name+" WITH (FORCE)") })

	dump := runClient(t, *u, nil, "pg_dump", "--format", "custom", "--schema", u.Query().Get("search_path"))
	u.Path = "/" + name
	runClient(t, *u, dump, "pg_restore")
	return u.String()
}

// runClient runs one of PostgreSQL's programs on a database, and returns its output.
func runClient(t testing.TB, database url.URL, input []byte, program string, args ...string) []byte {
	t.Helper()
	database.RawQuery = "sslmode=disable" // libpq refuses search_path
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, append(args, "--dbname", database.String())...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}
	cmd.Stdin = bytes.NewReader(input)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, &stderr)
	}
	return output
}
