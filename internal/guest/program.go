package guest

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"

	"github.com/wakeful/wakeful/internal/guest/program"
)

func init() {
	streamServices[program.Service] = func(d *daemon, _ json.RawMessage) (func(net.Conn), error) {
		return func(stream net.Conn) { serveExchange(d.tools.Programs(), stream) }, nil
	}
}

// serveExchange is the guest's side of [Link.Exchange].
func serveExchange(programs *program.Programs, stream net.Conn) {
	var e program.Exchange
	if err := readJSON(stream, maxExchange, &e); err != nil {
		return // the server has abandoned the exchange
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	cutAtEnd(ctx, stream)
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, stream) // until the server closes its side
	}()

	batch, err := programs.Exchange(ctx, e)
	if ctx.Err() != nil {
		return
	}
	head := batchHead{Items: len(batch.Items), Delivered: batch.Delivered, Gone: batch.Gone}
	if err != nil {
		head = batchHead{Refusal: err.Error(), Stale: errors.Is(err, program.ErrStale)}
	}
	_ = writeBatch(stream, head, batch.Items) // a server that misses it asks again
}

func writeBatch(w io.Writer, head batchHead, items []program.Item) error {
	frames := [][]byte{encode(head)}
	for _, item := range items {
		frames = append(frames, encode(item.WithText("")), []byte(item.Text()))
	}
	return writeFrames(w, frames...)
}
