package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/sandbox"
)

// codeHeaderMismatch is the refusal of a call whose headers do not repeat its arguments.
const codeHeaderMismatch = -32020

// Call runs a tool. The tool's own failure, or the server's refusal of the
// call, is a result. The error is an [*Error], or ctx's if that has ended.
func (p *Pool) Call(ctx context.Context, s Server, tool string, input json.RawMessage) (sandbox.Result, error) {
	if len(input) == 0 {
		input = json.RawMessage("{}")
	}
	if !json.Valid(input) || !gjson.ParseBytes(input).IsObject() {
		return errorResult("The tool's input must be a JSON object."), nil
	}
	c, err := p.acquire(s)
	if err != nil {
		return sandbox.Result{}, err
	}
	defer p.release(c)

	try := c.call(ctx, tool, input)
	if try.again {
		try = c.call(ctx, tool, input)
	}
	scrub := c.scrubber(s)
	if refusal, ok := errors.AsType[*rpcError](try.err); ok && !is[*handshakeError](try.err) {
		return errorResult(refusal.describe(scrub)), nil
	}
	if try.err != nil {
		return sandbox.Result{}, failure(ctx, scrub, try.err, try.sent)
	}
	result, err := convert(ctx, scrub, try.result)
	if err != nil {
		return sandbox.Result{}, failure(ctx, scrub, err, true)
	}
	return result, nil
}

// An attempt is the result of sending a call once.
type attempt struct {
	result gjson.Result
	err    error
	sent   bool // the call may have run
	again  bool // the call did not run, and the cause has been removed
}

func (c *conn) call(ctx context.Context, tool string, input json.RawMessage) attempt {
	connecting, stop := withTimeout(ctx, c.pool.limits.connect)
	defer stop()
	cl, _, err := c.connect(connecting)
	if err != nil {
		return attempt{err: err}
	}
	defer cl.users.Done()

	req := cl.newRequest(methodCall, object{"name": tool, "arguments": input})
	if cl.stateless() {
		req.header.Set("Mcp-Name", tool)
	}
	if params := cl.headerParams.Load(); params != nil {
		(*params)[tool].setHeaders(req.header, gjson.ParseBytes(input))
	}
	calling, stop := withTimeout(ctx, c.pool.limits.call)
	defer stop()
	result, err := cl.roundTrip(calling, req)

	try := attempt{result: result, err: err, sent: req.sent}
	switch {
	case err == nil || ctx.Err() != nil:
	case !req.sent:
		try.again = cl.repair(ctx, err)
	case cl.sse != nil && !is[*rpcError](err):
		c.retire(cl) // its stream may have died in silence
	}
	return try
}

// repair tries to remove whatever kept a call from running, and reports whether it did.
func (cl *client) repair(ctx context.Context, cause error) bool {
	ctx, stop := withTimeout(ctx, cl.conn.pool.limits.connect)
	defer stop()
	if refusal, ok := errors.AsType[*rpcError](cause); ok && refusal.answer.Code == codeHeaderMismatch && cl.stateless() {
		// The tool takes arguments as headers, and a listing says which.
		_, err := cl.list(ctx)
		return err == nil
	}
	if isAuth(cause) || !cl.sessionLost(ctx, cause) {
		return false
	}
	cl.conn.retire(cl)
	return true
}

// sessionLost reports whether a call did not run because its MCP session is gone.
func (cl *client) sessionLost(ctx context.Context, cause error) bool {
	unknownSession := func(err error) bool {
		return cl.sessionID != "" && (hasStatus(err, http.StatusNotFound) || hasStatus(err, http.StatusBadRequest))
	}
	switch {
	case cl.sse != nil: // the SSE transport cannot report a lost session
		return !isBusy(cause)
	case !unknownSession(cause):
		return false
	case hasStatus(cause, http.StatusNotFound) && !is[*rpcError](cause):
		return true
	}
	// Many servers report a lost session with a 400, which could also be about the call
	// itself.
	_, err := cl.roundTrip(ctx, cl.newRequest(methodPing, object{}))
	return unknownSession(err)
}
