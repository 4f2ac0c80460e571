//go:build linux && extended

package main

import (
	"strings"
	"testing"

	"github.com/wakeful/wakeful/sandbox/local"
)

func TestSmallRunsLoseNoAgent(t *testing.T) {
	if _, err := local.New(t.Context(), local.Config{Dir: t.TempDir()}); err != nil {
		t.Skip(err)
	}
	var table strings.Builder
	if err := (plan{small: 5, large: 80, kills: 2}).report(t.Context(), &table); err != nil || !strings.Contains(table.String(), "| 80 | 2 | 0 | 0 |") {
		t.Fatalf("%v\n%s", err, &table)
	}
}
