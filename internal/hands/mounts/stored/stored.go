// Package stored reads and writes a sandbox's folders in the store, for package mounts.
//
// It is separate from that package because a remote worker mounts the same folders through
// the API, and must not import the store.
package stored

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/wakeful/wakeful/internal/guest/mnt"
	"github.com/wakeful/wakeful/internal/hands/mounts"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// maxCopiedBytes is how many bytes of a session's files are copied to their mount paths,
// where they take room in the workdir or in memory. The rest are linked.
const maxCopiedBytes = 32 << 20

// Source is the store as the source of one sandbox's folders.
type Source struct {
	Store *store.Store
	Lease store.Lease // writes are attributed to this lease's session
	Owner string      // the session whose folders they are
	Room  int64       // the limit on the total size of the owner's outputs, in bytes
}

func (s Source) view(ctx context.Context) store.View { return s.Store.View(ctx, s.Lease.Tenant) }

// Folders returns the sandbox's folders as they are now.
func (s Source) Folders(ctx context.Context) ([]mounts.Folder, error) {
	owner, err := s.view(ctx).Session(s.Owner)
	if errors.Is(err, store.ErrNotFound) {
		return nil, store.ErrDetached
	} else if err != nil {
		return nil, err
	}
	outputs, err := s.outputs(ctx)
	folders := []mounts.Folder{s.uploads(wire.OfType(owner.Resources, wire.FileResource)), outputs}
	if skills := owner.Agent.AllSkills(); len(skills) > 0 {
		folders = append(folders, s.skills(skills))
	}
	for _, r := range wire.OfType(owner.Resources, wire.MemoryResource) {
		memory, failure := s.memory(ctx, r)
		folders = append(folders, memory)
		err = cmp.Or(err, failure)
	}
	for i := range folders {
		folders[i] = withMountErrors(folders[i])
	}
	return folders, err
}

// withMountErrors returns a folder whose functions fail with the errors of package mounts.
func withMountErrors(f mounts.Folder) mounts.Folder {
	list, swap := f.List, f.Swap
	f.List = func(ctx context.Context) ([]mounts.File, error) {
		files, err := list(ctx)
		for i, file := range files {
			files[i].Open = func() (io.Reader, error) {
				content, err := file.Open()
				return content, mountError(err)
			}
		}
		return files, mountError(err)
	}
	if swap != nil {
		f.Swap = func(ctx context.Context, path, was string, content io.Reader) error {
			return mountError(swap(ctx, path, was, content))
		}
	}
	return f
}

func mountError(err error) error {
	switch {
	case errors.Is(err, store.ErrChanged):
		return mounts.ErrChanged
	case errors.Is(err, store.ErrNotFound):
		return fmt.Errorf("%w: %w", mounts.ErrOutdated, err)
	}
	return err
}

func fileOf(v store.View, name string, c store.Content) mounts.File {
	return mounts.File{Change: mnt.Change{Path: name, Hash: c.SHA256, Size: c.Size, Executable: c.Executable}, Open: func() (io.Reader, error) { return v.Open(c), nil }}
}

func (s Source) uploads(resources []wire.Resource) mounts.Folder {
	f := mounts.Folder{Mount: mounts.At(wire.UploadsDir, false)}
	if n := len(resources); n > 0 {
		f.Stamp = fmt.Sprint(n, resources[n-1].ID) // new ones come last
	}
	f.List = func(ctx context.Context) (files []mounts.File, _ error) {
		room := int64(maxCopiedBytes)
		for _, r := range resources {
			contents, err := s.view(ctx).Contents(r.FileID)
			if err != nil {
				return nil, err
			}
			for _, c := range contents {
				file := fileOf(s.view(ctx), strings.TrimPrefix(r.UploadPath(), wire.UploadsDir+"/"), c)
				if r.MountPath != r.UploadPath() {
					file.Link = r.MountPath
					file.Copy = c.Size <= room
				}
				if file.Copy {
					room -= c.Size
				}
				files = append(files, file)
			}
		}
		return files, nil
	}
	return f
}

func (s Source) skills(refs session.Skills) mounts.Folder {
	return mounts.Skills(func(ctx context.Context) (files []mounts.File, _ error) {
		for _, ref := range refs {
			v := s.view(ctx).SkillsOf(ref.Type)
			version, err := store.SkillVersions(ref.SkillID).Get(v, ref.Version)
			if errors.Is(err, store.ErrNotFound) {
				continue // it has been deleted
			}
			contents, failure := v.Contents(ref.Version)
			if err != nil || failure != nil {
				return nil, cmp.Or(err, failure)
			}
			for _, c := range contents {
				files = append(files, fileOf(v, version.Name+"/"+c.Path, c))
			}
		}
		return files, nil
	})
}

func (s Source) outputs(ctx context.Context) (f mounts.Folder, err error) {
	f = mounts.Folder{Mount: mounts.At(wire.OutputsDir, true), Limit: wire.MaxFileSize, MaxFiles: wire.MaxOutputs, MaxBytes: s.Room}
	f.Stamp, err = s.view(ctx).OutputsStamp(s.Owner)
	f.List = func(ctx context.Context) (files []mounts.File, err error) {
		contents, err := s.view(ctx).Outputs(s.Owner)
		for _, c := range contents {
			files = append(files, fileOf(s.view(ctx), c.Path, c))
		}
		return files, err
	}
	f.Swap = s.swapOutput
	return f, err
}

func (s Source) swapOutput(ctx context.Context, name, was string, content io.Reader) error {
	change := store.Output{Was: was, Content: store.Content{Path: name}, MaxFiles: wire.MaxOutputs, MaxBytes: s.Room}
	if content != nil {
		if err := wire.CheckFilename(name); err != nil {
			return wire.Invalid("", "%v", err)
		}
		change.Upload = s.Store.Upload(ctx, s.Lease.Tenant)
		defer change.Upload.Close()
		var err error
		change.File, change.Content, err = change.Upload.AddOutput(name, content)
		if err != nil {
			return err
		}
	}
	return s.Store.SwapOutput(ctx, s.Lease, change)
}

func (s Source) memory(ctx context.Context, r wire.Resource) (mounts.Folder, error) {
	revision, err := s.view(ctx).MemoryRevision(r.StoreID)
	f := mounts.Memory(r, func(ctx context.Context) ([]*wire.Memory, error) { return s.view(ctx).Memories(r.StoreID, "/", "", 0) },
		func(ctx context.Context, m *wire.Memory) (*string, error) {
			return s.view(ctx).MemoryText(m.StoreID, m.VersionID)
		},
		func(ctx context.Context, name, was string, content *string) error {
			err := s.Store.SwapMemory(ctx, s.Lease, r.StoreID, name, was, content)
			if other, ok := errors.AsType[store.PathConflict](err); ok {
				return wire.Invalid("", "%v; move yours elsewhere", other)
			}
			return err
		})
	f.Stamp = strconv.FormatInt(revision, 10)
	return f, err
}
