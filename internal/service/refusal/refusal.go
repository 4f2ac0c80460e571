// Package refusal defines the errors that a client may read.
//
// A refusal says that a request cannot be granted, and why. A [wire.FieldError]
// does the same for one field of a request. Any other error is the server's own
// failure: it is logged, and its text reaches no client.
package refusal

import (
	"errors"
	"fmt"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

// A Reason is the class of a refusal. The API maps each to a status.
type Reason int

// The reasons.
const (
	ReasonInvalid   Reason = iota // the request can never succeed as it is
	ReasonForbidden               // the caller's key does not allow it
	ReasonNotFound                // an object that it names does not exist
	ReasonConflict                // it clashes with another object or another change
	ReasonStale                   // a precondition that the caller stated no longer holds
	ReasonTooMany                 // a limit is reached for now, so a retry may succeed
)

// An Error is a refusal.
type Error struct {
	Reason  Reason
	Message string
	Missing string // the kind of object that [OrMissing] did not find
}

func (e *Error) Error() string { return e.Message }

func refuse(reason Reason, format string, args ...any) error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Invalid returns a refusal with [ReasonInvalid].
func Invalid(format string, args ...any) error { return refuse(ReasonInvalid, format, args...) }

// Forbidden returns a refusal with [ReasonForbidden].
func Forbidden(format string, args ...any) error { return refuse(ReasonForbidden, format, args...) }

// NotFound returns a refusal with [ReasonNotFound].
func NotFound(format string, args ...any) error { return refuse(ReasonNotFound, format, args...) }

// Conflict returns a refusal with [ReasonConflict].
func Conflict(format string, args ...any) error { return refuse(ReasonConflict, format, args...) }

// Stale returns a refusal with [ReasonStale].
func Stale(format string, args ...any) error { return refuse(ReasonStale, format, args...) }

// TooMany returns a refusal with [ReasonTooMany].
func TooMany(format string, args ...any) error { return refuse(ReasonTooMany, format, args...) }

// Details are values that programs can match. Add them to a refusal with [errors.Join].
type Details map[string]any

func (d Details) Error() string { return fmt.Sprint(d["error_code"]) }

// Fields belong to an error that has a "type" of its own in the API. Add them to a
// refusal with [errors.Join].
type Fields map[string]any

func (f Fields) Error() string { return fmt.Sprint(f["type"]) }

// WithCode is [Invalid] with an error code. People see only the message, so the
// message repeats the code.
func WithCode(code, format string, args ...any) error {
	return errors.Join(Invalid("%s (%s)", fmt.Sprintf(format, args...), code), Details{"error_code": code})
}

// Missing returns the refusal for an object that does not exist.
func Missing(kind, id string) error {
	return &Error{Reason: ReasonNotFound, Message: fmt.Sprintf("there is no %s with the id %s", kind, wire.Quote(id)), Missing: kind}
}

// OrMissing turns [store.ErrNotFound] into [Missing], and returns any other error unchanged.
func OrMissing(err error, kind, id string) error {
	if errors.Is(err, store.ErrNotFound) {
		return Missing(kind, id)
	}
	return err
}

// AsField turns a refusal into a [wire.FieldError], so that a missing object is
// reported as a fault of the field that names it.
func AsField(err error) error {
	if refused, ok := errors.AsType[*Error](err); ok {
		return wire.Invalid("", "%s", refused.Message)
	}
	return err
}
