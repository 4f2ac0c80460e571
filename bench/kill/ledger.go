//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/wakeful/wakeful/internal/store"
)

// A ledger is a folder with a hard link to every sandbox's file of effects. A sandbox that
// moves to another node leaves its unsaved effects behind, and those must still be counted.
type ledger struct {
	dir       string
	sandboxes sandboxes
}

func (l ledger) watch(ctx context.Context) {
	for pause(ctx, 20*time.Millisecond) {
		l.link("*")
	}
}

func (l ledger) link(sandboxID string) {
	for _, dir := range l.sandboxes {
		files, _ := filepath.Glob(filepath.Join(dir, sandboxID, "workspace", effectsFile))
		for _, file := range files {
			if info, err := os.Stat(file); err == nil {
				name := fmt.Sprint(filepath.Base(filepath.Dir(filepath.Dir(file))), ".", info.Sys().(*syscall.Stat_t).Ino)
				_ = os.Link(file, filepath.Join(l.dir, name)) // most are there already
			}
		}
	}
}

// effects returns one mark for each time that a command ran. A line restored from a checkpoint
// is not counted again. A second run of a command writes a different number after its mark, so
// it is counted.
func (l ledger) effects(sessionID string) (marks []string) {
	l.link(store.SandboxID(sessionID))
	files, _ := filepath.Glob(filepath.Join(l.dir, store.SandboxID(sessionID)+".*"))
	seen := map[string]bool{}
	for _, file := range files {
		text, _ := os.ReadFile(file) // a missing effect is reported
		for line := range strings.FieldsSeq(string(text)) {
			if !seen[line] {
				seen[line] = true
				marks = append(marks, markOf(line))
			}
		}
	}
	return marks
}

func markOf(line string) string {
	mark, _, _ := strings.Cut(line, "@")
	return mark
}
