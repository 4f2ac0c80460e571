package egress

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/http"

	"golang.org/x/net/http/httpguts"

	"github.com/wakeful/wakeful/internal/egress/redact"
)

// The parts of a frame's first two bytes (RFC 6455, section 5.2).
const (
	wsFinal    = 0x80
	wsReserved = 0x70
	wsOpcode   = 0x0f
	wsControl  = 0x08 // set in the opcodes of close, ping and pong
	wsClose    = 0x08
	wsMasked   = 0x80

	maxControl  = 125
	maxFragment = 64 << 10
)

var (
	errUpgrade = &failure{errors.New("the host switched to a protocol or an extension that was not asked for")}
	errFrame   = errors.New("invalid WebSocket frame")
)

func isWebSocket(h http.Header) bool {
	return httpguts.HeaderValuesContainsToken(h["Connection"], "upgrade") && httpguts.HeaderValuesContainsToken(h["Upgrade"], "websocket")
}

func setWebSocket(h http.Header) {
	h.Set("Connection", "Upgrade")
	h.Set("Upgrade", "websocket")
}

func (x *exchange) upgrade(ctx context.Context, w http.ResponseWriter, resp *http.Response) error {
	remote, ok := resp.Body.(io.ReadWriteCloser)
	if !ok || !isWebSocket(x.out.Header) || !isWebSocket(resp.Header) {
		return errUpgrade
	}
	if !x.redactor.Empty() {
		if resp.Header.Get("Sec-Websocket-Extensions") != "" {
			return errUpgrade
		}
		remote = redactedSocket{newFrameRedactor(remote, x.redactor), remote}
	}
	conn, err := hijack(w)
	if err != nil {
		return err
	}
	dropHopByHop(resp.Header)
	h := x.redactHeader(resp.Header)
	setWebSocket(h)
	head := bytes.NewBufferString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = h.Write(head)
	_, _ = conn.Write(append(head.Bytes(), "\r\n"...)) // splice will notice a broken connection
	splice(ctx, conn, remote)
	return nil
}

type redactedSocket struct {
	io.Reader
	io.WriteCloser
}

func (s redactedSocket) CloseWrite() error { return closeWrite(s.WriteCloser) }

// A frameRedactor redacts a server's messages, however they are cut into frames.
// It passes a long frame on as several, so memory is constant.
type frameRedactor struct {
	src      *bufio.Reader
	redactor *redact.Replacer
	message  *redact.Stream
	within   bool // a message has begun and not ended

	first byte   // of the frame that is being read
	left  uint64 // of its payload

	in, text []byte
	out      bytes.Buffer
}

func newFrameRedactor(src io.Reader, redactor *redact.Replacer) *frameRedactor {
	return &frameRedactor{src: bufio.NewReader(src), redactor: redactor, message: redactor.Stream(), in: make([]byte, maxFragment)}
}

func (f *frameRedactor) Read(p []byte) (int, error) {
	if f.out.Len() == 0 {
		if err := f.next(); err != nil {
			return 0, err
		}
	}
	return f.out.Read(p)
}

// next makes one frame.
func (f *frameRedactor) next() error {
	if f.left == 0 {
		if err := f.readHeader(); err != nil {
			return err
		}
	}
	payload := f.in[:min(f.left, maxFragment)]
	if _, err := io.ReadFull(f.src, payload); err != nil {
		return errFrame
	}
	f.left -= uint64(len(payload))
	if f.first&wsControl != 0 {
		f.write(f.first, f.control(payload))
		return nil
	}

	first := f.first & wsOpcode
	f.first &= wsFinal // the rest is a continuation
	f.text = f.message.Push(f.text[:0], payload)
	f.within = f.left > 0 || f.first == 0
	if !f.within {
		first |= wsFinal
		f.text = f.message.Flush(f.text)
	}
	f.write(first, f.text)
	return nil
}

func (f *frameRedactor) readHeader() error {
	var b [8]byte
	if _, err := io.ReadFull(f.src, b[:2]); err != nil {
		return err
	}
	first, second := b[0], b[1]
	if first&wsReserved != 0 || second&wsMasked != 0 {
		return errFrame
	}
	if first&wsControl != 0 && (first&wsFinal == 0 || second > maxControl) {
		return errFrame
	}
	if first&wsControl == 0 && f.within != (first&wsOpcode == 0) {
		return errFrame
	}
	f.first = first
	f.left = uint64(second)
	if second <= maxControl {
		return nil
	}
	b = [8]byte{}
	length := b[:]
	if second == 126 {
		length = b[6:]
	}
	if _, err := io.ReadFull(f.src, length); err != nil {
		return errFrame
	}
	f.left = binary.BigEndian.Uint64(b[:])
	return nil
}

// control redacts a control frame's payload. If a placeholder makes the payload too long, the
// text is dropped and a close code is kept.
func (f *frameRedactor) control(payload []byte) []byte {
	keep := 0
	if f.first&wsOpcode == wsClose {
		keep = min(len(payload), 2)
	}
	if clean := f.redactor.Bytes(payload); len(clean) <= maxControl {
		return clean
	}
	return payload[:keep]
}

func (f *frameRedactor) write(first byte, payload []byte) {
	head := append(f.out.AvailableBuffer(), first)
	switch n := len(payload); {
	case n <= maxControl:
		head = append(head, byte(n))
	case n < 1<<16:
		head = binary.BigEndian.AppendUint16(append(head, 126), uint16(n))
	default:
		head = binary.BigEndian.AppendUint64(append(head, 127), uint64(n))
	}
	f.out.Write(head)
	f.out.Write(payload)
}
