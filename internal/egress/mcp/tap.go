package mcp

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/egress"
)

const (
	methodDiscover   = "server/discover"
	methodInitialize = "initialize"
	methodList       = "tools/list"
	methodCall       = "tools/call"
	methodCancelled  = "notifications/cancelled"

	// maxServing bounds the server's own requests, such as pings, that are
	// being answered. Each takes a goroutine and an HTTP request.
	maxServing = 8
)

// A tap sits between the SDK's session and its transport, and takes answers
// as they were written. The SDK would round large integers, reorder properties,
// and refuse a whole answer for one item that it does not know.
type tap struct {
	sdk.Connection
	link    *link
	serving atomic.Int32

	mu      sync.Mutex
	waiting map[jsonrpc.ID]awaited
}

type awaited struct {
	*exchange
	method string
}

func (t *tap) Write(ctx context.Context, msg jsonrpc.Message) error {
	req, ok := msg.(*jsonrpc.Request)
	switch {
	case !ok:
		defer t.serving.Add(-1)
		ctx, stop := context.WithTimeout(withExchange(ctx, nil), courtesy)
		defer stop()
		return t.write(ctx, msg)
	case req.Method == methodCancelled:
		return nil // see link.cancel
	case !req.IsCall():
		return t.write(withExchange(ctx, nil), msg)
	case ctx.Err() != nil:
		return ctx.Err()
	}
	x := exchangeOf(ctx)
	t.expect(x, req)
	err := t.write(ctx, msg)
	if req.Method == methodDiscover && (is[*egress.Refusal](err) || isUnauthorized(err)) {
		// The SDK would go on to initialize, and cause a second refresh.
		x.fail(err)
	}
	return err
}

func (t *tap) write(ctx context.Context, msg jsonrpc.Message) error {
	err := t.Connection.Write(ctx, msg)
	if err != nil && ctx.Err() == nil && t.link.sse {
		t.link.broken.Store(true) // the SDK gives such a session up
	}
	return err
}

func (t *tap) expect(x *exchange, req *jsonrpc.Request) {
	x.request = req
	x.answer.Store(nil)
	if t.link.sse {
		t.link.own.allowance.Add(maxMessage)
	} else {
		x.allowance.Store(maxMessage)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.waiting[req.ID] = awaited{x, req.Method}
}

func (t *tap) forget(id jsonrpc.ID) awaited {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer delete(t.waiting, id)
	return t.waiting[id]
}

func (t *tap) Read(ctx context.Context) (jsonrpc.Message, error) {
	for {
		msg, err := t.Connection.Read(ctx)
		switch msg := msg.(type) {
		case *jsonrpc.Response:
			return t.take(msg), nil
		case *jsonrpc.Request:
			// Notifications are dropped, since the SDK would queue any number. A
			// change of tools is found by listing them again, which also finds one
			// that was made while no stream was open.
			if msg.IsCall() && t.serving.Load() < maxServing {
				t.serving.Add(1)
				return msg, nil
			}
		default:
			t.link.broken.Store(true)
			return nil, err
		}
	}
}

func (t *tap) Close() error {
	t.link.broken.Store(true)
	return t.Connection.Close()
}

// take keeps an answer for its exchange, and returns what the SDK needs of it.
func (t *tap) take(answer *jsonrpc.Response) *jsonrpc.Response {
	x := t.forget(answer.ID)
	if x.exchange == nil || answer.Error != nil && !is[*jsonrpc.Error](answer.Error) {
		return answer // nobody waits, or the SDK made it up for a lost stream
	}
	x.answer.Store(answer)
	if answer.Error != nil {
		return answer
	}
	switch x.method {
	case methodInitialize:
		// The SDK's transport does not learn the version through a tap.
		version := gjson.GetBytes(answer.Result, "protocolVersion").Str
		if !slices.Contains(sdk.SupportedProtocolVersions(), version) {
			x.fail(&versionError{version})
			break
		}
		t.link.version.Store(&version)
	case methodList:
		return &jsonrpc.Response{ID: answer.ID, Result: headerTools(answer.Result)}
	case methodCall:
		return &jsonrpc.Response{ID: answer.ID, Result: json.RawMessage("{}")}
	}
	return answer
}
