//go:build linux

package e2e

import (
	"database/sql"
	"os"
	"path/filepath"
	"testing"
)

// succeeds runs a command to its end.
func (r *rig) succeeds(args ...string) {
	r.t.Helper()
	equal(r.t, "the exit status of wakeful "+args[0], r.wakeful(args...).wait(), 0)
}

func TestABackupOfARunningServerRestores(t *testing.T) {
	t.Parallel()
	r := onSQLite(t)
	idle, busy := r.session(), r.session()
	idle.turn("$ echo kept > note")
	idle.stillWorks() // its tool waits for the checkpoint
	busy.send(message("$ touch begun; until [ -e go ]; do sleep 0.02; done; echo finished"))
	before := busy.until(closes)
	busy.awaitFile("begun")

	file := filepath.Join(t.TempDir(), "a backup?.db")
	r.succeeds("backup", file)
	info, err := os.Stat(file)
	must(t, err)
	equal(t, "the backup's mode", info.Mode().Perm(), 0o600)
	beside, err := os.ReadDir(filepath.Dir(file))
	must(t, err)
	equal(t, "the files written", len(beside), 1)

	copied := newRig(t)
	copied.env["WAKEFUL_DATABASE"] = ""
	copied.succeeds("restore", file)
	lacks(t, readFile(t, filepath.Join(copied.data, "wakeful.db")), r.key)
	equal(t, "there is a vault key", exists(copied.keyFile()), false)
	copied.succeeds("resume")
	copied.model = r.model // only the same service accepts its own signed thinking
	copied.env["WAKEFUL_ANTHROPIC_BASE_URL"] = r.env["WAKEFUL_ANTHROPIC_BASE_URL"]
	equal(t, "the key", copied.serve().key, r.key)
	equal(t, "the agents", copied.all("/v1/agents").raw(), r.all("/v1/agents").raw())

	s := copied.attach(idle.id)
	equal(t, "the history", s.history().raw(), idle.history().raw())
	contains(t, s.turn("$ cat note").of("agent.tool_result").texts()[0], "kept")

	s = copied.attach(busy.id)
	s.stream = s.watch(before.last().Get("id").Str)
	inFlight := s.untilIdle("end_turn").of("agent.tool_result").last()
	has(t, inFlight, obj{"is_error": true})
	contains(t, inFlight.Raw, "unknown")
	equal(t, "the call ran again", exists(s.file("begun")), false)

	writeFile(t, busy.file("go"), "")
	equal(t, "the original's results", busy.untilIdle("end_turn").of("agent.tool_result").texts(), []string{"finished\n"})
}

func TestBackupAndRestoreRefuseAndChangeNothing(t *testing.T) {
	t.Parallel()
	r, dir := onSQLite(t), t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	r.server.signal(os.Kill)
	r.succeeds("backup", at("good"))
	r.succeeds("backup", at("newer"))
	db, err := sql.Open("sqlite", at("newer"))
	must(t, err)
	_, err = db.Exec(`INSERT INTO migrations (version_id, is_applied) VALUES (999, TRUE)`)
	must(t, err)
	must(t, db.Close())
	good, newer := readFile(t, at("good")), readFile(t, at("newer"))
	writeFile(t, at("cut"), good[:len(good)/2])
	writeFile(t, at("empty"), "")
	writeFile(t, at("text"), "These are not the bytes of a database.")

	refuses := func(words string, args ...string) {
		t.Helper()
		p := r.wakeful(args...)
		equal(t, "the exit status about "+words, p.wait(), 1)
		contains(t, p.stderr.String(), words)
	}
	refuses("exists already", "backup", at("newer"))
	refuses("--data", "backup", at("other"), "--data", at("nowhere"))
	refuses("not empty", "restore", at("good"))
	for name, words := range map[string]string{
		"newer": "format 999", "cut": "malformed", "empty": "wakeful backup", "text": "not a database", "missing": "no such file",
	} {
		refuses(words, "restore", at(name), "--data", at("new"))
	}
	equal(t, "the newer backup is as it was", readFile(t, at("newer")) == newer, true)
	r.succeeds("restore", at("good"), "--data", at("new")) // the failures left it empty

	r.env["WAKEFUL_DATABASE"] = "postgres://127.0.0.1/unused"
	refuses("pg_dump", "backup", at("other"))
}
