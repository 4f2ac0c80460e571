package session

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"time"
)

// An Entry is one record in a session's log. It is never changed.
type Entry struct {
	Seq  int64  // its position, counted from 1 without gaps
	ID   string // assigned when it is appended, unless already set
	Type string
	Time time.Time

	// Thread is the id of the child thread that the entry belongs to, or empty for
	// the primary thread and the session as a whole. Surfaced says that a child's
	// event shows among the session's own too.
	Thread   string
	Surfaced bool

	// Body is a JSON object with the fields of the public event other than
	// id, type and processed_at. It is nil for an entry that clients never see.
	Body json.RawMessage

	// Private is JSON that only the server reads, such as a model's thinking.
	Private json.RawMessage
}

// These threads are not in the API, and no event creates them.
const (
	OperatorThread = "operator" // runs the calls of a session's operators
	ProgramThread  = "program"  // starts an agent program, and syncs its files
	GraderThread   = "grader"   // grades an outcome
)

// Public reports whether clients see the entry.
func (e Entry) Public() bool { return e.Body != nil }

// Event returns a public entry as the API shows it. An entry with no Time is
// shown as not yet processed.
func (e Entry) Event() json.RawMessage {
	out := make([]byte, 0, len(e.Body)+128)
	out = strconv.AppendQuote(append(out, `{"type":`...), e.Type)
	out = strconv.AppendQuote(append(out, `,"id":`...), e.ID)
	out = append(out, `,"processed_at":`...)
	if e.Time.IsZero() {
		out = append(out, "null"...)
	} else {
		out = append(e.Time.UTC().AppendFormat(append(out, '"'), TimeFormat), '"')
	}
	if len(e.Body) <= len("{}") {
		return append(out, '}')
	}
	return append(append(out, ','), e.Body[1:]...)
}

// TimeFormat is RFC 3339 at the log's precision. Its fixed width makes times
// sort as text.
const TimeFormat = "2006-01-02T15:04:05.000000Z07:00"

// NewEvent returns an entry that clients see. A nil body gives an event with no
// fields of its own. It panics if the body cannot be encoded as JSON.
func NewEvent(eventType string, body any) Entry {
	if body == nil {
		body = struct{}{}
	}
	return Entry{Type: eventType, Body: encode(body)}
}

// NewPrivate returns an entry that clients never see. A harness may use types of
// its own. It panics if the data cannot be encoded as JSON.
func NewPrivate(entryType string, data any) Entry {
	return Entry{Type: entryType, Private: encode(data)}
}

// WithPrivate returns the entry with data as its private data.
func (e Entry) WithPrivate(data any) Entry {
	e.Private = encode(data)
	return e
}

// BodyAs decodes an entry's body. Fields that do not fit are left zero, because a
// fold must get past any entry.
func BodyAs[T any](e Entry) T { return decode[T](e.Body) }

// PrivateAs decodes an entry's private data, in the same way as [BodyAs].
func PrivateAs[T any](e Entry) T { return decode[T](e.Private) }

func decode[T any](data json.RawMessage) (v T) {
	_ = json.Unmarshal(data, &v)
	return v
}

func encode(v any) json.RawMessage {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		panic(fmt.Sprintf("encoding a %T: %v", v, err))
	}
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
}
