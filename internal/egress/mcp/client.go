package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/wire"
)

const (
	methodDiscover    = "server/discover"
	methodInitialize  = "initialize"
	methodInitialized = "notifications/initialized"
	methodList        = "tools/list"
	methodCall        = "tools/call"
	methodPing        = "ping"
	methodCancelled   = "notifications/cancelled"

	// statelessVersion is the version of MCP that has no sessions. Each of its requests
	// carries what the handshake carried in earlier versions.
	statelessVersion = "2026-07-28"
)

// sessionVersions are the versions that begin with "initialize", the newest first.
var sessionVersions = []string{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}

type object = map[string]any

var clientInfo = object{"name": "wakeful", "version": "1"}

// A client is one handshake with a server, and the MCP session that it began.
type client struct {
	conn   *conn
	life   context.Context // ends when the client is closed, or its SSE stream is lost
	end    context.CancelCauseFunc
	users  sync.WaitGroup
	lastID atomic.Int64

	// The handshake sets these.
	sse          *sseStream // nil for streamable HTTP
	version      string
	sessionID    string
	instructions string
	hasTools     bool
	toolsChange  bool // the server has declared that its list may change

	// headerParams holds, by tool, what the last listing said of arguments that go in headers.
	headerParams atomic.Pointer[map[string]headerParam]
}

// A request is a JSON-RPC request on its way to a server.
type request struct {
	*jsonrpc.Request
	header http.Header // beyond what every request has
	sent   bool        // the server may have acted on it
}

// open makes a client. The client outlives ctx, which bounds only the handshake.
func (c *conn) open(ctx context.Context, sse bool) (*client, error) {
	cl := &client{conn: c}
	cl.life, cl.end = context.WithCancelCause(c.pool.life)
	var err error
	if sse {
		err = cl.openSSE(ctx)
	}
	reached := err == nil
	if reached {
		err = cl.handshake(ctx)
	}
	if err != nil {
		c.pool.closing.Go(cl.close)
		return nil, &handshakeError{err: err, reached: reached}
	}
	return cl, nil
}

// handshake tries the stateless version first. Older servers refuse that version in many
// different ways, so any failure falls back to "initialize", unless "initialize" would fail
// for the same reason.
func (cl *client) handshake(ctx context.Context) error {
	if cl.sse == nil {
		cl.version = statelessVersion
		result, err := cl.roundTrip(ctx, cl.newRequest(methodDiscover, object{}))
		for _, version := range result.Get("supportedVersions").Array() {
			if version.Str == statelessVersion {
				cl.applyHandshake(result)
				return nil
			}
		}
		if is[*egress.Refusal](err) || isUnauthorized(err) {
			return err
		}
		cl.version = ""
	}
	params := object{"protocolVersion": sessionVersions[0], "clientInfo": clientInfo, "capabilities": object{}}
	result, err := cl.roundTrip(ctx, cl.newRequest(methodInitialize, params))
	if err != nil {
		return err
	}
	known := slices.Index(sessionVersions, result.Get("protocolVersion").Str)
	if known < 0 {
		return &versionError{result.Get("protocolVersion").Str}
	}
	cl.version = sessionVersions[known]
	cl.applyHandshake(result)

	ctx, stop := cl.whileAlive(ctx)
	defer stop()
	err = cl.notify(ctx, &jsonrpc.Request{Method: methodInitialized, Params: json.RawMessage("{}")})
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

func (cl *client) applyHandshake(handshake gjson.Result) {
	cl.instructions = handshake.Get("instructions").Str
	cl.hasTools = handshake.Get("capabilities.tools").IsObject()
	cl.toolsChange = handshake.Get("capabilities.tools.listChanged").Bool()
}

func (cl *client) stateless() bool { return cl.version == statelessVersion }

func (cl *client) alive() bool { return cl.life.Err() == nil }

// whileAlive returns a context that also ends when the client does.
func (cl *client) whileAlive(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	detach := context.AfterFunc(cl.life, func() { cancel(context.Cause(cl.life)) })
	return ctx, func() {
		detach()
		cancel(nil)
	}
}

func (cl *client) newRequest(method string, params object) *request {
	header := http.Header{}
	if cl.stateless() {
		header.Set("Mcp-Method", method)
		params["_meta"] = object{
			"io.modelcontextprotocol/protocolVersion":    statelessVersion,
			"io.modelcontextprotocol/clientInfo":         clientInfo,
			"io.modelcontextprotocol/clientCapabilities": object{},
		}
	}
	id, _ := jsonrpc.MakeID(float64(cl.lastID.Add(1))) // any number is valid
	return &request{Request: &jsonrpc.Request{ID: id, Method: method, Params: wire.JSON(params)}, header: header}
}

// roundTrip sends a request once, and returns its result as the server wrote it. The
// server's refusal is an [*rpcError].
func (cl *client) roundTrip(ctx context.Context, req *request) (gjson.Result, error) {
	ctx, stop := cl.whileAlive(ctx)
	defer stop()
	exchange := cl.roundTripStreamable
	if cl.sse != nil {
		exchange = cl.roundTripSSE
	}
	answer, err := exchange(ctx, req)
	if err != nil && ctx.Err() != nil {
		cl.cancel(req)
		return gjson.Result{}, context.Cause(ctx)
	}
	if status, ok := errors.AsType[*statusError](err); ok && !status.auth() {
		// Some servers give a refusal an HTTP error's status.
		if refusal := refusalIn(answerIn(status.body, req.ID)); refusal != nil {
			err = errors.Join(err, refusal)
		}
	}
	if err != nil {
		return gjson.Result{}, err
	}
	return gjson.ParseBytes(answer.Result), refusalIn(answer)
}

// answerIn returns the response in data if it answers the request with this id, or else nil.
func answerIn(data []byte, id jsonrpc.ID) *jsonrpc.Response {
	msg, _ := jsonrpc.DecodeMessage(data)
	if answer, ok := msg.(*jsonrpc.Response); ok && answer.ID == id {
		return answer
	}
	return nil
}

func refusalIn(answer *jsonrpc.Response) error {
	if answer == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*jsonrpc.Error](answer.Error); ok {
		return &rpcError{refusal}
	}
	return nil
}

