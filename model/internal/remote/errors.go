package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wakeful/wakeful/model"
)

// MaxMessage is how many bytes of an error's message [Publish] keeps.
const MaxMessage = 1000

const (
	maxErrorBody  = 64 << 10
	maxRetryAfter = 24 * time.Hour
)

// Failure returns an error of the given kind.
func Failure(kind model.ErrorKind, format string, args ...any) *model.Error {
	return &model.Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// Interrupted returns the error of an attempt whose caller's context has ended. It
// carries any usage that the service had reported, since that is billed.
func Interrupted(ctx context.Context, usage model.Usage) error {
	if usage == (model.Usage{}) {
		return ctx.Err()
	}
	return fmt.Errorf("%w: %w", &model.Error{Kind: model.Unavailable, Message: "the model request was interrupted", Usage: usage}, ctx.Err())
}

// ErrorBody returns what can be read of the start of a failure's body.
func ErrorBody(res *http.Response) []byte {
	body, _ := io.ReadAll(io.LimitReader(res.Body, maxErrorBody)) // the status is enough to go on
	return body
}

// RetryAfter reads the wait that a response asks for, in any of its forms.
func RetryAfter(h http.Header, now time.Time) time.Duration {
	var seconds float64
	if ms, err := strconv.ParseFloat(h.Get("Retry-After-Ms"), 64); err == nil {
		seconds = ms / 1000
	} else if s, err := strconv.ParseFloat(h.Get("Retry-After"), 64); err == nil {
		seconds = s
	} else if at, err := http.ParseTime(h.Get("Retry-After")); err == nil {
		seconds = at.Sub(now).Seconds()
	}
	if seconds > 0 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	return 0
}

// Publish makes err fit for a session's clients: classified, short, and free
// of the keys, which some gateways echo.
func Publish(err error, keys ...string) *model.Error {
	found, ok := errors.AsType[*model.Error](err)
	if !ok {
		found = Failure(model.Unavailable, "the connection to the model service failed: %v", rootCause(err))
	}
	e := *found
	// The longest key first, since one key may contain another.
	for _, key := range slices.SortedFunc(slices.Values(keys), func(a, b string) int { return len(b) - len(a) }) {
		if key != "" {
			e.Message = strings.ReplaceAll(e.Message, key, "[key]")
		}
	}
	if len(e.Message) > MaxMessage {
		e.Message = e.Message[:MaxMessage] + "…"
	}
	e.Message = strings.ToValidUTF8(e.Message, "")
	return &e
}

// rootCause leaves out the URL, in which a gateway may keep a token.
func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
