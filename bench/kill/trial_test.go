//go:build linux && extended

package main

import (
	"io"
	"os"
	"strings"
	"testing"

	_ "github.com/wakeful/wakeful/internal/cli" // so that a change to the binary voids cached results
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/sandbox/local"
)

func TestAHandfulOfKills(t *testing.T) {
	t.Parallel()
	passes(t, trial{kills: 8, clients: 3, seed: 1, smallDisk: os.Geteuid() == 0, progress: io.Discard})
}

func TestEachFaultOnThreeNodes(t *testing.T) {
	t.Parallel()
	passes(t, trial{kills: len(faultKinds), clients: 3, nodes: 3, seed: 1, database: storetest.Postgres(t), progress: io.Discard})
}

func passes(t *testing.T, trial trial) {
	if _, err := local.New(t.Context(), local.Config{Dir: t.TempDir()}); err != nil {
		t.Skip("this machine cannot isolate a sandbox:", err)
	}
	r, err := trial.run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var table strings.Builder
	r.print(&table)
	if len(r.violations) > 0 || len(r.kills) != trial.kills || r.events(endsTurn) < 3 || r.events(isCall) == 0 || r.restores() == 0 {
		t.Fatalf("want all faults, a turn for each client, some calls, a restore and no violations:\n%s", &table)
	}
}
