package mcp

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// An exchange follows a request through the SDK, in its context.
type exchange struct {
	fail      context.CancelCauseFunc // for errors that the SDK would swallow or reword
	allowance atomic.Int64            // bytes that event streams may still bring
	answer    atomic.Pointer[jsonrpc.Response]

	// The SDK writes in the caller's goroutine, so these need no lock.
	request *jsonrpc.Request
	sent    bool
}

type exchangeKey struct{}

func withExchange(ctx context.Context, x *exchange) context.Context {
	return context.WithValue(ctx, exchangeKey{}, x)
}

func exchangeOf(ctx context.Context) *exchange {
	x, _ := ctx.Value(exchangeKey{}).(*exchange)
	return x
}

// refusal returns the JSON-RPC error that the server answered with, if it did.
func (x *exchange) refusal() error {
	if answer := x.answer.Load(); answer != nil && answer.Error != nil {
		return &rpcError{answer.Error.(*jsonrpc.Error)} //nolint:errorlint // the tap keeps no other
	}
	return nil
}

// refusalIn finds the server's answer in err. Some come with an HTTP error.
func (x *exchange) refusalIn(err error) *jsonrpc.Error {
	if refusal, ok := errors.AsType[*rpcError](err); ok {
		return refusal.answer
	}
	if status, ok := errors.AsType[*statusError](err); ok && !status.auth() && x.request != nil {
		if answer := x.answerIn(status.body); answer != nil {
			refusal, _ := errors.AsType[*jsonrpc.Error](answer.Error)
			return refusal
		}
	}
	return nil
}

// answerIn returns the answer to the exchange's request, if data is that.
func (x *exchange) answerIn(data []byte) *jsonrpc.Response {
	msg, _ := jsonrpc.DecodeMessage(data)
	if answer, ok := msg.(*jsonrpc.Response); ok && answer.ID == x.request.ID {
		return answer
	}
	return nil
}
