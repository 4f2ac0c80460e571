package worker

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/apiclient"
)

const (
	requestLimit = time.Minute
	longestPause = 5 * time.Second
)

// A remote is the server, as one credential sees it.
type remote struct {
	*worker
	options []apiclient.Option
}

func (w *worker) as(credential string) remote {
	return remote{w, []apiclient.Option{
		apiclient.Header("Authorization", "Bearer "+credential), apiclient.Header("Anthropic-Worker-ID", w.ID),
		apiclient.Header("Anthropic-Beta", "managed-agents-2026-04-01"), apiclient.NoRetries(),
		apiclient.Header(wire.PatienceHeader, strconv.Itoa(int(w.Lease.Seconds()))),
	}}
}

func (r remote) ask(ctx context.Context, method, path string, in, out any) error {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	var reply []byte
	if in != nil {
		in = []byte(wire.JSON(in))
	}
	if err := r.Client.Execute(ctx, method, path, in, &reply, r.options...); err != nil || out == nil {
		return err
	}
	return json.Unmarshal(reply, out)
}

// insist asks until the server has answered, or has refused for good. Every
// request that a worker makes is safe to repeat.
func (r remote) insist(ctx context.Context, method, path string, in, out any) error {
	return r.persist(ctx, func() error { return r.ask(ctx, method, path, in, out) })
}

func (w *worker) persist(ctx context.Context, try func() error) error {
	for attempt := 0; ; attempt++ {
		err := try()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err == nil || final(err) {
			return err
		}
		if attempt == 0 {
			w.Log.Warn("cannot reach the server; trying until it works", "error", err)
		}
		select {
		case <-time.After(min(100*time.Millisecond<<min(attempt, 10), longestPause)):
		case <-ctx.Done():
		}
	}
}

// status returns that of the server's refusal, or 0 for any other error.
func status(err error) int {
	return apiclient.Status(err)
}

// gone reports whether the server has said that there is no such thing. A proxy
// says 404 too, while the server behind it is being replaced.
func gone(err error) bool {
	refusal, ok := errors.AsType[*apiclient.Error](err)
	return ok && refusal.Type == "not_found_error"
}

func final(err error) bool {
	code := status(err)
	return gone(err) || code/100 == 4 && code != http.StatusNotFound && code != http.StatusRequestTimeout && code != http.StatusTooManyRequests
}
