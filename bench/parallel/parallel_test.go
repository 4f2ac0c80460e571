//go:build extended

package main

import (
	"strings"
	"testing"
	"time"

	"github.com/wakeful/wakeful/sandbox/local"
)

func TestASmallRunFillsTheTable(t *testing.T) {
	if _, err := local.New(t.Context(), local.Config{Dir: t.TempDir()}); err != nil {
		t.Skip(err)
	}
	var table strings.Builder
	if _, err := report(t.Context(), &table, 1, 10*time.Millisecond); err != nil || strings.Count(table.String(), "×") != len(shapes) {
		t.Fatalf("%v\n%s", err, &table)
	}
}
