package main

import (
	"go/parser"
	"go/token"
	"testing"
)

func TestOnlyAStatementThatTheConditionTestsMayStandBeforeIt(t *testing.T) {
	for source, want := range map[string]int{
		`if ready {}`:                            0,
		`if err := f(); err != nil {}`:           0,
		`if s.file, err = open(); err != nil {}`: 0,
		`if s.idle = true; e.Thread == "" {}`:    1,
		`if name := f(); ready {}`:               1,
		`if count++; count > 3 {}`:               1,
		`if size += n; size > limit {}`:          1,
		`if ready {} else if f(); done {}`:       1,
	} {
		file, err := parser.ParseFile(token.NewFileSet(), "", "package p; func _() {"+source+"}", 0)
		if err != nil {
			t.Fatal(err)
		}
		if got := len(hiddenStatements(file)); got != want {
			t.Errorf("%s: got %d findings, want %d", source, got, want)
		}
	}
}
