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

// recordChanges adds other writers' changes to the journal, before they are applied to the
// folder.
func (v *MountSync) recordChanges(ctx context.Context, f Folder, items []mnt.Item, changes []mnt.Change, opens map[string]func() (io.Reader, error)) error {
	changes = slices.DeleteFunc(slices.Clone(changes), func(c mnt.Change) bool {
		isTransfer := mnt.Dir+"/"+f.Name == wire.OutputsDir && strings.HasPrefix(c.Path, wire.TransferPrefix)
		return c.Hash == c.Was || isTransfer
	})
	if len(changes) == 0 {
		return nil
	}
	for _, c := range changes[max(len(changes)-maxChanges, 0):] {
		a := externalChange{Path: displayPath(f, c.Path)}
		if c.Hash != "" && f.Limit <= wire.MaxMemorySize {
			theirs, err := opens[c.Path]()
			if err != nil {
				return err
			}
			var old string
			if c.Was != "" {
				old = v.text(ctx, f, items[slices.IndexFunc(items, func(item mnt.Item) bool { return item.Path == c.Path })])
			}
			a.Lines = addedLines(readText(theirs), old)
			a.Lines = a.Lines[max(len(a.Lines)-maxLines, 0):]
		}
		v.journal.add(a)
	}
	return v.saveJournal(ctx)
}

// addedLines returns the checksums of the lines that are in text but not in other.
func addedLines(text, other string) (sums []uint32) {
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

// announce tells the caller about the external changes that it has not yet been told about.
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
	v.journal.markTold(v.name, v.caller())
	return v.saveJournal(ctx)
}

// saveConflictCopy stores a copy of a file's current text, if item drops lines that the
// caller could not have seen when it wrote the call. It returns the note to give the model
// once item is stored.
func (v *MountSync) saveConflictCopy(ctx context.Context, f Folder, item mnt.Item, present File) (string, error) {
	var unseen []uint32
	name := displayPath(f, item.Path)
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
	if !slices.ContainsFunc(addedLines(theirs, v.text(ctx, f, item)), func(sum uint32) bool { return slices.Contains(unseen, sum) }) {
		return "", nil
	}
	copyPath := conflictPath(item.Path, present.Hash)
	replaced := "another writer had just changed " + name + ", and you have replaced that. "
	err = f.Swap(ctx, copyPath, "", strings.NewReader(theirs))
	if _, refused := errors.AsType[*wire.FieldError](err); refused || errors.Is(err, ErrChanged) {
		return replaced + "Their text is now only among the store's versions.", nil
	}
	return replaced + "Their version is in " + displayPath(f, copyPath) + ". Merge the two, and delete the latter.", err
}

// text returns a small file's content, or as much of it as can be read.
func (v *MountSync) text(ctx context.Context, f Folder, item mnt.Item) (text string) {
	_ = v.link.Fetch(ctx, f.Name, item, func(r io.Reader) error {
		text = readText(r)
		return nil
	})
	return text
}

func readText(r io.Reader) string {
	data, _ := io.ReadAll(io.LimitReader(r, wire.MaxMemorySize))
	return string(data)
}
