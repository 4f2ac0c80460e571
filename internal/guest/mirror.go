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

// problems and folders have fixed room, like [content].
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

// Stale reports whether the guest has said, since this was last asked, that a folder
// in /mnt has changes. A new link takes any folder that is not empty for one.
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

// Shelf returns where commands find the folders if that is not /mnt.
func (l *Link) Shelf() string { return l.shelf }

// List returns a folder's files, and what the guest has to say of those that it left out.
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
				return nil, errors.New("the sandbox's hand sent a list that is malformed or too long")
			}
			items = append(items, item)
		}
	})
	if err != nil {
		return nil, nil, err
	}
	return items, r.Problems.list(), nil
}

// ErrMoved means that a file is no longer as it was listed.
var ErrMoved = errors.New("the file has changed since it was listed")

// Take has use read a file. The reader ends in [ErrMoved] unless it has given the item's very bytes.
func (l *Link) Take(ctx context.Context, folder string, item mnt.Item, use func(io.Reader) error) error {
	var failure error
	_, err := l.transfer(ctx, kindTake, transferHead{Folder: folder, Path: item.Path, Limit: item.Size}, func(t *transfer, progress func()) ([]byte, error) {
		from := &taken{transfer: t, progress: progress, item: item, sum: sha256.New()}
		failure = use(from)
		return []byte("{}"), from.broken
	})
	return cmp.Or(err, failure)
}

type taken struct {
	*transfer
	progress func()
	item     mnt.Item // its size counts down
	sum      hash.Hash
	data     []byte
	end      error
	broken   error
}

func (t *taken) Read(p []byte) (int, error) {
	for len(t.data) == 0 && t.end == nil {
		frame, err := t.receive()
		switch t.progress(); {
		case err != nil:
			t.end = ErrMoved
			t.broken = err
		case frame[0] == tagData && len(frame) > 1 && int64(len(frame)-1) <= t.item.Size:
			t.data, t.item.Size = frame[1:], t.item.Size-int64(len(frame)-1)
			t.sum.Write(t.data)
		case t.item.Size == 0 && hex.EncodeToString(t.sum.Sum(nil)) == t.item.Hash:
			t.end = io.EOF
		default:
			t.end = ErrMoved
		}
	}
	if len(t.data) == 0 {
		return 0, t.end
	}
	n := copy(p, t.data)
	t.data = t.data[n:]
	return n, nil
}

// Place makes changes to a folder, in order. It calls open for the bytes of each
// that carries any, and returns what the guest could not do.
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
