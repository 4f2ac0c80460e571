package hand

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/wakeful/wakeful/internal/hand/guard"
	"github.com/wakeful/wakeful/internal/hand/mnt"
)

// The kinds of stream that keep a folder in /mnt in step. They are transfers.
const (
	kindList  = "list"  // goes on with the hand's items
	kindTake  = "take"  // goes on with the data of one of the hand's files
	kindPlace = "place" // goes on with the server's changes, each before its data, and an end
)

const (
	tagItem = 'i' // an item or a change, as JSON
	tagData = 'd'
	tagEnd  = 'e'
)

const dataFrame = 256 << 10

// mounts is the daemon's side of those streams.
type mounts struct {
	*mnt.Tree
	latest atomic.Pointer[context.CancelCauseFunc] // ends a frozen server's hold on a folder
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
	if earlier := m.latest.Swap(&cancel); earlier != nil {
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
		problems, err = folder.Place(ctx, (&arrivals{transfer: t, intake: guard.NewIntake(m.Shelf)}).next)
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

// arrivals reads the frames of a place.
type arrivals struct {
	*transfer
	intake guard.Intake
	data   []byte
	left   int64 // of the present change, beyond data
}

func (a *arrivals) next() (c mnt.Change, _ io.Reader, _ error) {
	if _, err := io.Copy(io.Discard, a); err != nil {
		return c, nil, err
	}
	frame, err := a.receive()
	if err != nil {
		return c, nil, fmt.Errorf("%v", err) //nolint:errorlint // a broken stream's end is not the list's
	} else if frame[0] == tagEnd {
		return c, nil, io.EOF
	}
	if err = json.Unmarshal(frame[1:], &c); c.Carries() {
		a.left = c.Size
		if noRoom := a.intake.Admit(c.Size); noRoom != nil {
			return c, failedReader{noRoom}, err
		}
	}
	return c, a, err
}

// A failedReader makes one change fail, and lets the others go on.
type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

func (a *arrivals) Read(p []byte) (int, error) {
	if len(a.data) == 0 && a.left <= 0 {
		return 0, io.EOF
	}
	if len(a.data) == 0 {
		frame, err := a.receive()
		if err != nil || frame[0] != tagData {
			return 0, errors.New("a file was cut short")
		}
		a.data, a.left = frame[1:], a.left-int64(len(frame)-1)
	}
	n := copy(p, a.data)
	a.data = a.data[n:]
	return n, nil
}
