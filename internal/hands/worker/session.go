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

// serve runs a session's calls until the session ends or has been idle too long, or ctx
// ends.
func (w *worker) serve(ctx context.Context, server remote, b *sessionSandbox) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	batches := make(chan []gjson.Result)
	finished := make(chan *call)
	running.Go(func() { fail(w.retry(ctx, func() error { return follow(ctx, server, b.id, batches) })) })

	cs := newCalls(w.Provider.Tools())
	idle := time.NewTimer(w.Idle)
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
			if isNotFound(context.Cause(ctx)) {
				return errEnded
			}
			return context.Cause(ctx)
		}
		if cs.ended {
			return errEnded
		}
		idle.Stop()
		evicted = nil
		if cs.idle {
			idle.Reset(w.Idle)
			evicted = w.evict
		}
		for _, c := range cs.startDue() {
			used := cs.results > 0
			running.Go(func() {
				if err := sendResult(ctx, server, b.id, c.ID, b.run(ctx, c, used)); err != nil {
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

// follow sends a session's history and then each new event. The history goes as one batch,
// since a later event in it may answer an earlier call. The stream is opened before the
// history is read, so that no event is missed.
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
		if err := server.request(ctx, http.MethodGet, "v1/sessions/"+sessionID+"/events?"+query.Encode(), nil, &page); err != nil {
			return err
		}
		for _, event := range page.Data {
			batch = append(batch, gjson.GetBytes(event, keptFields))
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
		batch = []gjson.Result{stream.Current().Get(keptFields)}
	}
}

// keptFields selects the fields of an event that the worker needs. It leaves out tool
// output, which would fill memory for a long history.
const keptFields = "{id,type,name,input,evaluated_permission,session_thread_id,tool_use_id,result,stop_reason}"

// sendResult sends a call's result. If the server rejects the result, sendResult sends the
// reason instead.
func sendResult(ctx context.Context, server remote, sessionID, callID string, result sandbox.Result) error {
	send := func(content []model.Block, isError bool) error {
		content = slices.DeleteFunc(append([]model.Block{}, content...), func(b model.Block) bool { return b.Type == model.Text && b.Text == "" })
		event := map[string]any{"type": session.UserToolResult, "tool_use_id": callID, "content": content, "is_error": isError}
		return server.requestWithRetry(ctx, http.MethodPost, "v1/sessions/"+sessionID+"/events", map[string]any{"events": []any{event}}, nil)
	}
	err := send(result.Content, result.IsError)
	if code := status(err); code == http.StatusBadRequest || code == http.StatusRequestEntityTooLarge {
		return send([]model.Block{modeltext.Aside(fmt.Sprintf("the call ran, but the server refused its result: %.1000v", err))}, true)
	}
	return err
}
