package guest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/wakeful/wakeful/internal/guest/program"
	"github.com/wakeful/wakeful/sandbox"
)

// On a stream of [program.Service], the server sends one frame with the exchange. The guest
// answers with a [batchHead], and then two frames for each item: the item without its text,
// and that text as it is. So the limit on an item does not depend on how JSON would escape it.

type batchHead struct {
	Items     int   `json:"items"`
	Delivered int64 `json:"delivered"`
	Gone      bool  `json:"gone,omitempty"`

	Refusal string `json:"refusal,omitempty"`
	Stale   bool   `json:"stale,omitempty"` // the refusal is [program.ErrStale]
}

// maxExchange bounds an encoded exchange.
const maxExchange = 256 << 20

// Exchange delivers sends to an agent program, and waits for its next items. The end of ctx
// abandons the exchange, and leaves the program as it is. The error is [sandbox.ErrFenced] if
// another exchange has acknowledged items after e.After.
func (l *Link) Exchange(ctx context.Context, e program.Exchange) (program.Batch, error) {
	if err := ctx.Err(); err != nil {
		return program.Batch{}, err
	}
	// The I/O runs in a goroutine because a deadline does not end every yamux operation.
	var batch program.Batch
	done := make(chan error, 1)
	go func() {
		var err error
		batch, err = l.exchangeWithProgram(ctx, e)
		done <- err
	}()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
	}
	switch {
	case ctx.Err() != nil:
		return program.Batch{}, ctx.Err()
	case err == nil:
		return batch, nil
	case !l.Alive():
		err = errLinkDown
	}
	return program.Batch{}, fmt.Errorf("hear from the agent program: %w", err)
}

func (l *Link) exchangeWithProgram(ctx context.Context, e program.Exchange) (program.Batch, error) {
	encoded, err := json.Marshal(e)
	if err != nil {
		return program.Batch{}, err
	}
	if len(encoded) > maxExchange {
		return program.Batch{}, fmt.Errorf("the messages that wait for it are over the limit of %d MiB", maxExchange>>20)
	}
	stream, err := l.OpenStream(ctx, program.Service, nil)
	if err != nil {
		return program.Batch{}, err
	}
	defer stream.Close()
	stopWatching := cutAtEnd(ctx, stream)
	defer stopWatching()
	if err := writeFrames(stream, encoded); err != nil {
		return program.Batch{}, err
	}
	return readBatch(stream, e.After)
}

// readBatch reads and checks a guest's answer to an exchange.
func readBatch(r io.Reader, after int64) (program.Batch, error) {
	var head batchHead
	if err := readJSON(r, maxHeader, &head); err != nil {
		return program.Batch{}, err
	}
	switch {
	case head.Stale:
		return program.Batch{}, sandbox.ErrFenced
	case head.Refusal != "":
		return program.Batch{}, fmt.Errorf("refused: %.300q", head.Refusal)
	case head.Gone:
		return program.Batch{Gone: true}, nil
	case head.Items < 1 || head.Items > program.MaxBatchItems || head.Delivered < 0:
		return program.Batch{}, fmt.Errorf("the guest sent a batch of %d items, with %d sends delivered", head.Items, head.Delivered)
	}
	batch := program.Batch{Delivered: head.Delivered}
	room := program.MaxBatchBytes
	if head.Items == 1 {
		room = program.MaxItem
	}
	for i := range head.Items {
		item, size, err := readItem(r, room)
		if err != nil {
			return program.Batch{}, err
		}
		if want := after + int64(i) + 1; item.Seq != want {
			return program.Batch{}, fmt.Errorf("the guest sent item %d in the place of item %d", item.Seq, want)
		}
		if item.Exit != nil && i != head.Items-1 {
			return program.Batch{}, errors.New("the guest sent an item after the program's exit")
		}
		room -= size
		batch.Items = append(batch.Items, item)
	}
	return batch, nil
}

// readItem also returns the size of the item's text, which is at most room.
func readItem(r io.Reader, room int) (item program.Item, size int, err error) {
	if err := readJSON(r, maxHeader, &item); err != nil {
		return program.Item{}, 0, err
	}
	text, err := readFrame(r, int64(room))
	if err != nil {
		return program.Item{}, 0, err
	}
	if !utf8.Valid(text) {
		return program.Item{}, 0, errors.New("the guest sent an item that is not UTF-8")
	}
	item = item.WithText(string(text))
	if err := item.Check(); err != nil {
		return program.Item{}, 0, fmt.Errorf("the guest sent %w", err)
	}
	return item, len(text), nil
}
