package standin

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
)

// An Error is a failure as the Messages API reports it.
type Error struct {
	Status     int
	Message    string   // empty for a short text that fits the status
	Code       string   // the error_code of its details, if any
	Paths      []string // the blocks that its details name
	RetryAfter string   // the retry-after header, if any
}

// StatusOverloaded is the status of an overloaded_error.
const StatusOverloaded = 529

var errorTypes = map[int]string{
	http.StatusBadRequest:            "invalid_request_error",
	http.StatusUnauthorized:          "authentication_error",
	http.StatusPaymentRequired:       "billing_error",
	http.StatusForbidden:             "permission_error",
	http.StatusNotFound:              "not_found_error",
	http.StatusRequestEntityTooLarge: "request_too_large",
	http.StatusTooManyRequests:       "rate_limit_error",
	http.StatusGatewayTimeout:        "timeout_error",
	StatusOverloaded:                 "overloaded_error",
}

func (e *Error) Error() string { return fmt.Sprintf("%d: %s", e.Status, e.Message) }

// invalid returns a 400 for the value at path.
func invalid(path, format string, args ...any) error {
	return &Error{Status: http.StatusBadRequest, Message: path + ": " + fmt.Sprintf(format, args...)}
}

// unreadable returns a 400 for an image or a document, given its source's path.
func unreadable(path, message string) error {
	return &Error{
		Status: http.StatusBadRequest, Message: message,
		Code: "media_processing_failed", Paths: []string{strings.TrimSuffix(path, ".source")},
	}
}

func (e *Error) body() object {
	inner := object{
		"type":    cmp.Or(errorTypes[e.Status], "api_error"),
		"message": cmp.Or(e.Message, http.StatusText(e.Status), "Overloaded"),
	}
	if e.Code != "" {
		details := object{"error_code": e.Code}
		if e.Paths != nil {
			details["paths"] = e.Paths
		}
		inner["details"] = details
	}
	return object{"type": "error", "error": inner, "request_id": "req_standin"}
}

func (e *Error) write(w http.ResponseWriter) {
	if e.RetryAfter != "" {
		w.Header().Set("Retry-After", e.RetryAfter)
	}
	writeJSON(w, e.Status, e.body())
}
