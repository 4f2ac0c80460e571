//go:build extended

package main

import (
	"strings"
	"testing"

	"github.com/wakeful/wakeful/sandbox/local"
)

func TestASmallRunFillsTheTable(t *testing.T) {
	if _, err := local.New(t.Context(), local.Config{Dir: t.TempDir()}); err != nil {
		t.Skip(err)
	}
	var table strings.Builder
	if err := (plan{samples: 2, late: 20}).report(t.Context(), &table); err != nil || strings.Count(table.String(), "×") != 4 {
		t.Fatalf("%v\n%s", err, &table)
	}
}
