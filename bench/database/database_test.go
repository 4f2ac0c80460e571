//go:build linux && extended

package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/sandbox/local"
)

func TestASmallRunFillsTheTable(t *testing.T) {
	if _, err := local.New(t.Context(), local.Config{Dir: t.TempDir()}); err != nil {
		t.Skip(err)
	}
	var table strings.Builder
	err := report(t.Context(), &table, storetest.Postgres(t), 1, 1)
	if err != nil || !regexp.MustCompile(`Transactions that write \| ([2-9]|\d\d+)\.`).MatchString(table.String()) {
		t.Fatalf("want at least two commits a step: %v\n%s", err, &table)
	}
}
