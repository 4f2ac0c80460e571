package apiclient

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

const maxErrorBytes = 64 << 10

// An Error is a server's refusal of a request, or an error event in a stream.
type Error struct {
	StatusCode int
	// These are empty if the body is not one of the API's errors, as from a proxy.
	Type, Code, Message string

	body string
}

func (e *Error) Error() string {
	return fmt.Sprintf("the server answered %d: %s", e.StatusCode, cmp.Or(e.Message, e.body, http.StatusText(e.StatusCode)))
}

// Status returns the status of an [*Error], and 0 for any other error.
func Status(err error) int {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.StatusCode
	}
	return 0
}

func readError(res *http.Response) *Error {
	defer res.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(res.Body, maxErrorBytes)) // the status is enough to go on
	return newError(res.StatusCode, body)
}

func newError(status int, body []byte) *Error {
	e := gjson.GetBytes(body, "error")
	return &Error{
		StatusCode: status,
		Type:       e.Get("type").Str,
		Code:       e.Get("details.error_code").Str,
		Message:    e.Get("message").Str,
		body:       strings.TrimSpace(string(body)),
	}
}
