//go:build linux

package e2e

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/testsize"
)

// databaseSize returns the room that the database's tables and indexes take, free pages included.
func (r *rig) databaseSize() (size int64) {
	r.t.Helper()
	query := `SELECT page_count * page_size FROM pragma_page_count, pragma_page_size`
	if r.env["WAKEFUL_DATABASE"] != "" {
		query = `SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables WHERE schemaname = current_schema()`
	}
	db := r.openDatabase("ro")
	defer db.Close()
	must(r.t, db.QueryRow(query).Scan(&size))
	return size
}

func TestStoredBytesFollowWhatChanged(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	growsAtMost := func(what string, most, turns int, command string) {
		t.Helper()
		s.awaitCheckpoint()
		before := r.databaseSize()
		for range turns {
			s.turn("$ " + command)
		}
		s.awaitCheckpoint()
		grown := r.databaseSize() - before
		t.Logf("%s, %d times: %d bytes", what, turns, grown)
		if grown > int64(most) {
			t.Errorf("that is over %d", most)
		}
	}
	// This comes first, while there are no free pages to hide its growth.
	s.turn(fmt.Sprintf("$ head -c %d /dev/urandom >big", testsize.Pick(4_000_000, 28_000_000)))
	growsAtMost("a line at the top of a file", 1_000_000, 1, "{ echo a new line; cat big; } >new; mv new big")

	// A short run starts further on, where a whole copy for each turn would show.
	turns := testsize.Pick(10, 200)
	const output = "/mnt/session/outputs/log"
	s.turn(fmt.Sprintf("$ head -c %d /dev/urandom >log", (200-turns)*4000))
	s.turn(fmt.Sprintf("$ head -c %d /dev/urandom >%s", (200-turns)*4000, output))
	allowed := testsize.Pick(1_000_000, 10_000_000)
	growsAtMost("appending 4 kB to a file", allowed, turns, "head -c 4000 /dev/urandom >>log")
	growsAtMost("appending 4 kB to an output", allowed, turns, "head -c 4000 /dev/urandom >>"+output)

	const sums = "sha256sum log big " + output
	want := s.output(sums)
	contains(t, want, fmt.Sprintf("%x  %s", sha256.Sum256([]byte(s.outputs()["log"])), output))
	r.loseSandboxes()
	s.reconnect()
	equal(t, "the restored files", strings.TrimSpace(s.output(sums)), strings.TrimSpace(want))
}
