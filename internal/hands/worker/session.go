package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

var (
	errEnded   = errors.New("the session has ended")
	errIdle    = errors.New("the session has been idle for a while")
	errEvicted = errors.New("the session is idle, and another with files here needs its place")
)

// serve runs a session's calls until it has ended or lain idle, or ctx ends.
func (w *worker) serve(ctx context.Context, server remote, b *box) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	batches, finished := make(chan []gjson.Result), make(chan *call)
	running.Go(func() { fail(w.persist(ctx, func() error { return follow(ctx, server, b.id, batches) })) })

	cs, idle := newCalls(w.Provider.Tools()), time.NewTimer(w.Idle)
	var evicted <-chan struct{} // nil unless the session is known to be idle
	for {
		select {
		case events := <-batches:
			for _, event := range events {
				cs.apply(event)
			}
		case c := <-finished:
			delete(cs.busy, c.Thread)
		case <-evicted:
			return errEvicted
		case <-idle.C:
			return errIdle
		case <-ctx.Done():
			if gone(context.Cause(ctx)) {
				return errEnded
			}
			return context.Cause(ctx)
		}
		if cs.ended {
			return errEnded
		}
		idle.Stop()
		evicted = nil
		if cs.resting {
			idle.Reset(w.Idle)
			evicted = w.evict
		}
		for _, c := range cs.due() {
			used := cs.results > 0
			running.Go(func() {
				if err := answer(ctx, server, b.id, c.ID, b.run(ctx, c, used)); err != nil {
					fail(err)
				}
				select {
				case finished <- c:
				case <-ctx.Done():
				}
			})
		}
	}
}

// follow passes on a session's history as one batch, since any call in it may have
// been answered, and then each new event. The stream opens first, to miss nothing.
func follow(ctx context.Context, server remote, sessionID string, to chan<- []gjson.Result) error {
	stream := server.Client.StreamEvents(ctx, sessionID, nil, server.options...)
	defer stream.Close()
	if err := stream.Err(); err != nil {
		return err
	}
	var batch []gjson.Result
	for next := new(""); next != nil; {
		var page wire.Page[json.RawMessage]
		query := url.Values{"types[]": eventTypes}
		if *next != "" {
			query.Set("page", *next)
		}
		if err := server.ask(ctx, http.MethodGet, "v1/sessions/"+sessionID+"/events?"+query.Encode(), nil, &page); err != nil {
			return err
		}
		for _, event := range page.Data {
			batch = append(batch, gjson.GetBytes(event, kept))
		}
		next = page.NextPage
	}
	for {
		select {
		case to <- batch:
		case <-ctx.Done():
			return ctx.Err()
		}
		if !stream.Next() {
			return cmp.Or(stream.Err(), io.ErrUnexpectedEOF)
		}
		batch = []gjson.Result{stream.Current().Get(kept)}
	}
}

// kept leaves out of an event the output that a long history would fill memory with.
const kept = "{id,type,name,input,evaluated_permission,session_thread_id,tool_use_id,result,stop_reason}"

// answer sends a call's result. If the server will not take that, it sends why.
func answer(ctx context.Context, server remote, sessionID, callID string, result sandbox.Result) error {
	send := func(content []model.Block, isError bool) error {
		content = slices.DeleteFunc(append([]model.Block{}, content...), func(b model.Block) bool { return b.Type == model.Text && b.Text == "" })
		event := map[string]any{"type": session.UserToolResult, "tool_use_id": callID, "content": content, "is_error": isError}
		return server.insist(ctx, http.MethodPost, "v1/sessions/"+sessionID+"/events", map[string]any{"events": []any{event}}, nil)
	}
	err := send(result.Content, result.IsError)
	if code := status(err); code == http.StatusBadRequest || code == http.StatusRequestEntityTooLarge {
		return send([]model.Block{modeltext.Aside(fmt.Sprintf("the call ran, but the server refused its result: %.1000v", err))}, true)
	}
	return err
}
