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

// takesAtOnce lets small files share their commits.
const takesAtOnce = 8

// collect stores what commands have changed, and returns why it could not store the rest, by path.
func (v *MountSync) collect(ctx context.Context, f Folder, items []mnt.Item) (map[string]string, error) {
	items = slices.DeleteFunc(slices.Clone(items), func(item mnt.Item) bool { return item.Hash == item.Base })
	if len(items) == 0 {
		return nil, nil
	}
	files, err := f.List(ctx)
	if err != nil {
		return nil, err
	}
	stored := newStock(f, files)
	var mu sync.Mutex
	var removed []string
	unsaved := map[string]string{}
	for _, removals := range []bool{true, false} { // a file may have become a folder
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(takesAtOnce)
		for _, item := range items {
			if removals != (item.Hash == "") {
				continue
			} else if removals {
				removed = append(removed, shown(f, item.Path))
			}
			err := stored.admit(item)
			group.Go(func() error {
				if err == nil {
					err = v.save(ctx, f, item, stored.files[item.Path])
				}
				why := "is still being written, and is saved with a later call."
				if refusal, ok := errors.AsType[*wire.FieldError](err); ok {
					why = fmt.Sprintf("is not saved, and will be lost with the sandbox: %v.", refusal)
				} else if !errors.Is(err, guest.ErrMoved) {
					return err
				}
				mu.Lock()
				defer mu.Unlock()
				unsaved[item.Path] = shown(f, item.Path) + " " + why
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

// A stock is what a folder's source holds. It refuses what cannot fit before that is transferred.
type stock struct {
	Folder
	files        map[string]File
	count, bytes int64 // with the items admitted so far
}

func newStock(f Folder, files []File) *stock {
	s := &stock{Folder: f, files: map[string]File{}, count: int64(len(files))}
	for _, file := range files {
		s.files[file.Path] = file
		s.bytes += file.Size
	}
	return s
}

func (s *stock) admit(item mnt.Item) error {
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
	rescued, err := v.rescue(ctx, f, item, present)
	if err != nil {
		return err
	}
	swap := func(name, was string) error {
		if item.Hash == "" {
			return f.Swap(ctx, name, was, nil)
		}
		return v.link.Take(ctx, f.Name, item, func(content io.Reader) error { return f.Swap(ctx, name, was, content) })
	}
	switch err = swap(item.Path, item.Base); {
	case err == nil && rescued != "":
		v.note("%s", rescued)
		return nil
	case !errors.Is(err, ErrChanged):
		return err
	case item.Hash == "":
		v.note("%s is not deleted after all, because another writer has changed it.", shown(f, item.Path))
		return nil
	}
	if err = swap(item.Path, ""); err == nil {
		v.note("another writer had deleted %s, and your change has brought it back.", shown(f, item.Path))
	} else if errors.Is(err, ErrChanged) {
		aside := conflictPath(item.Path, item.Hash)
		if err = swap(aside, ""); err == nil {
			v.note("another writer changed %s while you did. It holds their version, and yours is in %s. Merge the two, and delete the latter.",
				shown(f, item.Path), shown(f, aside))
		} else if errors.Is(err, ErrChanged) {
			err = wire.Invalid("", "another writer has changed it, and %s is taken", shown(f, aside))
		}
	}
	return err
}

// conflictPath follows from the content, so that a repeat makes no second copy.
func conflictPath(name, hash string) string {
	extension := path.Ext(name)
	return fmt.Sprintf("%s.conflict-%.8s%s", strings.TrimSuffix(name, extension), hash, extension)
}
