package guest

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/wakeful/wakeful/internal/format/blob"
)

// The kinds of stream that move a workdir. Between the header and the reply,
// each frame begins with a tag.
const (
	// kindSave continues with the guest's blobs, heartbeats and requests. The server answers
	// each request with a blob.
	kindSave = "save"
	// kindRestore continues with the server's blobs.
	kindRestore = "restore"
)

const (
	tagBlob      = 'b' // the number of links in two bytes, the links, the data
	tagGet       = 'g' // a path in the base
	tagHeartbeat = '.' // a heartbeat: the guest is still working
	tagReply     = '{' // the first byte of the reply's JSON
)

const (
	hashSize     = len(blob.Hash{})
	maxBlobFrame = int64(3 + blob.MaxLinks*hashSize + blob.MaxData)
	flushAfter   = 128 << 10
)

type transferHead struct {
	Root  blob.Hash `json:"root,omitzero"` // the tree to restore, or a save's base
	Limit int64     `json:"limit,omitempty"`
	Adopt bool      `json:"adopt,omitempty"` // a restore keeps the files that are there

	Folder string `json:"folder,omitempty"` // in /mnt
	Path   string `json:"path,omitempty"`
}

// A transfer is one side of such a stream. Unlike the stream it honours a context, so that a
// frozen peer blocks nothing else.
type transfer struct {
	ctx    context.Context
	stream io.Writer
	in     chan []byte
	out    []byte // whole frames
}

// newTransfer reads ahead until ctx ends, and calls broken if reading the stream fails.
func newTransfer(ctx context.Context, stream io.ReadWriter, broken func(error)) *transfer {
	t := &transfer{ctx: ctx, stream: stream, in: make(chan []byte)}
	go func() {
		for r := bufio.NewReaderSize(stream, 16<<10); ; {
			frame, err := readFrame(r, maxBlobFrame)
			if err == nil && len(frame) == 0 {
				err = errors.New("an empty frame")
			}
			if err != nil {
				broken(fmt.Errorf("the transfer broke off: %w", err))
				return
			}
			select {
			case t.in <- frame:
			case <-ctx.Done():
				return
			}
			if frame[0] == tagReply {
				return
			}
		}
	}()
	return t
}

// receive returns a frame that is not empty.
func (t *transfer) receive() ([]byte, error) {
	select {
	case frame := <-t.in:
		return frame, nil
	case <-t.ctx.Done():
		return nil, context.Cause(t.ctx)
	}
}

func (t *transfer) receiveBlob() (blob.Blob, error) {
	frame, err := t.receive()
	if err != nil {
		return blob.Blob{}, err
	}
	return parseBlob(frame)
}

func parseBlob(frame []byte) (b blob.Blob, err error) {
	if len(frame) < 3 || frame[0] != tagBlob {
		return b, errors.New("a frame that is no blob")
	}
	links := int(binary.BigEndian.Uint16(frame[1:]))
	b.Data = frame[3:]
	if len(b.Data) < links*hashSize {
		return blob.Blob{}, errors.New("a blob that is cut short")
	}
	for b.Links = make([]blob.Hash, 0, links); len(b.Links) < links; b.Data = b.Data[hashSize:] {
		b.Links = append(b.Links, blob.Hash(b.Data))
	}
	return b, nil
}

// queueBlob buffers a blob, and flushes if the buffer is full.
func (t *transfer) queueBlob(b blob.Blob) error {
	t.out = binary.BigEndian.AppendUint32(t.out, uint32(3+len(b.Links)*hashSize+len(b.Data)))
	t.out = binary.BigEndian.AppendUint16(append(t.out, tagBlob), uint16(len(b.Links)))
	for _, link := range b.Links {
		t.out = append(t.out, link[:]...)
	}
	t.out = append(t.out, b.Data...)
	if len(t.out) < flushAfter {
		return nil
	}
	return t.flush()
}

// queue buffers a frame, and flushes if the buffer is full.
func (t *transfer) queue(tag byte, body []byte) error {
	t.out = append(append(binary.BigEndian.AppendUint32(t.out, uint32(1+len(body))), tag), body...)
	if len(t.out) < flushAfter {
		return nil
	}
	return t.flush()
}

// send sends a frame at once.
func (t *transfer) send(frame []byte) error {
	t.out = append(binary.BigEndian.AppendUint32(t.out, uint32(len(frame))), frame...)
	return t.flush()
}

func (t *transfer) flush() error {
	out := t.out
	t.out = nil
	if len(out) == 0 {
		return nil
	}
	written := make(chan error, 1)
	go func() {
		_, err := t.stream.Write(out)
		written <- err
	}()
	select {
	case err := <-written:
		t.out = out[:0]
		return err
	case <-t.ctx.Done():
		return context.Cause(t.ctx)
	}
}
