package api

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/coder/websocket"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/duplex"
)

var errShuttingDown = &httpError{status: http.StatusServiceUnavailable, message: "the server is shutting down; connect again"}

// forCommandKeys is for a GET that reaches into a sandbox, which [api.admit] would allow to
// a read-only key.
func forCommandKeys(h handler) handler {
	return func(w http.ResponseWriter, r *request) error {
		if err := checkRunsCommands(r); err != nil {
			return err
		}
		return h(w, r)
	}
}

func checkRunsCommands(r *request) error {
	if role := r.caller().Role; role != wire.Admin && role != wire.Member {
		return refusal.Forbidden("%s takes a key that may run commands, and this one is %s; use a member or admin key", r.describe(), role)
	}
	return nil
}

// untilClosing returns the request's context, made to end when the server shuts down too.
func (a *api) untilClosing(r *request) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(r.Context())
	go func() {
		select {
		case <-a.Closing:
			cancel(errShuttingDown)
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

// openGuestStream connects to a guest's service, on the hand that the path names with {id}
// and {name}. The caller must close the stream. It is also closed when the request ends, when
// the key is revoked, and when the server shuts down.
func (a *api) openGuestStream(r *request, service string, params any) (net.Conn, error) {
	if err := checkRunsCommands(r); err != nil {
		return nil, err
	}
	ctx, cancel := a.untilClosing(r)
	stream, err := a.OpenStream(ctx, r.tenant, r.id(), r.PathValue("name"), service, params)
	if err != nil {
		if errors.Is(context.Cause(ctx), errShuttingDown) {
			err = errShuttingDown
		}
		cancel()
		return nil, err
	}
	context.AfterFunc(ctx, func() {
		stream.Close()
		cancel()
	})
	return stream, nil
}

// checkUpgrade refuses a request that is not for a WebSocket, before it has any effect.
func checkUpgrade(r *request) error {
	if err := checkRunsCommands(r); err != nil {
		return err
	}
	if r.Method != http.MethodGet || !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		return refusal.Invalid("%s is a WebSocket; send Upgrade: websocket over HTTP/1.1, and have any proxy pass it on", r.describe())
	}
	return nil
}

// serveSocket upgrades a request that has passed [checkUpgrade], and joins it to a stream. It
// returns when both have ended, either fails, the key is revoked or the server shuts down.
// The client's half-close is passed on if the stream has a CloseWrite method.
func (a *api) serveSocket(w http.ResponseWriter, r *request, stream io.ReadWriter) {
	ws, err := websocket.Accept(w, r.Request, nil)
	if err != nil {
		return // Accept has replied
	}
	socket := duplex.Over(ws)
	ctx, cancel := a.untilClosing(r)
	defer cancel()
	err = duplex.Join(ctx, socket, stream)
	switch {
	case err == nil:
		socket.Close()
	case ctx.Err() != nil:
		socket.Abort(context.Cause(ctx).Error())
	default:
		socket.Abort("the connection to the sandbox has ended")
	}
}
