package harness

import (
	"errors"
	"fmt"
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

// failures says how each kind of failure is shown, and whether waiting helps.
var failures = map[model.ErrorKind]struct {
	errorType string
	passes    bool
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

// failureOf takes an error that a provider has not classified for an outage.
func failureOf(err error) *model.Error {
	failure, ok := errors.AsType[*model.Error](err)
	if !ok {
		return &model.Error{Kind: model.Unavailable, Message: err.Error()}
	}
	if _, known := failures[failure.Kind]; !known {
		return &model.Error{Kind: model.Unavailable, Message: err.Error(), Usage: failure.Usage}
	}
	return failure
}

// recordFailure closes the span of a request that failed, with what the service
// charged for it, and decides whether to try again.
func (t *thread) recordFailure(err error) []session.Entry {
	failure := failureOf(err)
	ending := requestEnding{Ending: prompt.Ending{Failure: failure.Kind}}
	var next []session.Entry
	switch kind := failure.Kind; {
	case kind == model.Overflow: // what follows depends on whether a fold can help
		ending.Window = failure.Window
		ending.Message = failure.Message
	case isFiltered(kind) && t.prompt.Summarizing() != nil:
		// The history is at fault, so ending the turn would end every later one too.
		next = t.recordSummary(&model.Reply{Stop: model.Refused}, kind == model.BadContent)
	case kind == model.BadMedia && len(t.parts(isMedia)) > 0:
		next = t.dropBadMedia(failure)
	case kind == model.BadMedia, kind == model.BadContent:
		next = t.afterRefusal(failure)
	case kind == model.StaleThinking && !t.request.unthought:
		next = []session.Entry{failureEvent(failure, "", wire.Retrying)}
	case failures[kind].passes && t.request.failures+1 < maxAttempts:
		ending.RetryMS = max(t.backoff(), min(failure.RetryAfter, maxRetryAfter)).Milliseconds()
		next = []session.Entry{failureEvent(failure, "", wire.Retrying), wire.Event(session.ThreadRescheduled, t.ref)}
	default:
		next = []session.Entry{failureEvent(failure, "", wire.Exhausted)}
	}
	return append([]session.Entry{t.failedRequestEnd(failure.Usage, ending)}, next...)
}

func (t *thread) failedRequestEnd(usage model.Usage, ending requestEnding) session.Entry {
	end := wire.Event(session.RequestEnd, wire.RequestEnd{StartID: t.request.id, IsError: true, Usage: usage})
	end.Private = wire.JSON(ending)
	return end
}

// isFiltered reports whether a service refused a request or its reply for what it says.
func isFiltered(kind model.ErrorKind) bool {
	return kind == model.BadContent || kind == model.BlockedOutput
}

func failureEvent(failure *model.Error, advice, status string) session.Entry {
	return errorEvent(failures[failure.Kind].errorType, failure.Message+advice, status)
}

// backoff doubles with each failure. Up to a quarter is taken off, by the
// span's id, so that sessions which failed together do not retry together.
func (t *thread) backoff() time.Duration {
	wait := min(firstBackoff<<t.request.failures, maxBackoff)
	hash := fnv.New32a()
	hash.Write([]byte(t.request.id))
	return wait - wait/1024*time.Duration(hash.Sum32()%256)
}

func giveUp(format string, args ...any) session.Entry {
	return errorEvent("unknown_error", fmt.Sprintf(format, args...), wire.Exhausted)
}

func errorEvent(errorType, message, status string) session.Entry {
	detail := wire.ErrorDetail{Type: errorType, Message: message, RetryStatus: wire.Tag{Type: status}}
	return wire.Event(session.Error, wire.ErrorEvent{Error: detail})
}
