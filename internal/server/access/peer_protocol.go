package access

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

// A connection between nodes carries one stream. The relaying node sends a [target], and its
// peer replies with an [answer]. The stream follows, in the format of package framed.

const maxMessage = 128 << 10

// An answer is empty if the stream is open.
type answer struct {
	Moved   bool                 `json:"moved,omitempty"`
	Refusal *refusal.Error       `json:"refusal,omitempty"`
	Guest   *guest.StreamRefusal `json:"guest,omitempty"`
}

// answerOf reports false for an error whose text no client may read.
func answerOf(err error) (a answer, known bool) {
	if outage, ok := errors.AsType[*store.Outage](err); ok {
		err = refusal.TooMany("storage is unavailable on the node that has the sandbox: %s; try again", outage.Cause)
	}
	a.Moved = errors.Is(err, store.ErrOnOtherNode)
	a.Refusal, _ = errors.AsType[*refusal.Error](err)
	a.Guest, _ = errors.AsType[*guest.StreamRefusal](err)
	if err != nil && a == (answer{}) {
		a.Refusal = &refusal.Error{Reason: refusal.ReasonConflict, Message: "the node that has the sandbox failed; its log has the cause"}
		return a, false
	}
	return a, true
}

func (a answer) err() error {
	switch {
	case a.Moved:
		return store.ErrOnOtherNode
	case a.Refusal != nil:
		return a.Refusal
	case a.Guest != nil:
		return a.Guest
	}
	return nil
}

func writeMessage(w io.Writer, message any) error {
	body := wire.JSON(message)
	_, err := w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

func readMessage(r io.Reader, into any) error {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return err
	}
	if size > maxMessage {
		return fmt.Errorf("a message of %d bytes is over the limit of %d", size, maxMessage)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}
