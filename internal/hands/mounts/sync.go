package mounts

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/guest/mnt"
)

// sync syncs the folders before or after a call. It takes the lock even with nothing to do,
// since another call's sync may be storing this call's changes.
func (v *MountSync) sync(ctx context.Context, before bool) error {
	select {
	case v.lock <- struct{}{}:
		defer func() { <-v.lock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := v.syncFolders(ctx, before); err != nil {
		return err
	}
	v.lastCaller = v.callRef
	if before {
		return nil
	}
	for _, note := range v.pendingNotes {
		v.note("%s", note)
	}
	v.pendingNotes = nil
	wasReset := v.link.Reset.Swap(false)
	if wasReset {
		v.note("the sandbox's system no longer worked, so all changes to it have been undone. The workspace and the home folder are kept.")
	}
	return v.announce(ctx)
}

// Flush stores what background jobs have changed in the folders that the link has found
// stale. Any notes for the model are delivered with its next call.
func (m *Syncer) Flush(ctx context.Context, folders []Folder) (changed bool, err error) {
	select {
	case m.lock <- struct{}{}:
		defer func() { <-m.lock }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	// A job has seen no more of other writers' changes than the call that started it.
	v := &MountSync{Syncer: m, callRef: m.lastCaller, problems: map[string][]string{}}
	v.folders = slices.DeleteFunc(slices.Clone(folders), func(f Folder) bool { return !f.Writable })
	err = v.syncFolders(ctx, false)
	m.pendingNotes = append(m.pendingNotes, v.notes...)
	m.pendingNotes = m.pendingNotes[:min(len(m.pendingNotes), maxNotes)]
	for name := range v.problems {
		m.knownProblems[name] = nil // so that the next call reports the problems that remain
	}
	return v.collected, err
}

func (v *MountSync) syncFolders(ctx context.Context, before bool) error {
	if err := v.loadJournal(ctx); err != nil {
		return err
	}
	const unknown = "?"
	for _, f := range v.folders {
		if v.link.Stale(f.Name) {
			v.stamps[f.Name] = unknown
		}
		if stamp := v.stamps[f.Name]; stamp != unknown && (stamp == f.Stamp || !before) {
			continue
		}
		v.stamps[f.Name] = unknown
		err := v.syncFolder(ctx, f, before)
		for try := 0; try < 3 && (errors.Is(err, ErrOutdated) || errors.Is(err, blob.ErrMissing)); try++ {
			err = v.syncFolder(ctx, f, before) // a file changed between being listed and being read
		}
		if err != nil {
			return err
		}
		v.stamps[f.Name] = f.Stamp
		if !before {
			v.stamps[f.Name] += "+" // the source has changed, if only by this call's writes
		}
		if root := v.link.Shelf(); root != "" && !v.toldMountRoot {
			v.toldMountRoot = true
			v.note("this sandbox has no isolation, and so no /mnt: what would be there is in %s.", root)
		}
	}
	return nil
}

func (v *MountSync) syncFolder(ctx context.Context, f Folder, before bool) error {
	items, problems, err := v.link.List(ctx, f.Name)
	if err != nil {
		return err
	}
	var unsaved map[string]string
	if f.Writable {
		if unsaved, err = v.collect(ctx, f, items); err != nil {
			return err
		}
	}
	files, err := f.List(ctx)
	if err != nil {
		return err
	}
	changes, opens := plan(f, items, files, unsaved)
	if _, filled := v.knownProblems[f.Name]; f.Writable && (len(items) > 0 || filled) {
		if err := v.recordChanges(ctx, f, items, changes, opens); err != nil {
			return err
		}
	}
	more, err := v.link.Place(ctx, f.Name, changes, func(c mnt.Change) (io.Reader, error) { return opens[c.Path]() })
	problems = slices.Concat(problems, more, slices.Collect(maps.Values(unsaved)))
	slices.Sort(problems)
	// A problem is repeated only after a call that changed the folder without fixing it.
	if !before || !slices.Equal(problems, v.knownProblems[f.Name]) {
		v.problems[f.Name] = problems
	}
	v.knownProblems[f.Name] = problems
	return err
}

// plan returns the changes that turn a folder's items into files, skipping the paths in
// leave.
func plan(f Folder, items []mnt.Item, files []File, leave map[string]string) (changes []mnt.Change, opens map[string]func() (io.Reader, error)) {
	held := map[string]mnt.Item{}
	opens = map[string]func() (io.Reader, error){}
	for _, item := range items {
		held[item.Path] = item
	}
	for _, file := range files {
		opens[file.Path] = file.Open
	}
	for _, item := range items { // first, to make room
		if opens[item.Path] == nil {
			changes = append(changes, mnt.Change{Path: item.Path, Was: item.Hash})
		}
	}
	for _, file := range files {
		// Each instance has to recreate symlinks, so the uploads folder, which may need some, is
		// sent every file.
		if item := held[file.Path]; item.Hash != file.Hash || item.Base != file.Hash || f.Name == mnt.Uploads {
			file.Was = item.Hash
			changes = append(changes, file.Change)
		}
	}
	return slices.DeleteFunc(changes, func(c mnt.Change) bool {
		_, found := leave[c.Path]
		return found
	}), opens
}

func displayPath(f Folder, name string) string {
	return fmt.Sprintf("%.1100q", path.Join(mnt.Dir, f.Name, name))
}
