package guest

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/guest/program"
	"github.com/wakeful/wakeful/model"
)

// version is the protocol's version. It changes only when an old peer would misread a new
// one. Adding a field or a kind of stream needs no new version: unknown fields are skipped
// and unknown kinds are refused.
const version = 1

// Limits on one frame.
const (
	maxHeader  = 64 << 10
	maxPayload = 16 << 20 // a call's input, or its reply
)

// The kinds of stream that a server opens. Streams that the guest opens carry only proxy
// traffic. Every stream begins with a [header] and, unless its opener gives up, ends with a
// [reply].
const (
	// kindHello asks who the guest is.
	kindHello = "hello"
	// kindCall continues with a frame of input and, if the header says so, a [Network]. Any
	// frame after that interrupts the call.
	kindCall = "call"
)

// backlog is how many streams one side may open ahead of the other's accepting
// them. Both must agree, or the excess is reset instead of made to wait.
const backlog = 32

type header struct {
	Version  int          `json:"version"`
	Kind     string       `json:"kind"`
	Call     callHead     `json:"call,omitzero"`
	Network  bool         `json:"network,omitempty"`
	Live     bool         `json:"live,omitempty"` // the server wants a call's output while it runs
	Transfer transferHead `json:"transfer,omitzero"`
	Stream   streamHead   `json:"stream,omitzero"`
}

// callHead is a call without its input, which may not even be JSON.
type callHead struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	Session     string `json:"session"`
	Thread      string `json:"thread,omitempty"`
	Epoch       int64  `json:"epoch"`
	Interrupted bool   `json:"interrupted,omitempty"`
}

type reply struct {
	Refusal  string  `json:"refusal,omitempty"`
	Fenced   bool    `json:"fenced,omitempty"` // the refusal is for an old epoch
	Instance string  `json:"instance,omitempty"`
	Content  content `json:"content,omitzero"`
	IsError  bool    `json:"is_error,omitempty"`

	Live *liveOutput `json:"live,omitempty"` // if it is set, another reply follows

	Transparent bool `json:"transparent,omitempty"`  // the sandbox has a [Config.TUN]
	SystemReset bool `json:"system_reset,omitempty"` // as in [Config], until the first call

	Adopts   bool      `json:"adopts,omitempty"` // the guest knows [Link.Adopt]
	Origin   string    `json:"origin,omitempty"`
	Root     blob.Hash `json:"root,omitzero"`
	TooLarge bool      `json:"too_large,omitempty"` // the refusal is for the workdir's size

	Changed  folders  `json:"changed,omitzero"` // in /mnt
	Shelf    string   `json:"shelf,omitempty"`  // the directory that stands in for /mnt
	Problems problems `json:"problems,omitzero"`

	Activity Activity `json:"activity,omitzero"`
}

// content is a fixed-size array, so that a frame of a million empty blocks costs its reader
// no memory. Decoding drops what does not fit.
type content [8]block

// A block is the part of [model.Block] that a guest may send.
type block struct {
	Type      model.BlockType `json:"type,omitempty"`
	Text      string          `json:"text,omitempty"`
	MediaType string          `json:"media_type,omitempty"`
	Data      string          `json:"data,omitempty"` // base64
}

// writeFrames sends each body after its length, all in one write.
func writeFrames(w io.Writer, bodies ...[]byte) error {
	var buf []byte
	for _, body := range bodies {
		buf = binary.BigEndian.AppendUint32(buf, uint32(len(body)))
		buf = append(buf, body...)
	}
	_, err := w.Write(buf)
	return err
}

// readFrame reads one frame. It allocates as bytes arrive, and does not trust the length
// prefix.
func readFrame(r io.Reader, limit int64) ([]byte, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(prefix[:]))
	if size > limit {
		return nil, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, limit)
	}
	var body bytes.Buffer
	if _, err := io.CopyN(&body, r, size); err != nil {
		return nil, fmt.Errorf("a frame of %d bytes was cut short: %w", size, err)
	}
	return body.Bytes(), nil
}

func readJSON(r io.Reader, limit int64, v any) error {
	body, err := readFrame(r, limit)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, v)
}

func encode[T header | reply | Network | batchHead | program.Item](v T) []byte {
	body, _ := json.Marshal(v) // strings, numbers and booleans cannot fail
	return body
}
