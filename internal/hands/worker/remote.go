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
	maxBackoff   = 5 * time.Second
)

// A remote is a client of the server that uses one credential.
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

func (r remote) request(ctx context.Context, method, path string, in, out any) error {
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

// requestWithRetry repeats a request until the server answers or refuses it permanently.
// Every request that a worker makes is safe to repeat.
func (r remote) requestWithRetry(ctx context.Context, method, path string, in, out any) error {
	return r.retry(ctx, func() error { return r.request(ctx, method, path, in, out) })
}

func (w *worker) retry(ctx context.Context, try func() error) error {
	for attempt := 0; ; attempt++ {
		err := try()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err == nil || isPermanent(err) {
			return err
		}
		if attempt == 0 {
			w.Log.Warn("cannot reach the server; trying until it works", "error", err)
		}
		select {
		case <-time.After(min(100*time.Millisecond<<min(attempt, 10), maxBackoff)):
		case <-ctx.Done():
		}
	}
}

// status returns the HTTP status of an API error, or 0 for any other error.
func status(err error) int {
	return apiclient.Status(err)
}

// isNotFound reports whether the server itself has said that an object does not exist. A
// bare 404 is not enough: a proxy sends that too, while the server behind it is being
// replaced.
func isNotFound(err error) bool {
	refusal, ok := errors.AsType[*apiclient.Error](err)
	return ok && refusal.Type == "not_found_error"
}

func isPermanent(err error) bool {
	code := status(err)
	return isNotFound(err) || code/100 == 4 && code != http.StatusNotFound && code != http.StatusRequestTimeout && code != http.StatusTooManyRequests
}
