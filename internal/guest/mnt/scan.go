package mnt

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"
)

// A file's times move in ticks, so one written this recently could change again unseen.
const tick = 100 * time.Millisecond

// A status is the part of a file's metadata that changes with its content.
type status struct {
	Inode   uint64 `json:"inode"`
	Size    int64  `json:"size"`
	Changed int64  `json:"changed"`
	Regular bool   `json:"regular"`
}

func statusOf(st *unix.Stat_t) status {
	return status{st.Ino, st.Size, st.Ctim.Nano(), st.Mode&unix.S_IFMT == unix.S_IFREG}
}

var errTooMany = fmt.Errorf("it holds more than %d files and folders", MaxEntries)

// scan returns the status of every entry except folders. After an error the result may be
// incomplete.
func (f *Folder) scan() (found map[string]status, err error) {
	found = map[string]status{}
	entries := 0
	for queue := []string{"."}; len(queue) > 0; queue = queue[1:] {
		dir, failure := f.root.OpenFile(queue[0], os.O_RDONLY|unix.O_DIRECTORY, 0)
		if failure != nil {
			err = failure
			continue
		}
		for names := []string(nil); failure == nil && entries <= MaxEntries; {
			names, failure = dir.Readdirnames(1024)
			for _, name := range names {
				var st unix.Stat_t
				at := path.Join(queue[0], name)
				statErr := unix.Fstatat(int(dir.Fd()), name, &st, unix.AT_SYMLINK_NOFOLLOW)
				switch {
				case errors.Is(statErr, unix.ENOENT) || at == scratch:
				case statErr != nil:
					err = fmt.Errorf("%q: %w", at, statErr)
				case st.Mode&unix.S_IFMT == unix.S_IFDIR:
					queue = append(queue, at)
				default:
					found[at] = statusOf(&st)
				}
			}
			entries += len(names)
		}
		dir.Close()
		if entries > MaxEntries {
			return found, errTooMany
		} else if !errors.Is(failure, io.EOF) {
			err = failure
		}
	}
	return found, err
}

func (f *Folder) changed() bool {
	found, err := f.scan()
	for name, r := range f.records {
		now := found[name]
		again := *r
		delete(found, name)
		if now != r.Status || f.refresh(context.Background(), &again, now) != nil || again.Hash != r.Hash {
			return true
		}
		*r = again
	}
	return err != nil || len(found) > 0
}

// refresh updates a record to match a file's status, which is zero if the file does not
// exist.
func (f *Folder) refresh(ctx context.Context, r *record, now status) error {
	if now == r.Status && r.Sure {
		return nil
	}
	sure := time.Since(time.Unix(0, now.Changed)) > tick
	var hash string
	var size int64
	switch {
	case !now.Regular && now != (status{}):
		hash = r.Base // a link in a file's place is neither a change nor a deletion
	case now.Size > maxFileSize:
		hash = fmt.Sprint(now)
		size = now.Size // no server accepts so large a file, so it is not worth reading
	case now.Regular:
		file, err := f.Open(r.Path)
		if err != nil {
			return err
		}
		defer file.Close()
		defer context.AfterFunc(ctx, func() { file.Close() })()
		sum := sha256.New()
		if size, err = io.Copy(sum, io.LimitReader(file, now.Size)); err != nil {
			return err
		}
		hash = hex.EncodeToString(sum.Sum(nil))
	}
	r.Hash = hash
	r.Size = size
	r.Status = now
	r.Sure = sure
	return nil
}

// Open opens a regular file. It follows no symlink out of the folder.
func (f *Folder) Open(name string) (*os.File, error) {
	file, err := f.root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, cmp.Or(err, errors.New("it is not a regular file"))
	}
	return file, nil
}

// List returns the folder's files and those that have been removed, and says what it leaves out.
func (f *Folder) List(ctx context.Context) (items []Item, problems []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.Writable {
		problems = f.update(ctx)
	}
	for name, r := range f.records {
		if r.Base+r.Hash != "" && utf8.ValidString(name) {
			items = append(items, r.Item)
		} else if r.Status == (status{}) {
			delete(f.records, name)
		}
	}
	return items, problems
}

func (f *Folder) update(ctx context.Context) (problems []string) {
	found, incomplete := f.scan()
	if incomplete != nil {
		problems = append(problems, fmt.Sprintf("%s could not be read in full, so some changes are not saved: %.200v", f.displayPath(""), incomplete))
	}
	for name, now := range found {
		if f.records[name] == nil {
			f.records[name] = &record{Item: Item{Path: name}}
		}
		if !now.Regular || !utf8.ValidString(name) {
			problems = append(problems, fmt.Sprintf("%.300q is not saved: only regular files with names in UTF-8 are, and no link is followed.", f.displayPath(name)))
		}
	}
	for name, r := range f.records {
		if now, exists := found[name]; exists || incomplete == nil {
			if err := f.refresh(ctx, r, now); err != nil {
				problems = append(problems, fmt.Sprintf("%.300q is not saved: %.300v", f.displayPath(name), err))
			}
		}
	}
	return problems
}

// displayPath returns the path by which commands know a file.
func (f *Folder) displayPath(name string) string {
	if f.tree.Bare {
		return path.Join(f.tree.Shelf, f.Name, name)
	}
	return path.Join(Dir, f.Name, name)
}
