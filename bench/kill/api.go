//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/tidwall/gjson"
)

// patience bounds every wait. Only a run that fails reaches it.
const patience = 2 * time.Minute

type object = map[string]any

// An api is the official SDK, used as a careful client would: it repeats a
// request that got no answer, with the same Idempotency-Key.
type api struct {
	anthropic.Client
	outages bool // the database may be away, so a 503 is no answer
}

func connect(c *cluster) *api {
	several := len(c.nodes) > 1
	transport := &http.Transport{DialContext: c.dial, MaxIdleConnsPerHost: 64, DisableKeepAlives: several}
	return &api{anthropic.NewClient(option.WithoutEnvironmentDefaults(), option.WithBaseURL("http://127.0.0.1"),
		option.WithAPIKey(c.key), option.WithHTTPClient(&http.Client{Transport: transport}), option.WithMaxRetries(0)), several}
}

// persist retries a request until it gets any answer, including an error status.
func (a *api) persist(ctx context.Context, attempt func() error) error {
	for {
		err := attempt()
		if err == nil || status(err) != 0 && (!a.outages || status(err) != http.StatusServiceUnavailable) {
			return err
		}
		if !pause(ctx, 10*time.Millisecond) {
			return fmt.Errorf("%w, after: %w", ctx.Err(), err)
		}
	}
}

// status returns the HTTP status of a refusal, or zero for any other error.
func status(err error) int {
	if refusal, ok := errors.AsType[*anthropic.Error](err); ok {
		return refusal.StatusCode
	}
	return 0
}

// pause reports whether the time passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func (a *api) post(ctx context.Context, path string, body object) (gjson.Result, error) {
	var reply []byte
	key := option.WithHeader("Idempotency-Key", rand.Text())
	err := a.persist(ctx, func() error { return a.Post(ctx, path, body, &reply, key) })
	return gjson.ParseBytes(reply), err
}

func (a *api) create(ctx context.Context, path string, body object) (id string, err error) {
	created, err := a.post(ctx, path, body)
	return created.Get("id").Str, err
}

// list follows a list to its last page.
func (a *api) list(ctx context.Context, path string, opts ...option.RequestOption) (items []gjson.Result, err error) {
	for next := opts; ; {
		var page []byte
		if err := a.persist(ctx, func() error { return a.Get(ctx, path, nil, &page, next...) }); err != nil {
			return nil, err
		}
		items = append(items, gjson.GetBytes(page, "data").Array()...)
		token := gjson.GetBytes(page, "next_page").Str
		if token == "" {
			return items, nil
		}
		next = append([]option.RequestOption{option.WithQuery("page", token)}, opts...)
	}
}

func (a *api) deleteSession(ctx context.Context, id string) error {
	repeated := false
	return a.persist(ctx, func() error {
		_, err := a.Beta.Sessions.Delete(ctx, id, anthropic.BetaSessionDeleteParams{})
		if repeated && status(err) == http.StatusNotFound {
			return nil // only the answer was lost
		}
		repeated = true
		return err
	})
}

// createAgent makes an agent whose commands run under a permission policy.
func (a *api) createAgent(ctx context.Context, policy string, metadata object) (string, error) {
	return a.create(ctx, "v1/agents", object{"name": "kill", "model": "claude-opus-5-6", "metadata": metadata, "tools": []object{
		{"type": "agent_toolset_20260401", "default_config": object{"enabled": false},
			"configs": []object{{"name": "bash", "enabled": true, "permission_policy": object{"type": policy}}}},
		{"type": "custom", "name": customTool, "description": "The client runs this.", "input_schema": object{"type": "object"}},
	}})
}
