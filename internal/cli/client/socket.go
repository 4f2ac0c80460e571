package client

import (
	"context"
	"net/url"

	"github.com/wakeful/wakeful/internal/wire/duplex"
)

// HandPath returns the path of one of a session's hands, below which its routes are.
func HandPath(sessionID, hand string) string {
	return "wakeful/" + Sessions.At(sessionID) + "/hands/" + url.PathEscape(hand)
}

// DialStream opens a route that is a stream into a sandbox. The context limits only the opening.
func (c *Client) DialStream(ctx context.Context, path string) (*duplex.Socket, error) {
	return c.Conn.Dial(ctx, path)
}
