package mounts

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/guest/checkpoint"
	"github.com/wakeful/wakeful/internal/guest/mnt"
	"github.com/wakeful/wakeful/internal/wire"
)

// maxParallelSaves is how many files are stored at once, which lets small files share
// commits.
const maxParallelSaves = 8

// collect stores the files that commands have changed. It returns, by path, the reason for
// each file that it could not store.
func (v *MountSync) collect(ctx context.Context, f Folder, items []mnt.Item) (map[string]string, error) {
	items = slices.DeleteFunc(slices.Clone(items), func(item mnt.Item) bool { return item.Hash == item.Base })
	if len(items) == 0 {
		return nil, nil
	}
	files, err := f.List(ctx)
	if err != nil {
		return nil, err
	}
	stored := newInventory(f, files)
	var mu sync.Mutex
	var removed []string
	unsaved := map[string]string{}
	for _, removals := range []bool{true, false} { // a file may have become a folder
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(maxParallelSaves)
		for _, item := range items {
			if removals != (item.Hash == "") {
				continue
			} else if removals {
				removed = append(removed, displayPath(f, item.Path))
			}
			err := stored.admit(item)
			group.Go(func() error {
				if err == nil {
					err = v.save(ctx, f, item, stored.files[item.Path])
				}
				why := "is still being written, and is saved with a later call."
				if refusal, ok := errors.AsType[*wire.FieldError](err); ok {
					why = fmt.Sprintf("is not saved, and will be lost with the sandbox: %v.", refusal)
				} else if !errors.Is(err, guest.ErrFileChanged) {
					return err
				}
				mu.Lock()
				defer mu.Unlock()
				unsaved[item.Path] = displayPath(f, item.Path) + " " + why
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
	}
	v.collected = v.collected || len(unsaved) < len(items)
	if len(removed) > 0 && len(unsaved) > 0 { // as when a file is renamed or packed
		v.note("though not all was saved, your deletion of %s was.", modeltext.Shorten(strings.Join(removed, ", "), 2000))
	}
	return unsaved, nil
}

// An inventory lists the files at a folder's source. It refuses a file that cannot fit
// before the file is transferred.
type inventory struct {
	Folder
	files        map[string]File
	count, bytes int64 // with the items admitted so far
}

func newInventory(f Folder, files []File) *inventory {
	s := &inventory{Folder: f, files: map[string]File{}, count: int64(len(files))}
	for _, file := range files {
		s.files[file.Path] = file
		s.bytes += file.Size
	}
	return s
}

func (s *inventory) admit(item mnt.Item) error {
	old, exists := s.files[item.Path]
	count, bytes := s.count, s.bytes-old.Size+item.Size
	if exists {
		count--
	}
	if item.Hash != "" {
		count++
	}
	switch {
	case item.Size > s.Limit:
		return wire.Invalid("", "it is over the limit of %s", checkpoint.Size(s.Limit))
	case count > max(s.count, s.MaxFiles):
		return wire.Invalid("", "the folder is at its limit of %d files", s.MaxFiles)
	case bytes > max(s.bytes, s.MaxBytes):
		return wire.Invalid("", "the folder is at its limit of %s", checkpoint.Size(s.MaxBytes))
	}
	s.count = count
	s.bytes = bytes
	return nil
}

func (v *MountSync) save(ctx context.Context, f Folder, item mnt.Item, present File) error {
	conflictNote, err := v.saveConflictCopy(ctx, f, item, present)
	if err != nil {
		return err
	}
	swap := func(name, was string) error {
		if item.Hash == "" {
			return f.Swap(ctx, name, was, nil)
		}
		return v.link.Fetch(ctx, f.Name, item, func(content io.Reader) error { return f.Swap(ctx, name, was, content) })
	}
	err = swap(item.Path, item.Base)
	switch {
	case err == nil && conflictNote != "":
		v.note("%s", conflictNote)
		return nil
	case !errors.Is(err, ErrChanged):
		return err
	case item.Hash == "":
		v.note("%s is not deleted after all, because another writer has changed it.", displayPath(f, item.Path))
		return nil
	}
	if err = swap(item.Path, ""); err == nil {
		v.note("another writer had deleted %s, and your change has brought it back.", displayPath(f, item.Path))
	} else if errors.Is(err, ErrChanged) {
		copyPath := conflictPath(item.Path, item.Hash)
		if err = swap(copyPath, ""); err == nil {
			v.note("another writer changed %s while you did. It holds their version, and yours is in %s. Merge the two, and delete the latter.",
				displayPath(f, item.Path), displayPath(f, copyPath))
		} else if errors.Is(err, ErrChanged) {
			err = wire.Invalid("", "another writer has changed it, and %s is taken", displayPath(f, copyPath))
		}
	}
	return err
}

// conflictPath names a conflict copy after its content, so that a retry makes no second
// copy.
func conflictPath(name, hash string) string {
	extension := path.Ext(name)
	return fmt.Sprintf("%s.conflict-%.8s%s", strings.TrimSuffix(name, extension), hash, extension)
}
