package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/sandbox"
)

// Call runs a tool. The tool's own failure, or the server's refusal of the
// call, is a result. The error is an [*Error], or ctx's if that has ended.
func (p *Pool) Call(ctx context.Context, s Server, tool string, input json.RawMessage) (sandbox.Result, error) {
	params := sdk.CallToolParams{Name: tool}
	if len(input) > 0 {
		if !json.Valid(input) || !gjson.ParseBytes(input).IsObject() {
			return errorResult("The tool's input must be a JSON object."), nil
		}
		params.Arguments = input
	}
	c, err := p.acquire(s)
	if err != nil {
		return sandbox.Result{}, err
	}
	defer p.release(c)

	try := c.call(ctx, params)
	if try.again {
		try = c.call(ctx, params)
	}
	scrub := c.scrubber(s)
	if try.refusal != nil {
		return errorResult((&rpcError{try.refusal}).describe(scrub)), nil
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

// An attempt is the outcome of sending a call once.
type attempt struct {
	result  json.RawMessage
	refusal *jsonrpc.Error // the server's answer, if it is an error
	err     error
	sent    bool
	again   bool // it did not run, and the cause has been put right
}

func (c *conn) call(ctx context.Context, params sdk.CallToolParams) attempt {
	connecting, stop := within(ctx, c.pool.limits.connect)
	defer stop()
	l, _, err := c.connect(connecting)
	if err != nil {
		return attempt{err: err}
	}
	defer l.users.Done()

	calling, stop := within(ctx, c.pool.limits.call)
	defer stop()
	result, x, err := l.ask(calling, func(ctx context.Context) error {
		_, err := l.session.CallTool(ctx, &params)
		return err
	})
	try := attempt{result: result, refusal: x.refusalIn(err), err: err, sent: x.sent}
	switch {
	case err == nil || ctx.Err() != nil:
	case !x.sent:
		try.again = l.repair(ctx, try)
	case l.sse && try.refusal == nil:
		c.retire(l) // its stream may have died in silence
	}
	return try
}

// repair reports whether it could remove the cause of a call that did not run.
func (l *link) repair(ctx context.Context, try attempt) bool {
	ctx, stop := within(ctx, l.conn.pool.limits.connect)
	defer stop()
	if l.sessionless() && try.refusal != nil && try.refusal.Code == sdk.CodeHeaderMismatch {
		// The tool takes arguments as headers, which the SDK learns from a listing.
		_, err := l.list(ctx)
		return err == nil
	}
	if isAuth(try.err) || l.alive() && !l.forgotten(ctx, try) {
		return false
	}
	l.conn.retire(l)
	return true
}

// forgotten reports whether a call was turned away because its session is gone.
func (l *link) forgotten(ctx context.Context, try attempt) bool {
	unknown := func(err error) bool {
		status, ok := errors.AsType[*statusError](err)
		return ok && status.session && (status.code == http.StatusNotFound || status.code == http.StatusBadRequest)
	}
	if !unknown(try.err) {
		return false
	}
	if hasStatus(try.err, http.StatusNotFound) && try.refusal == nil {
		return true
	}
	// Many servers say it with a 400, which could as well be about the call.
	_, _, err := l.ask(ctx, func(ctx context.Context) error { return l.session.Ping(ctx, nil) })
	return unknown(err)
}
