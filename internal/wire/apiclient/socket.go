package apiclient

import (
	"context"
	"net/http"

	"github.com/coder/websocket"

	"github.com/wakeful/wakeful/internal/wire/duplex"
)

// Dial opens a route that is a WebSocket. The context limits only the opening. A status of
// 400 or more is returned as an [*Error].
func (c Client) Dial(ctx context.Context, path string) (*duplex.Socket, error) {
	address, err := c.resolve(path)
	if err != nil {
		return nil, err
	}
	r, err := newRequest(nil, c.options)
	if err != nil {
		return nil, err
	}
	ws, res, err := websocket.Dial(ctx, address, &websocket.DialOptions{HTTPClient: r.client, HTTPHeader: r.header})
	if err != nil && res != nil && res.StatusCode >= http.StatusBadRequest {
		return nil, readError(res)
	}
	if err != nil {
		return nil, err
	}
	return duplex.Over(ws), nil
}
