// Package request follows one thread's requests to its model: whether one is open,
// how the last one ended, and whether and when a failed one is retried. It also
// turns a reply into events, and recognises replies that cannot be used.
package request

import (
	"errors"
	"hash/fnv"
	"time"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// Together these ride out about four minutes of a model service's trouble.
const (
	maxAttempts  = 12
	firstBackoff = 500 * time.Millisecond
	maxBackoff   = time.Minute

	maxRetryAfter = time.Hour
)

// Ending is the private data of a [session.RequestEnd] event.
type Ending struct {
	prompt.Ending
	Refusal  model.Refusal `json:"refusal,omitzero"`
	Unusable bool          `json:"mangled,omitempty"`  // cut short, empty or unreadable
	RetryMS  int64         `json:"retry_ms,omitempty"` // the wait before the next attempt
	Message  string        `json:"message,omitempty"`  // of an overflow or an unusable reply, for when the turn must stop
	Window   int           `json:"window,omitempty"`
	Warned   bool          `json:"warned,omitempty"` // the service did not read the whole request
}

// State is the open request, if any, and the failures since the last reply.
type State struct {
	ID       string // of the open request's start event
	Orphaned bool   // the brain that opened the request is gone

	Last     Ending // of the last failed attempt
	Failures int    // in a row
	Refusals int    // how many of those failures were over the request's content

	RetryID string // of the action that waits for the next attempt
	RetryAt time.Time

	ThinkingDropped bool // since the last reply
}

// Apply folds in one of the thread's entries.
func (s *State) Apply(e session.Entry) {
	switch e.Type {
	case session.RequestStart:
		s.ID = e.ID
		s.Orphaned = false
	case session.Prefix:
		s.ThinkingDropped = s.Last.Failure == model.StaleThinking
	case session.AgentCompacted, session.NewContext:
		s.Last = Ending{}
	case session.RequestEnd:
		s.applyEnd(e)
	}
}

func (s *State) applyEnd(e session.Entry) {
	ending := wire.As[Ending](e.Private)
	s.ID = ""
	s.Last = ending
	switch {
	case ending.Failure != "":
		s.Failures++
		if ending.Failure == model.BadContent || ending.Failure == model.BadMedia {
			s.Refusals++
		}
		s.RetryID = e.ID
		s.RetryAt = e.Time.Add(time.Duration(ending.RetryMS) * time.Millisecond)
	case ending.Stop != "":
		*s = State{}
	}
}

// HasAttemptsLeft reports whether another request may follow the failures so far.
func (s *State) HasAttemptsLeft() bool { return s.Failures < maxAttempts }

// RetryDelay returns how long to wait after the open request has failed. It returns
// false if waiting does not help, or if that was the last attempt.
func (s *State) RetryDelay(failure *model.Error) (time.Duration, bool) {
	if !failures[failure.Kind].transient || s.Failures+1 >= maxAttempts {
		return 0, false
	}
	return max(s.backoff(), min(failure.RetryAfter, maxRetryAfter)), true
}

// backoff doubles with each failure. Up to a quarter is taken off, by the
// span's id, so that sessions which failed together do not retry together.
func (s *State) backoff() time.Duration {
	wait := min(firstBackoff<<s.Failures, maxBackoff)
	hash := fnv.New32a()
	hash.Write([]byte(s.ID))
	return wait - wait/1024*time.Duration(hash.Sum32()%256)
}

// Failed returns the event that closes the open request without a reply.
func (s *State) Failed(usage model.Usage, ending Ending) session.Entry {
	end := session.NewEvent(session.RequestEnd, session.RequestResult{StartID: s.ID, IsError: true, Usage: usage})
	end.Private = wire.JSON(ending)
	return end
}

// Abandon returns the event that closes an orphaned request. The model is not at
// fault, so it does not count as an attempt.
func (s *State) Abandon() session.Entry {
	return session.NewEvent(session.RequestEnd, session.RequestResult{StartID: s.ID, IsError: true})
}

// failures says how each kind of failure is shown, and whether waiting helps.
var failures = map[model.ErrorKind]struct {
	errorType string
	transient bool
}{
	model.Unavailable:   {"model_request_failed_error", true},
	model.Overloaded:    {"model_overloaded_error", true},
	model.RateLimited:   {"model_rate_limited_error", true},
	model.Billing:       {"billing_error", false},
	model.Overflow:      {"model_request_failed_error", false},
	model.StaleThinking: {"model_request_failed_error", false},
	model.BadMedia:      {"model_request_failed_error", false},
	model.BadContent:    {"model_request_failed_error", false},
	model.BlockedOutput: {"model_request_failed_error", false},
	model.Rejected:      {"model_request_failed_error", false},
}

// Classify returns an error as a model's. One that the provider has not classified counts as an outage.
func Classify(err error) *model.Error {
	failure, ok := errors.AsType[*model.Error](err)
	if !ok {
		return &model.Error{Kind: model.Unavailable, Message: err.Error()}
	}
	if _, known := failures[failure.Kind]; !known {
		return &model.Error{Kind: model.Unavailable, Message: err.Error(), Usage: failure.Usage}
	}
	return failure
}

// IsFiltered reports whether a service refused a request or its reply for what it says.
func IsFiltered(kind model.ErrorKind) bool {
	return kind == model.BadContent || kind == model.BlockedOutput
}

// FailureEvent returns the error event that tells clients of a failure. The advice is
// appended to its message, and status is its retry status.
func FailureEvent(failure *model.Error, advice, status string) session.Entry {
	detail := session.ErrorDetail{Type: failures[failure.Kind].errorType, Message: failure.Message + advice, RetryStatus: session.Tag{Type: status}}
	return session.NewEvent(session.Error, session.ErrorEvent{Error: detail})
}
