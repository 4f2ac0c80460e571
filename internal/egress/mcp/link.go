package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// lastSessionVersion is the last version of the protocol that has sessions.
const lastSessionVersion = "2025-11-25"

// A link is one handshake with a server, and the MCP session that it began.
type link struct {
	conn    *conn
	sse     bool // the older transport, where one stream carries every answer
	session *sdk.ClientSession
	tap     *tap
	version atomic.Pointer[string] // once it is agreed

	life   context.Context
	own    exchange // the handshake and the older transport's stream; its failure ends life
	broken atomic.Bool
	users  sync.WaitGroup
}

// open makes a link. The link outlives ctx, which bounds only the handshake.
func (c *conn) open(ctx context.Context, sse bool) (*link, error) {
	l := &link{conn: c, sse: sse}
	l.life, l.own.fail = context.WithCancelCause(c.pool.life)
	l.own.allowance.Store(maxMessage)
	keep := context.AfterFunc(ctx, func() { l.own.fail(context.Cause(ctx)) })
	defer keep()

	client := sdk.NewClient(&sdk.Implementation{Name: "wakeful", Version: "1"}, &sdk.ClientOptions{
		Capabilities:   &sdk.ClientCapabilities{},
		MultiRoundTrip: &sdk.MultiRoundTripOptions{Disabled: true}, // it would repeat calls
	})
	options := &sdk.ClientSessionOptions{}
	if sse {
		options.ProtocolVersion = lastSessionVersion
	}
	var err error
	if l.session, err = client.Connect(withExchange(l.life, &l.own), l, options); err != nil {
		err = l.handshakeError(err)
		l.own.fail(err)
		return nil, err
	}
	return l, nil
}

func (l *link) handshakeError(err error) error {
	step := &stepError{err: cmp.Or(context.Cause(l.life), l.own.refusal(), err)}
	if l.own.request != nil {
		step.method = l.own.request.Method
	}
	return step
}

// Connect makes the link a transport for the SDK.
func (l *link) Connect(ctx context.Context) (sdk.Connection, error) {
	client := &http.Client{Transport: l, CheckRedirect: checkRedirect}
	// The link bounds events itself, to tell a large one from a lost stream.
	var transport sdk.Transport = &sdk.StreamableClientTransport{
		Endpoint: l.conn.key.url, HTTPClient: client, MaxEventSize: -1, DisableStandaloneSSE: true,
	}
	if l.sse {
		transport = &sdk.SSEClientTransport{Endpoint: l.conn.key.url, HTTPClient: client, MaxEventSize: -1}
	}
	inner, err := transport.Connect(ctx)
	if err != nil {
		return nil, err
	}
	l.tap = &tap{Connection: inner, link: l, waiting: map[jsonrpc.ID]awaited{}}
	return l.tap, nil
}

// ask runs one request of the SDK's, and returns its result as the server wrote it.
func (l *link) ask(ctx context.Context, send func(context.Context) error) (result json.RawMessage, x *exchange, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer context.AfterFunc(l.life, func() { fail(context.Cause(l.life)) })()
	x = &exchange{fail: fail}
	err = send(withExchange(ctx, x))
	if x.request != nil {
		l.tap.forget(x.request.ID)
	}
	if answer := x.answer.Load(); answer != nil {
		return answer.Result, x, x.refusal()
	}
	if x.sent && ctx.Err() != nil {
		l.users.Go(func() { l.cancel(x.request.ID) })
	}
	return nil, x, cmp.Or(context.Cause(ctx), context.Cause(l.life), err)
}

// cancel tells the server to stop. The SDK's own notice could lose the race
// with the link's closing.
func (l *link) cancel(id jsonrpc.ID) {
	if l.sessionless() {
		return // the end of the HTTP request has said it
	}
	ctx, stop := context.WithTimeout(context.Background(), courtesy)
	defer stop()
	params, _ := json.Marshal(sdk.CancelledParams{RequestID: id.Raw()})
	_ = l.tap.Connection.Write(ctx, &jsonrpc.Request{Method: methodCancelled, Params: params})
}

func (l *link) alive() bool { return !l.broken.Load() && l.life.Err() == nil }

func (l *link) sessionless() bool {
	return l.session.InitializeResult().ProtocolVersion > lastSessionVersion
}

func (l *link) close() {
	l.users.Wait()
	_ = l.session.Close()
	l.own.fail(errClosed)
}
