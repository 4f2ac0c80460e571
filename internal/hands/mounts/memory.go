package mounts

import (
	"cmp"
	"context"
	"io"
	"strings"

	"github.com/wakeful/wakeful/internal/guest/mnt"
	"github.com/wakeful/wakeful/internal/wire"
)

// Memory returns the folder of a memory store, with no Stamp. list lists the memories, read
// reads one, and swap works like [Folder.Swap], but with paths that begin with a slash.
func Memory(
	r wire.Resource,
	list func(context.Context) ([]*wire.Memory, error),
	read func(context.Context, *wire.Memory) (*string, error),
	swap func(ctx context.Context, path, was string, content *string) error,
) Folder {
	f := Folder{Mount: At(r.MountPath, r.Access != wire.MountReadOnly), Limit: wire.MaxMemorySize}
	f.MaxFiles = wire.MaxMemories
	f.MaxBytes = wire.MaxMemories * wire.MaxMemorySize
	f.List = func(ctx context.Context) (files []File, err error) {
		memories, err := list(ctx)
		for _, m := range memories {
			files = append(files, File{mnt.Change{Path: m.Path[1:], Hash: m.SHA256, Size: m.Size}, func() (io.Reader, error) {
				text, err := read(ctx, m)
				if err != nil || text == nil || Hash(*text) != m.SHA256 {
					return nil, cmp.Or(err, ErrOutdated)
				}
				return strings.NewReader(*text), nil
			}})
		}
		return files, err
	}
	f.Swap = func(ctx context.Context, name, was string, content io.Reader) error {
		if content == nil {
			return swap(ctx, "/"+name, was, nil)
		}
		text, err := io.ReadAll(content)
		if err = cmp.Or(err, wire.CheckMemory("/"+name, string(text))); err != nil {
			return err
		}
		return swap(ctx, "/"+name, was, new(string(text)))
	}
	return f
}
