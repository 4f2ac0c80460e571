package api

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"time"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

// An httpError is an error reply. Most are made from a [refusal.Error]. The others are
// about HTTP itself, such as a missing key or a body that is too large.
type httpError struct {
	status  int
	message string
}

func (e *httpError) Error() string { return e.message }

func withStatus(status int, format string, args ...any) error {
	return &httpError{status: status, message: fmt.Sprintf(format, args...)}
}

var statusOf = map[refusal.Reason]int{
	refusal.ReasonInvalid:   http.StatusBadRequest,
	refusal.ReasonForbidden: http.StatusForbidden,
	refusal.ReasonNotFound:  http.StatusNotFound,
	refusal.ReasonConflict:  http.StatusConflict,
	refusal.ReasonStale:     http.StatusPreconditionFailed,
	refusal.ReasonTooMany:   http.StatusTooManyRequests,
}

// errorTypes holds only types that the OpenAPI file lists for these routes.
var errorTypes = map[int]string{
	http.StatusUnauthorized:        "authentication_error",
	http.StatusForbidden:           "permission_error",
	http.StatusNotFound:            "not_found_error",
	http.StatusTooManyRequests:     "rate_limit_error",
	http.StatusInternalServerError: "api_error",
	http.StatusServiceUnavailable:  "overloaded_error",
}

func (a *api) fail(w http.ResponseWriter, r *http.Request, err error) {
	requestID := w.Header().Get("Request-Id")
	err = noRoom(w, err)
	if field, ok := errors.AsType[*wire.FieldError](err); ok {
		err = refusal.Invalid("%s", field)
	}
	if refused, ok := errors.AsType[*guest.StreamRefusal](err); ok {
		err = refusal.Invalid("%s", refused.Reason)
	}
	if outage, ok := errors.AsType[*store.Outage](err); ok {
		// The store has logged it, once for all requests.
		w.Header().Set("Retry-After", "1")
		w.Header().Set("X-Should-Retry", "true")
		err = withStatus(http.StatusServiceUnavailable, "storage is unavailable: %s; try again, with the same Idempotency-Key if the request had one", outage.Cause)
	}
	if errors.Is(err, store.ErrObjectLost) {
		a.Log.Warn("a request needed an object that the bucket has lost", "request", requestID, "error", err)
		w.Header().Set("X-Should-Retry", "false")
		err = withStatus(http.StatusInternalServerError, "the blob store has lost part of this content; upload the same bytes again to repair it, or bring the object back from the bucket's versions")
	}
	e, ok := errors.AsType[*httpError](err)
	if refused, isRefusal := errors.AsType[*refusal.Error](err); isRefusal {
		e = &httpError{status: statusOf[refused.Reason], message: refused.Message}
	} else if !ok {
		if r.Context().Err() == nil {
			a.Log.Error("a request failed", "request", requestID, "route", r.Pattern, "error", err)
		}
		e = &httpError{status: http.StatusInternalServerError, message: "the server failed; its log has the cause under this request's id"}
	}
	if e.status < http.StatusInternalServerError && e.status != http.StatusTooManyRequests {
		w.Header().Set("X-Should-Retry", "false") // SDKs would repeat a 409
	}
	fields, _ := errors.AsType[refusal.Fields](err)
	if more, ok := errors.AsType[refusal.Details](err); ok {
		fields = refusal.Fields{"details": more}
	}
	writeJSON(w, e.status, e.body(requestID, fields))
}

// discardBody reads some of what a refused client is still sending. net/http does that only on a
// connection that stays open. It closes any other at once, and the client then sees a broken
// pipe instead of the refusal.
func discardBody(w http.ResponseWriter, r *http.Request) {
	const maxBytes, maxWait = 4 << 20, 5 * time.Second
	if !r.Close || r.ContentLength == 0 {
		return
	}
	control := http.NewResponseController(w)
	if control.Flush() == nil && control.SetReadDeadline(time.Now().Add(maxWait)) == nil {
		_, _ = io.CopyN(io.Discard, r.Body, maxBytes)
	}
}

func (e *httpError) body(requestID string, fields refusal.Fields) []byte {
	type object = map[string]any
	cause := object{"type": cmp.Or(errorTypes[e.status], "invalid_request_error"), "message": e.message}
	maps.Copy(cause, fields)
	return wire.JSON(object{"type": "error", "error": cause, "request_id": requestID})
}
