package mcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/egress/vault"
)

// maxQuote limits how much of a server's text an error repeats.
const maxQuote = 500

// A fault is an error whose text is Wakeful's own, and quotes nothing from the server.
type fault string

func (f fault) Error() string { return string(f) }

const (
	errClosed    fault = "Wakeful is shutting down"
	errTooLarge  fault = "the server sent more than the limit of 16 MiB for one answer; ask it for less"
	errNotMCP    fault = "the server's answer is not an MCP message; check that the URL is its MCP endpoint"
	errLost      fault = "the server closed the connection, or sent something that is not MCP, before it answered"
	errDowngrade fault = "the server pointed from https to plain http; give the exact URL of its MCP endpoint"
	errRedirects fault = "the server redirected more than 5 times; give the exact URL of its MCP endpoint"
)

func withTimeout(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, fault(fmt.Sprintf("the server did not answer within %v", limit)))
}

// A statusError is an HTTP response that is not a success.
type statusError struct {
	code        int
	contentType string
	body        []byte
	bodyLost    bool

	token       bool // the request had a token
	otherOrigin bool // the request went to an origin other than the server's
}

func (e *statusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", e.code, http.StatusText(e.code)))
}

func (e *statusError) auth() bool {
	return e.code == http.StatusUnauthorized || e.code == http.StatusForbidden
}

// isBadRequest reports whether the request itself is what the server objects to.
func (e *statusError) isBadRequest() bool {
	return e.code/100 == 4 && !e.auth() && e.code != http.StatusTooManyRequests
}

func (e *statusError) describe(s scrubber) string {
	text := "the server answered " + e.Error()
	if body := oneLine(s.body(e.body)); body != "" {
		text += " (" + body + ")"
	}
	switch {
	case e.auth() && e.otherOrigin:
		return text + " from another origin, to which no token is sent; give the exact URL of its MCP endpoint"
	case e.auth() && e.token:
		return text + "; update the credential in its vault"
	case e.auth():
		return text + "; give the session a vault with a credential for this URL"
	case e.code/100 == 3:
		return text + "; give the exact URL of its MCP endpoint"
	}
	return text
}

// A bearerError is a failure to get a token.
type bearerError struct {
	err       error
	rejection error // the 401 that called for a new token, if any
}

func (e *bearerError) Unwrap() error { return errors.Join(e.err, e.rejection) }
func (e *bearerError) Error() string { return "cannot get a token for the server: " + e.err.Error() }

// A networkError is a request or a response that did not get through.
type networkError struct{ err error }

func (e *networkError) Error() string { return "the connection to the server failed: " + e.err.Error() }
func (e *networkError) Unwrap() error { return e.err }

// An rpcError is a server's refusal of a request.
type rpcError struct{ answer *jsonrpc.Error }

func (e *rpcError) Error() string { return fmt.Sprintf("MCP error %d", e.answer.Code) }

func (e *rpcError) describe(s scrubber) string {
	text := e.Error() + ": " + s.text(e.answer.Message)
	if data := s.json(e.answer.Data); len(data) > 0 && string(data) != "null" {
		text += "\n" + string(data)
	}
	return text
}

type versionError struct{ version string }

func (e *versionError) Error() string {
	return "the server speaks a version of MCP that Wakeful does not: " + e.version
}

// A handshakeError is a failure to open a client.
type handshakeError struct {
	err     error
	reached bool // there was a transport on which to send the first request
}

func (e *handshakeError) Error() string { return e.err.Error() }
func (e *handshakeError) Unwrap() error { return e.err }

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func hasStatus(err error, code int) bool {
	status, ok := errors.AsType[*statusError](err)
	return ok && status.code == code
}

// isUnauthorized reports whether there is no token that the server knows.
func isUnauthorized(err error) bool {
	return hasStatus(err, http.StatusUnauthorized) || is[*vault.RefreshError](err)
}

func isBusy(err error) bool {
	return hasStatus(err, http.StatusTooManyRequests) || hasStatus(err, http.StatusServiceUnavailable)
}

func isAuth(err error) bool { return isUnauthorized(err) || hasStatus(err, http.StatusForbidden) }

// failure turns err into what the caller of List or Call gets.
func failure(ctx context.Context, s scrubber, err error, sent bool) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return &Error{Auth: isAuth(err), Sent: sent, Message: describe(s, err)}
}

// describe repeats only errors of known types. Another library's error may quote
// the server's words cut short, where the start of a secret would not be recognised.
func describe(s scrubber, err error) string {
	for _, known := range []error{
		find[*bearerError](err), find[*egress.Refusal](err), find[fault](err), find[*versionError](err), find[*networkError](err),
	} {
		if known != nil {
			return oneLine(s.text(known.Error()))
		}
	}
	if status, ok := errors.AsType[*statusError](err); ok {
		return status.describe(s)
	}
	if refusal, ok := errors.AsType[*rpcError](err); ok {
		return "the server answered with " + oneLine(refusal.describe(s))
	}
	return errLost.Error()
}

func find[E error](err error) error {
	if found, ok := errors.AsType[E](err); ok {
		return found
	}
	return nil
}
