package mnt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// scratch is the temporary name under which a file is written before it is renamed into
// place.
const scratch = ".wakeful-incoming"

// syncSingly is how many files are flushed one by one. Beyond that, it is cheaper to flush
// the whole disk.
const syncSingly = 32

// Place applies the changes that next returns until [io.EOF], each with a reader of its
// content. It returns a problem for each change that it could not apply.
func (f *Folder) Place(ctx context.Context, next func() (Change, io.Reader, error)) (problems []string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	changes, written := 0, 0
	for ; ; changes++ {
		c, content, err := next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if c.Carries() {
			written++
		}
		if err := f.place(ctx, c, content, written <= syncSingly); err != nil {
			problems = append(problems, fmt.Sprintf("%.300q could not be brought up to date: %.300v", f.displayPath(c.Path), err))
		} else if err := f.link(c); err != nil {
			problems = append(problems, fmt.Sprintf("%.300q is not at %.300q as well: %.300v", f.displayPath(c.Path), c.Link, err))
		}
	}
	if f.Name == Uploads {
		f.pruneUserData()
	}
	// Flush the files before the index: if only the index survived a crash, their loss would
	// look like an edit.
	if written > syncSingly {
		err = syncDisk(f.root)
	}
	if err == nil && changes > 0 {
		err = f.store()
	}
	return problems, err
}

func (f *Folder) place(ctx context.Context, c Change, content io.Reader, flush bool) error {
	r := f.records[c.Path]
	if r == nil {
		r = &record{Item: Item{Path: c.Path}}
		f.records[c.Path] = r
	}
	if c.Hash == c.Was {
		r.Base = c.Hash
		return nil
	}
	if c.Carries() {
		defer f.root.Remove(scratch) //nolint:errcheck // it is gone unless something failed
		if err := f.receive(c, content, flush); err != nil {
			return err
		}
	}
	if f.Writable {
		// If a command has changed the file since, leave it. Refresh a copy of the record, so
		// that the next list still sees the change as new.
		now := *r
		if f.refresh(ctx, &now, f.status(c.Path)) != nil || now.Hash != c.Was {
			return nil
		}
	}
	var err error
	if c.Carries() {
		if err = f.root.MkdirAll(path.Dir(c.Path), 0o755); err == nil {
			err = f.root.Rename(scratch, c.Path)
		}
	} else if err = f.root.Remove(c.Path); err == nil {
		for dir := path.Dir(c.Path); dir != "." && f.root.Remove(dir) == nil; { // while they are empty
			dir = path.Dir(dir)
		}
	}
	if err == nil {
		r.Base = c.Hash
		r.Hash = c.Hash
		r.Size = c.Size
		r.Status = f.status(c.Path)
		r.Sure = false
	}
	return err
}

func (f *Folder) receive(c Change, content io.Reader, flush bool) error {
	mode := os.FileMode(0o644)
	if c.Executable {
		mode = 0o755
	}
	_ = f.root.RemoveAll(scratch) // if this fails, so does the next step
	file, err := f.root.OpenFile(scratch, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if _, err = io.Copy(file, content); err == nil && flush {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

func (f *Folder) status(name string) status {
	dir, err := f.root.OpenFile(path.Dir(name), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return status{}
	}
	defer dir.Close()
	var st unix.Stat_t
	if unix.Fstatat(int(dir.Fd()), path.Base(name), &st, unix.AT_SYMLINK_NOFOLLOW) != nil || st.Mode&unix.S_IFMT == unix.S_IFDIR {
		return status{}
	}
	return statusOf(&st)
}
