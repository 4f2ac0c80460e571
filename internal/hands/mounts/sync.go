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

// sync takes its turn even with nothing to do, since another call's may be storing this one's changes.
func (v *MountSync) sync(ctx context.Context, before bool) error {
	select {
	case v.turn <- struct{}{}:
		defer func() { <-v.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := v.syncFolders(ctx, before); err != nil {
		return err
	}
	v.lastCaller = v.visitor
	if before {
		return nil
	}
	for _, note := range v.untold {
		v.note("%s", note)
	}
	v.untold = nil
	if v.link.Reset.Swap(false) {
		v.note("the sandbox's system no longer worked, so all changes to it have been undone. The workspace and the home folder are kept.")
	}
	return v.announce(ctx)
}

// Flush stores what background jobs have changed in the folders that the link has found
// stale. What the model must hear of that goes with its next call.
func (m *Mirror) Flush(ctx context.Context, folders []Folder) (changed bool, err error) {
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	// A job knows no more of other writers than the call that started it.
	v := &MountSync{Mirror: m, visitor: m.lastCaller, problems: map[string][]string{}}
	v.folders = slices.DeleteFunc(slices.Clone(folders), func(f Folder) bool { return !f.Writable })
	err = v.syncFolders(ctx, false)
	m.untold = append(m.untold, v.notes...)
	m.untold = m.untold[:min(len(m.untold), maxNotes)]
	for name := range v.problems {
		m.known[name] = nil // so that the next call tells of those that remain
	}
	return v.collected, err
}

func (v *MountSync) syncFolders(ctx context.Context, before bool) error {
	if err := v.load(ctx); err != nil {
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
			err = v.syncFolder(ctx, f, before) // something went between its listing and its reading
		}
		if err != nil {
			return err
		}
		v.stamps[f.Name] = f.Stamp
		if !before {
			v.stamps[f.Name] += "+" // it has moved on, if only by this call's writes
		}
		if shelf := v.link.Shelf(); shelf != "" && !v.told {
			v.told = true
			v.note("this sandbox has no isolation, and so no /mnt: what would be there is in %s.", shelf)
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
	if _, filled := v.known[f.Name]; f.Writable && (len(items) > 0 || filled) {
		if err := v.record(ctx, f, items, changes, opens); err != nil {
			return err
		}
	}
	more, err := v.link.Place(ctx, f.Name, changes, func(c mnt.Change) (io.Reader, error) { return opens[c.Path]() })
	problems = slices.Concat(problems, more, slices.Collect(maps.Values(unsaved)))
	slices.Sort(problems)
	// Each is said again only for a call that has changed the folder and not mended it.
	if !before || !slices.Equal(problems, v.known[f.Name]) {
		v.problems[f.Name] = problems
	}
	v.known[f.Name] = problems
	return err
}

// plan returns the changes that make a folder hold some files, but for the paths to leave alone.
func plan(f Folder, items []mnt.Item, files []File, leave map[string]string) (changes []mnt.Change, opens map[string]func() (io.Reader, error)) {
	held, opens := map[string]mnt.Item{}, map[string]func() (io.Reader, error){}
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
		// A link is made anew by each instance, so a folder that may have some gets every file.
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

func shown(f Folder, name string) string {
	return fmt.Sprintf("%.1100q", path.Join(mnt.Dir, f.Name, name))
}