// cancel tells the server to stop work on a request. It skips a stateless server, for which
// ending the HTTP request is the cancellation, and a handshake, which may not be cancelled.
func (cl *client) cancel(req *request) {
	if req.sent && !cl.stateless() && req.Method != methodInitialize {
		notice := &jsonrpc.Request{Method: methodCancelled, Params: wire.JSON(object{"requestId": req.ID.Raw()})}
		cl.users.Go(func() { cl.notifyBestEffort(cl.life, notice) })
	}
}

// receive handles one message of a stream, and returns it if it is an answer.
//
// Of a server's own requests only ping is served. Notifications are dropped: a
// change of tools is found by listing them again, which also finds one that was
// made while no stream was open.
func (cl *client) receive(ctx context.Context, data []byte) (*jsonrpc.Response, error) {
	msg, err := jsonrpc.DecodeMessage(data)
	if err != nil {
		return nil, errLost // the decoder's error could quote part of a secret
	}
	if req, ok := msg.(*jsonrpc.Request); ok && req.IsCall() {
		reply := &jsonrpc.Response{ID: req.ID, Result: json.RawMessage("{}")}
		if req.Method != methodPing {
			reply = &jsonrpc.Response{ID: req.ID, Error: &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "Wakeful only calls tools"}}
		}
		cl.notifyBestEffort(ctx, reply)
	}
	answer, _ := msg.(*jsonrpc.Response)
	return answer, nil
}

// notify sends a message that gets no answer.
func (cl *client) notify(ctx context.Context, msg jsonrpc.Message) error {
	resp, _, err := cl.post(ctx, msg, nil)
	if err != nil {
		return err
	}
	resp.Body.Close()
	return nil
}

// notifyBestEffort sends a message whose loss does no harm. It has a short timeout and ignores
// errors.
func (cl *client) notifyBestEffort(ctx context.Context, msg jsonrpc.Message) {
	ctx, stop := context.WithTimeout(ctx, graceTimeout)
	defer stop()
	_ = cl.notify(ctx, msg)
}

// close waits for the client's users, and ends its MCP session.
func (cl *client) close() {
	cl.users.Wait()
	if cl.sessionID != "" {
		cl.deleteSession()
	}
	cl.end(errClosed)
}
