package mounts

import (
	"context"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/guest/mnt"
	"github.com/wakeful/wakeful/internal/wire"
)

// record puts other writers' changes in the journal, ahead of their going into the folder.
func (v *MountSync) record(ctx context.Context, f Folder, items []mnt.Item, changes []mnt.Change, opens map[string]func() (io.Reader, error)) error {
	changes = slices.DeleteFunc(slices.Clone(changes), func(c mnt.Change) bool {
		isTransfer := mnt.Dir+"/"+f.Name == wire.OutputsDir && strings.HasPrefix(c.Path, wire.TransferPrefix)
		return c.Hash == c.Was || isTransfer
	})
	if len(changes) == 0 {
		return nil
	}
	for _, c := range changes[max(len(changes)-maxArrivals, 0):] {
		a := arrival{Path: shown(f, c.Path)}
		if c.Hash != "" && f.Limit <= wire.MaxMemorySize {
			theirs, err := opens[c.Path]()
			if err != nil {
				return err
			}
			var old string
			if c.Was != "" {
				old = v.text(ctx, f, items[slices.IndexFunc(items, func(item mnt.Item) bool { return item.Path == c.Path })])
			}
			a.Lines = linesBeyond(readText(theirs), old)
			a.Lines = a.Lines[max(len(a.Lines)-maxLines, 0):]
		}
		v.journal.add(a)
	}
	return v.keep(ctx)
}

// linesBeyond returns the sums of a text's lines that another lacks.
func linesBeyond(text, other string) (sums []uint32) {
	known := map[string]bool{"": true}
	for line := range strings.Lines(other) {
		known[strings.TrimSpace(line)] = true
	}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if !known[line] {
			sums = append(sums, crc32.ChecksumIEEE([]byte(line)))
		}
	}
	return sums
}

func (v *MountSync) caller() caller { return v.journal.Callers[v.name].at(v.reply, v.call) }

// announce tells the caller of the arrivals that it has not heard of.
func (v *MountSync) announce(ctx context.Context) error {
	var paths []string
	for _, a := range v.journal.after(v.caller().Earlier) {
		paths = append(paths, a.Path)
	}
	if len(paths) == 0 {
		return nil
	}
	slices.Sort(paths)
	v.note("others have added, changed or deleted %s.", modeltext.Shorten(strings.Join(slices.Compact(paths), ", "), 2000))
	v.journal.tell(v.name, v.caller())
	return v.keep(ctx)
}

// rescue stores a file's present text beside it, if an item drops lines that the caller
// could not know of when it wrote the call. It returns what to say once the item is stored.
func (v *MountSync) rescue(ctx context.Context, f Folder, item mnt.Item, present File) (string, error) {
	var unseen []uint32
	name := shown(f, item.Path)
	for _, a := range v.journal.after(v.caller().Seen) {
		if a.Path == name {
			unseen = append(unseen, a.Lines...)
		}
	}
	if len(unseen) == 0 || item.Base == "" || present.Hash != item.Base {
		return "", nil
	}
	content, err := present.Open()
	if err != nil {
		return "", err
	}
	theirs := readText(content)
	if !slices.ContainsFunc(linesBeyond(theirs, v.text(ctx, f, item)), func(sum uint32) bool { return slices.Contains(unseen, sum) }) {
		return "", nil
	}
	aside, replaced := conflictPath(item.Path, present.Hash), "another writer had just changed "+name+", and you have replaced that. "
	err = f.Swap(ctx, aside, "", strings.NewReader(theirs))
	if _, refused := errors.AsType[*wire.FieldError](err); refused || errors.Is(err, ErrChanged) {
		return replaced + "Their text is now only among the store's versions.", nil
	}
	return replaced + "Their version is in " + shown(f, aside) + ". Merge the two, and delete the latter.", err
}

// text returns a small file's content, or as much as can be had.
func (v *MountSync) text(ctx context.Context, f Folder, item mnt.Item) (text string) {
	_ = v.link.Take(ctx, f.Name, item, func(r io.Reader) error {
		text = readText(r)
		return nil
	})
	return text
}

func readText(r io.Reader) string {
	data, _ := io.ReadAll(io.LimitReader(r, wire.MaxMemorySize))
	return string(data)
}
