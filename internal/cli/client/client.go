// Package client is how the commands use the API. It finds a running server or starts
// a temporary one, resolves names to ids, transfers files, and follows a session as a
// [Conversation].
package client

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/cli/settings"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/apiclient"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

// A Client is one run of a command that uses the public API.
type Client struct {
	terminal.Printer
	Settings *settings.Settings
	Conn     *Connection // replaced if the server is
}

// Fields is a request's body.
type Fields = map[string]any

// do makes a request. If the server has stopped and another has replaced it, do retries there.
// That happens when an earlier command in a pipeline owned the server.
func (c *Client) do(ctx context.Context, method, path string, body any, opts ...apiclient.Option) (gjson.Result, error) {
	var reply []byte
	err := c.Conn.Execute(ctx, method, path, body, &reply, opts...)
	if _, lost := errors.AsType[*url.Error](err); lost && ctx.Err() == nil && c.Settings != nil {
		if next, _ := c.Conn.reconnect(ctx, c.Settings); next != nil && (next.URL != c.Conn.URL || next.Embedded != c.Conn.Embedded) { // else the first error says more
			c.Conn = next
			err = c.Conn.Execute(ctx, method, path, body, &reply, opts...)
		}
	}
	return gjson.ParseBytes(reply), err
}

// Get sends a GET request.
func (c *Client) Get(ctx context.Context, path string) (gjson.Result, error) {
	return c.do(ctx, http.MethodGet, path, nil)
}

// Post sends a POST request with an idempotency key, so a retry does not repeat its effect.
func (c *Client) Post(ctx context.Context, path string, body any) (gjson.Result, error) {
	return c.do(ctx, http.MethodPost, path, []byte(wire.JSON(body)), apiclient.Header("Idempotency-Key", ids.New("cli")))
}

// PostForSecret sends a POST request whose reply holds a secret. The server does not store
// such a reply, so it cannot replay it for a retry.
func (c *Client) PostForSecret(ctx context.Context, path string, body any) (gjson.Result, error) {
	return c.do(ctx, http.MethodPost, path, []byte(wire.JSON(body)), apiclient.NoRetries())
}

// Delete sends a DELETE request.
func (c *Client) Delete(ctx context.Context, path string) (gjson.Result, error) {
	return c.do(ctx, http.MethodDelete, path, nil)
}

// Each visits a list's objects, page after page, until visit returns false.
func (c *Client) Each(ctx context.Context, path string, query url.Values, visit func(gjson.Result) bool) error {
	for {
		page, err := c.Get(ctx, path+"?"+query.Encode())
		if err != nil {
			return err
		}
		for _, object := range page.Get("data").Array() {
			if !visit(object) {
				return nil
			}
		}
		query.Set("page", page.Get("next_page").Str)
		if query.Get("page") == "" {
			return nil
		}
	}
}

// Execute runs a command in one of a session's sandboxes, unseen by its agent.
func (c *Client) Execute(ctx context.Context, sessionID, hand, command string) (gjson.Result, error) {
	return c.Post(ctx, "wakeful/"+Sessions.At(sessionID)+"/hands/"+url.PathEscape(hand)+"/execute", Fields{"name": "bash", "input": Fields{"command": command}})
}
