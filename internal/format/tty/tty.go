// Package tty holds the frames that carry a terminal between a client, a server and a guest,
// and a filter for what such a terminal shows.
//
// A frame is one byte for its kind, the length of its body in two bytes, big-endian, and the body.
package tty

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"math"
)

// A Kind says what a frame's body is.
type Kind byte

// The kinds of frame.
const (
	Input  Kind = 'i' // what the user typed
	Resize Kind = 'r' // a [Size], as JSON
	Output Kind = 'o' // what the terminal shows; an empty one is a heartbeat
	Exit   Kind = 'x' // an [End], as JSON; it is the last frame
)

// MaxBody is the largest body that a frame can have.
const MaxBody = math.MaxUint16

// A Frame is one message.
type Frame struct {
	Kind Kind
	Body []byte
}

// Size is a terminal's size, in characters.
type Size struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

// End says how a terminal ended.
type End struct {
	Status *int   `json:"exit_status"`      // nil unless the shell ended by itself
	Reason string `json:"reason,omitempty"` // why it has no status
}

// Read reads one frame.
func Read(r io.Reader) (Frame, error) {
	var head [3]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return Frame{}, err
	}
	frame := Frame{Kind: Kind(head[0]), Body: make([]byte, binary.BigEndian.Uint16(head[1:]))}
	_, err := io.ReadFull(r, frame.Body)
	return frame, err
}

// Write sends a frame in one write, so that a WebSocket carries it as one message.
func Write(w io.Writer, kind Kind, body []byte) error {
	if len(body) > MaxBody {
		return fmt.Errorf("a frame of %d bytes is over the limit of %d", len(body), MaxBody)
	}
	frame := binary.BigEndian.AppendUint16([]byte{byte(kind)}, uint16(len(body)))
	_, err := w.Write(append(frame, body...))
	return err
}

// WriteJSON sends a frame whose body is JSON.
func WriteJSON[T Size | End](w io.Writer, kind Kind, value T) error {
	body, _ := json.Marshal(value) // strings and numbers cannot fail
	return Write(w, kind, body)
}
