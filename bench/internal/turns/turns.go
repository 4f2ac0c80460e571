// Package turns takes sessions of the scripted model through their turns, for the benchmarks.
package turns

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/tidwall/gjson"
)

type object = map[string]any

// A Client is the official SDK.
type Client struct{ anthropic.Client }

// Dial returns a client of the server at an address.
func Dial(address net.Addr, key string) Client {
	return Client{anthropic.NewClient(option.WithoutEnvironmentDefaults(), option.WithBaseURL("http://"+address.String()), option.WithAPIKey(key),
		option.WithHTTPClient(&http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 100}}), option.WithMaxRetries(0))}
}

// Ask posts a request and returns its answer.
func (c Client) Ask(ctx context.Context, path string, body object) (gjson.Result, error) {
	var reply []byte
	err := c.Post(ctx, path, body, &reply)
	return gjson.ParseBytes(reply), err
}

// Create returns the id of a new session.
func (c Client) Create(ctx context.Context) (string, error) {
	agent, noAgent := c.Ask(ctx, "v1/agents", object{"name": "a", "model": "scripted", "tools": []object{{"type": "agent_toolset_20260401"}}})
	environment, noEnvironment := c.Ask(ctx, "v1/environments", object{"name": "e"})
	created, err := c.Ask(ctx, "v1/sessions", object{"agent": agent.Get("id").Str, "environment_id": environment.Get("id").Str})
	return created.Get("id").Str, cmp.Or(noAgent, noEnvironment, err)
}

// Session starts a session, and returns a function that takes it through one turn.
func (c Client) Session(ctx context.Context, message string) (turn func() error, _ error) {
	id, err := c.Create(ctx)
	if err != nil {
		return nil, err
	}
	stream := c.Beta.Sessions.Events.StreamEvents(ctx, id, anthropic.BetaSessionEventStreamParams{})
	return func() error {
		_, err := c.Ask(ctx, "v1/sessions/"+id+"/events", object{"events": []object{{"type": "user.message", "content": []object{{"type": "text", "text": message}}}}})
		for err == nil && stream.Next() {
			switch event := stream.Current(); event.Type {
			case "session.error":
				return errors.New(event.RawJSON())
			case "session.status_idle":
				return nil
			}
		}
		return cmp.Or(err, stream.Err(), io.ErrUnexpectedEOF)
	}, stream.Err()
}
