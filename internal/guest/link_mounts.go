package guest

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"

	"github.com/wakeful/wakeful/internal/guest/mnt"
)

// problems and folders are fixed-size arrays, for the same reason as [content].
type (
	problems [10]string
	folders  [16]string
)

func (p problems) list() (list []string) {
	for _, text := range p {
		if text != "" {
			list = append(list, fmt.Sprintf("%.1000s", text))
		}
	}
	return list
}

// Stale reports whether the guest has reported changes in a /mnt folder since the last call
// of Stale for that folder. On a new link, every folder that is not empty counts as changed.
func (l *Link) Stale(folder string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	stale := l.stale[folder]
	delete(l.stale, folder)
	return stale
}

func (l *Link) noteStale(r *reply) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range r.Changed {
		if name != "" && len(name) <= maxInstance && len(l.stale) < 2*len(r.Changed) {
			l.stale[name] = true
		}
	}
}

// Shelf returns the directory in which commands find the mounted folders, or "" if it is
// /mnt.
func (l *Link) Shelf() string { return l.shelf }

// List returns a folder's files, and the guest's reasons for leaving any out.
func (l *Link) List(ctx context.Context, folder string) (items []mnt.Item, problems []string, err error) {
	const maxItems, maxBytes = 4 * mnt.MaxEntries, 64 << 20
	r, err := l.transfer(ctx, kindList, transferHead{Folder: folder}, func(t *transfer, progress func()) ([]byte, error) {
		for size := 0; ; progress() {
			frame, err := t.receive()
			if err != nil || frame[0] == tagReply {
				return frame, err
			}
			var item mnt.Item
			size += len(frame)
			if json.Unmarshal(frame[1:], &item) != nil || !fs.ValidPath(item.Path) || item.Size < 0 || len(items) == maxItems || size > maxBytes {
				return nil, errors.New("the sandbox's guest sent a list that is malformed or too long")
			}
			items = append(items, item)
		}
	})
	if err != nil {
		return nil, nil, err
	}
	return items, r.Problems.list(), nil
}

// ErrFileChanged means that a file is no longer as it was listed.
var ErrFileChanged = errors.New("the file has changed since it was listed")

// Fetch passes a file's content to use. The reader ends with [ErrFileChanged] unless the
// content matches the item's size and hash.
func (l *Link) Fetch(ctx context.Context, folder string, item mnt.Item, use func(io.Reader) error) error {
	var failure error
	_, err := l.transfer(ctx, kindTake, transferHead{Folder: folder, Path: item.Path, Limit: item.Size}, func(t *transfer, progress func()) ([]byte, error) {
		from := &fetchReader{transfer: t, progress: progress, item: item, sum: sha256.New()}
		failure = use(from)
		return []byte("{}"), from.broken
	})
	return cmp.Or(err, failure)
}

// A fetchReader reads a file from the guest, and checks it against its listed size and hash.
type fetchReader struct {
	*transfer
	progress func()
	item     mnt.Item // its size counts down
	sum      hash.Hash
	data     []byte
	end      error
	broken   error
}

func (t *fetchReader) Read(p []byte) (int, error) {
	for len(t.data) == 0 && t.end == nil {
		frame, err := t.receive()
		t.progress()
		switch {
		case err != nil:
			t.end = ErrFileChanged
			t.broken = err
		case frame[0] == tagData && len(frame) > 1 && int64(len(frame)-1) <= t.item.Size:
			t.data = frame[1:]
			t.item.Size -= int64(len(t.data))
			t.sum.Write(t.data)
		case t.item.Size == 0 && hex.EncodeToString(t.sum.Sum(nil)) == t.item.Hash:
			t.end = io.EOF
		default:
			t.end = ErrFileChanged
		}
	}
	if len(t.data) == 0 {
		return 0, t.end
	}
	n := copy(p, t.data)
	t.data = t.data[n:]
	return n, nil
}

// Place applies changes to a folder, in order. It calls open for each change that carries
// content, and returns the problems that the guest reports.
func (l *Link) Place(ctx context.Context, folder string, changes []mnt.Change, open func(mnt.Change) (io.Reader, error)) ([]string, error) {
	r, err := l.transfer(ctx, kindPlace, transferHead{Folder: folder}, func(t *transfer, progress func()) ([]byte, error) {
		for _, c := range changes {
			err := t.queueItem(c)
			if c.Carries() && err == nil {
				var content io.Reader
				if content, err = open(c); err == nil {
					err = t.queueData(content, progress)
				}
			}
			if err != nil {
				return nil, err
			}
		}
		if err := t.send([]byte{tagEnd}); err != nil {
			return nil, err
		}
		return t.receive()
	})
	if err != nil {
		return nil, err
	}
	return r.Problems.list(), nil
}
