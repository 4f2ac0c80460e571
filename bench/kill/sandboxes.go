//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/sandbox/local"
)

// sandboxes are the folders in which the nodes keep them, seen from outside.
type sandboxes []string

// folders returns those that a session has, on any node.
func (s sandboxes) folders(sessionID string) (found []string) {
	for _, dir := range s {
		folder := filepath.Join(dir, store.SandboxID(sessionID))
		if _, err := os.Lstat(folder); err == nil {
			found = append(found, folder)
		}
	}
	return found
}

// folder returns the folder whose guest started last. Stopping a guest empties its lock file
// and so updates its time. A folder with an empty lock file therefore counts only if there is
// no other.
func (s sandboxes) folder(sessionID string) string {
	latest, at, named := filepath.Join(s[0], store.SandboxID(sessionID)), time.Time{}, false
	for _, folder := range s.folders(sessionID) {
		info, err := os.Stat(filepath.Join(folder, "lock"))
		if err != nil {
			continue
		}
		if names := info.Size() > 0; names && !named || names == named && info.ModTime().After(at) {
			latest = folder
			at = info.ModTime()
			named = names
		}
	}
	return latest
}

// effects returns the lines in a session's workspace that its commands have written.
func (s sandboxes) effects(sessionID string) []string {
	text, _ := os.ReadFile(filepath.Join(s.folder(sessionID), "workspace", effectsFile)) // none may have run
	return strings.Fields(string(text))
}

// A hand is PID 1 of a sandbox, whose other processes all end before it does.
type hand struct {
	PID   int
	Birth string
}

// hand returns the process that a session's sandbox names in its lock file.
func (s sandboxes) hand(sessionID string) (h hand) {
	record, _ := os.ReadFile(filepath.Join(s.folder(sessionID), "lock"))
	_ = json.Unmarshal(record, &h) // the zero hand is not running
	return h
}

func (h hand) running() bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", h.PID))
	_, rest, _ := strings.Cut(string(stat), ") ")
	const state, startTime = 0, 19
	fields := strings.Fields(rest)
	return len(fields) > startTime && fields[state] != "Z" && strings.HasSuffix(h.Birth, " "+fields[startTime])
}

// kill reports whether there was a hand to kill.
func (h hand) kill() bool {
	// The handle is taken before the check, so it cannot belong to a new process that reused the pid.
	process, err := os.FindProcess(h.PID)
	if err != nil {
		return false
	}
	defer process.Release() //nolint:errcheck // fails only on Windows
	return h.running() && process.Kill() == nil
}

// remove ends a session's hands and removes its folders.
func (s sandboxes) remove(ctx context.Context, sessionID string) error {
	for _, folder := range s.folders(sessionID) {
		if err := destroy(ctx, folder); err != nil {
			return err
		}
	}
	return nil
}

// destroy ends all that is left, which includes the trial sandboxes of servers
// that were killed as they started.
func (s sandboxes) destroy(ctx context.Context) (err error) {
	for _, dir := range s {
		entries, _ := os.ReadDir(dir)
		for i, entry := range entries {
			folder := filepath.Join(dir, fmt.Sprint("left", i)) // a trial's name is no sandbox id
			if os.Rename(filepath.Join(dir, entry.Name()), folder) == nil {
				err = errors.Join(err, destroy(ctx, folder))
			}
		}
	}
	return err
}

func destroy(ctx context.Context, folder string) error {
	provider, err := local.New(ctx, local.Config{Dir: filepath.Dir(folder), Unisolated: true})
	if err != nil {
		return err
	}
	return provider.Destroy(ctx, filepath.Base(folder))
}
