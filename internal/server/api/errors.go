package api

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

// A refusal is an error that the client may read.
type refusal struct {
	status  int
	message string
	missing string // the kind of object that was not found
}

func (e *refusal) Error() string { return e.message }

func refuse(status int, format string, args ...any) error {
	return &refusal{status: status, message: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error { return refuse(http.StatusBadRequest, format, args...) }

// details are what programs can match, carried beside a refusal.
type details map[string]any

func (d details) Error() string { return fmt.Sprint(d["error_code"]) }

// particulars are the fields of an error that has a type of its own, carried beside a refusal.
type particulars map[string]any

func (p particulars) Error() string { return fmt.Sprint(p["type"]) }

// because is [invalid] with an error code. People see only the message, so that has it too.
func because(code, format string, args ...any) error {
	return errors.Join(invalid("%s (%s)", fmt.Sprintf(format, args...), code), details{"error_code": code})
}

func forbidden(format string, args ...any) error {
	return refuse(http.StatusForbidden, format, args...)
}

// orMissing names the object that the store did not find.
func orMissing(err error, kind, id string) error {
	if errors.Is(err, store.ErrNotFound) {
		return &refusal{http.StatusNotFound, fmt.Sprintf("there is no %s with the id %s", kind, wire.Quote(id)), kind}
	}
	return err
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
		err = invalid("%s", field)
	}
	if outage, ok := errors.AsType[*store.Outage](err); ok {
		// The store has logged it, once for all requests.
		w.Header().Set("Retry-After", "1")
		w.Header().Set("X-Should-Retry", "true")
		err = refuse(http.StatusServiceUnavailable, "storage is unavailable: %s; try again, with the same Idempotency-Key if the request had one", outage.Cause)
	}
	if errors.Is(err, store.ErrObjectLost) {
		a.Log.Warn("a request needed an object that the bucket has lost", "request", requestID, "error", err)
		w.Header().Set("X-Should-Retry", "false")
		err = refuse(http.StatusInternalServerError, "the blob store has lost part of this content; upload the same bytes again to repair it, or bring the object back from the bucket's versions")
	}
	e, ok := errors.AsType[*refusal](err)
	if !ok {
		if r.Context().Err() == nil {
			a.Log.Error("a request failed", "request", requestID, "route", r.Pattern, "error", err)
		}
		e = &refusal{status: http.StatusInternalServerError, message: "the server failed; its log has the cause under this request's id"}
	}
	if e.status < http.StatusInternalServerError && e.status != http.StatusTooManyRequests {
		w.Header().Set("X-Should-Retry", "false") // SDKs would repeat a 409
	}
	fields, _ := errors.AsType[particulars](err)
	if more, ok := errors.AsType[details](err); ok {
		fields = particulars{"details": more}
	}
	writeJSON(w, e.status, e.body(requestID, fields))
}

func (e *refusal) body(requestID string, fields particulars) []byte {
	type object = map[string]any
	cause := object{"type": cmp.Or(errorTypes[e.status], "invalid_request_error"), "message": e.message}
	maps.Copy(cause, fields)
	return wire.JSON(object{"type": "error", "error": cause, "request_id": requestID})
}
