package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
)

// A timeline says when a client saw what, in milliseconds from its first request.
type timeline struct {
	FirstToken, Idle float64
	Results          []float64
	Outputs          []string

	events int
	folded bool
}

func since(start time.Time) float64 { return time.Since(start).Seconds() * 1000 }

// check fails unless the work was done.
func (seen timeline) check(t task) error {
	if seen.FirstToken == 0 || !slices.Equal(seen.Outputs, slices.Repeat([]string{word + "\n"}, t.steps)) {
		return fmt.Errorf("a turn of %d steps went wrong: %.500s", t.steps, fmt.Sprint(seen))
	}
	return nil
}

// An api is a plain HTTP client of Wakeful or of the floor.
type api struct{ url, newSession string }

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 128}}

func (a api) open(ctx context.Context, method, path, body string) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, a.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("X-Api-Key", key)
	resp, err := httpClient.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body)
		return nil, fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, text)
	}
	return resp.Body, nil
}

func (a api) do(ctx context.Context, method, path, body string) (gjson.Result, error) {
	reply, err := a.open(ctx, method, path, body)
	if err != nil {
		return gjson.Result{}, err
	}
	defer reply.Close()
	text, err := io.ReadAll(reply)
	return gjson.ParseBytes(text), err
}

func (a api) create(ctx context.Context) (id string, _ error) {
	session, err := a.do(ctx, http.MethodPost, "/v1/sessions", a.newSession)
	return session.Get("id").Str, err
}

func (a api) delete(ctx context.Context, id string) error {
	_, err := a.do(ctx, http.MethodDelete, "/v1/sessions/"+id, "")
	return err
}

func (a api) stream(ctx context.Context, id string) (io.ReadCloser, error) {
	return a.open(ctx, http.MethodGet, "/v1/sessions/"+id+"/events/stream?event_deltas[]=agent.message", "")
}

func (a api) send(ctx context.Context, id, event string) error {
	_, err := a.do(ctx, http.MethodPost, "/v1/sessions/"+id+"/events", `{"events":[`+event+`]}`)
	return err
}

// follow reads a stream to the end of a turn.
func follow(stream io.Reader, start time.Time) (seen timeline, _ error) {
	lines := bufio.NewScanner(stream)
	for lines.Scan() {
		data, ok := strings.CutPrefix(lines.Text(), "data: ")
		if !ok {
			continue
		}
		at, kind := since(start), gjson.Get(data, "type").Str
		if !strings.HasPrefix(kind, "event_") {
			seen.events++
		}
		switch kind {
		case "event_delta":
			seen.FirstToken = cmp.Or(seen.FirstToken, at)
		case "agent.tool_result":
			seen.Results, seen.Outputs = append(seen.Results, at), append(seen.Outputs, gjson.Get(data, "content.0.text").Str)
		case "agent.thread_context_compacted":
			seen.folded = true
		case "session.error":
			return seen, errors.New(data)
		case "session.status_idle":
			seen.Idle = at
			return seen, nil
		}
	}
	return seen, cmp.Or(lines.Err(), errors.New("a stream ended before its turn"))
}

// turn has a session do a task, or a new one if id is empty.
func (a api) turn(ctx context.Context, id string, t task) (seen timeline, err error) {
	start := time.Now()
	if id == "" {
		if id, err = a.create(ctx); err != nil {
			return seen, err
		}
	}
	stream, err := a.stream(ctx, id)
	if err != nil {
		return seen, err
	}
	defer stream.Close()
	if err = a.send(ctx, id, t.message()); err == nil {
		seen, err = follow(stream, start)
	}
	return seen, cmp.Or(err, seen.check(t))
}

// contest is a [contestant].
func (a api) contest(ctx context.Context, t task, clients int, lasting time.Duration) (all []timeline, _ error) {
	var mu sync.Mutex
	deadline := time.Now().Add(lasting)
	err := each(ctx, clients, clients, func(int) error {
		for first := true; first || time.Now().Before(deadline); first = false {
			seen, err := a.turn(ctx, "", t)
			if err != nil {
				return err
			}
			mu.Lock()
			all = append(all, seen)
			mu.Unlock()
		}
		return nil
	})
	return all, err
}

// each calls fn with 0 to n-1, with limited concurrency, and stops at the first error.
func each(ctx context.Context, n, atOnce int, fn func(i int) error) error {
	group, going := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := 0; i < n && going.Err() == nil; i++ {
		group.Go(func() error { return fn(i) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
