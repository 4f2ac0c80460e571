package guest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/wakeful/wakeful/internal/guest/guard"
	"github.com/wakeful/wakeful/internal/guest/mnt"
)

// The kinds of stream that sync a folder in /mnt. Each is a [transfer].
const (
	kindList  = "list"  // continues with the guest's items
	kindTake  = "take"  // continues with the data of one of the guest's files
	kindPlace = "place" // continues with the server's changes, each followed by its data, and then tagEnd
)

const (
	tagItem = 'i' // an item or a change, as JSON
	tagData = 'd'
	tagEnd  = 'e'
)

const dataFrame = 256 << 10

// mounts is the guest's side of those streams.
type mounts struct {
	*mnt.Tree
	latest atomic.Pointer[context.CancelCauseFunc] // cancels the previous transfer, whose server may be frozen

	// postponed has, by folder, the size of the smallest file that the disk had no room for.
	mu        sync.Mutex
	postponed map[string]int64
}

// Changed also names the folders whose postponed files would fit now, so that the
// server sends them again.
func (m *mounts) Changed(all bool) []string {
	names := m.Tree.Changed(all)
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, size := range m.postponed {
		if !slices.Contains(names, name) && guard.NewIntake(m.Shelf).Admit(size) == nil {
			names = append(names, name)
		}
	}
	return names
}

// place applies a server's changes to a folder, except for files that would fill the disk.
func (m *mounts) place(ctx context.Context, folder *mnt.Folder, t *transfer) (problems []string, err error) {
	intake := guard.NewIntake(m.Shelf)
	from := &changeReader{transfer: t}
	var refused []int64
	problems, err = folder.Place(ctx, func() (mnt.Change, io.Reader, error) {
		c, content, err := from.next()
		if err != nil || !c.Carries() || folder.Name == mnt.Own {
			return c, content, err
		}
		size := c.Size
		if c.Copy {
			size *= 2
		}
		if noRoom := intake.Admit(size); noRoom != nil {
			refused = append(refused, size)
			content = failedReader{noRoom}
		}
		return c, content, nil
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.postponed, folder.Name)
	if len(refused) > 0 {
		m.postponed[folder.Name] = slices.Min(refused)
	}
	return problems, err
}

func (m *mounts) serve(stream io.ReadWriter, h header) (reply, error) {
	folder, err := m.Folder(h.Transfer.Folder)
	if err != nil {
		return reply{}, err
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	t := newTransfer(ctx, stream, cancel)
	if h.Kind == kindTake {
		file, err := folder.Open(h.Transfer.Path)
		if err != nil {
			return reply{}, nil // it has changed since the list, as the server sees by its hash
		}
		defer file.Close()
		return reply{}, cmp.Or(t.queueData(io.LimitReader(file, h.Transfer.Limit), func() {}), t.flush())
	}
	earlier := m.latest.Swap(&cancel)
	if earlier != nil {
		(*earlier)(errors.New("a later transfer took its place"))
	}

	var problems []string
	if h.Kind == kindList {
		var items []mnt.Item
		items, problems = folder.List(ctx)
		for _, item := range items {
			err = cmp.Or(err, t.queueItem(item))
		}
		err = cmp.Or(err, t.flush())
	} else {
		problems, err = m.place(ctx, folder, t)
	}
	var r reply
	copy(r.Problems[:], problems)
	return r, err
}

func (t *transfer) queueItem(item any) error {
	body, _ := json.Marshal(item) // plain data cannot fail
	return t.queue(tagItem, body)
}

func (t *transfer) queueData(r io.Reader, progress func()) error {
	for buffer := make([]byte, 4<<10); ; progress() {
		n, err := io.ReadFull(r, buffer)
		if n > 0 {
			if err := t.queue(tagData, buffer[:n]); err != nil {
				return err
			}
		}
		switch {
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			return nil
		case err != nil:
			return err
		case len(buffer) < dataFrame: // most files are small
			buffer = make([]byte, dataFrame)
		}
	}
}

// A changeReader reads the changes, and their content, from a kindPlace stream.
type changeReader struct {
	*transfer
	data []byte
	left int64 // bytes of the current change that are still to be received
}

func (a *changeReader) next() (c mnt.Change, _ io.Reader, _ error) {
	if _, err := io.Copy(io.Discard, a); err != nil {
		return c, nil, err
	}
	frame, err := a.receive()
	if err != nil {
		return c, nil, fmt.Errorf("%v", err) //nolint:errorlint // a broken stream's EOF must not look like the end of the changes
	} else if frame[0] == tagEnd {
		return c, nil, io.EOF
	}
	err = json.Unmarshal(frame[1:], &c)
	if c.Carries() {
		a.left = c.Size
	}
	return c, a, err
}

// A failedReader makes one change fail, and lets the others go on.
type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

func (a *changeReader) Read(p []byte) (int, error) {
	if len(a.data) == 0 && a.left <= 0 {
		return 0, io.EOF
	}
	if len(a.data) == 0 {
		frame, err := a.receive()
		if err != nil || frame[0] != tagData {
			return 0, errors.New("a file was cut short")
		}
		a.data = frame[1:]
		a.left -= int64(len(a.data))
	}
	n := copy(p, a.data)
	a.data = a.data[n:]
	return n, nil
}
