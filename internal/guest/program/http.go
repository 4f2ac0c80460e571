package program

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/textproto"
	"strconv"
	"strings"
	"unicode/utf8"
)

// This file is as much of HTTP/1.1 as the gateway needs, with one request to a connection.
// Importing net/http would slow the start of every guest.

// Limits on a request, beside [MaxItem] for its body, in bytes.
const (
	maxHead      = 64 << 10 // its first line and headers; and again, its trailers
	maxChunkLine = 256
)

// A rejection is the gateway's own answer to a request that it does not pass on.
type rejection struct {
	status  int
	message string
}

func (r *rejection) Error() string { return r.message }

func reject(status int, format string, args ...any) *rejection {
	return &rejection{status, fmt.Sprintf(format, args...)}
}

// response has a body that both Anthropic's and OpenAI's clients can read.
func (r *rejection) response() Response {
	kind := "invalid_request_error"
	switch r.status {
	case 401:
		kind = "authentication_error"
	case 404:
		kind = "not_found_error"
	case 413:
		kind = "request_too_large"
	case 502, 503:
		kind = "api_error"
	}
	detail := map[string]string{"type": kind, "message": "Wakeful gateway: " + r.message}
	body, _ := json.Marshal(map[string]any{"type": "error", "error": detail}) // strings cannot fail
	return Response{Status: r.status, ContentType: "application/json", Body: string(body)}
}

var errBodyTooLarge = reject(413, "the request is over the limit of %d MiB; send fewer or smaller images and files", MaxItem>>20)

// A head is a request without its body.
type head struct {
	method, path string
	header       textproto.MIMEHeader
}

// readHead returns a [rejection] for a bad request, and any other error for a bad connection.
func readHead(r *bufio.Reader) (head, error) {
	block, err := readBlock(r)
	if err != nil {
		return head{}, err
	}
	first, rest, _ := bytes.Cut(block, []byte("\n"))
	parts := strings.Split(strings.TrimSuffix(string(first), "\r"), " ")
	if len(parts) != 3 {
		return head{}, reject(400, "this is not an HTTP request; use plain HTTP/1.1")
	}
	if parts[2] != "HTTP/1.1" {
		return head{}, reject(505, "only HTTP/1.1 is served")
	}
	path, _, _ := strings.Cut(parts[1], "?")
	if !isPath(path) {
		return head{}, reject(400, "the path must begin with a slash, and have at most %d visible ASCII characters", maxPath)
	}
	header, err := textproto.NewReader(bufio.NewReader(bytes.NewReader(rest))).ReadMIMEHeader()
	if err != nil {
		return head{}, reject(400, "a header is malformed")
	}
	return head{method: parts[0], path: path, header: header}, nil
}

// readBlock reads lines up to and including an empty one.
func readBlock(r *bufio.Reader) ([]byte, error) {
	var block []byte
	lineStart := 0
	for {
		part, err := r.ReadSlice('\n')
		block = append(block, part...)
		switch {
		case len(block) > maxHead:
			return nil, reject(431, "the headers are over the limit of %d KiB", maxHead>>10)
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case err != nil:
			return nil, err
		case isEmptyLine(block[lineStart:]):
			return block, nil
		}
		lineStart = len(block)
	}
}

func isEmptyLine(line []byte) bool { return string(line) == "\r\n" || string(line) == "\n" }

// chunked stands in for the length of a body that comes in chunks.
const chunked = -1

// bodyLength returns the length that the headers announce, or chunked.
func (h head) bodyLength() (int64, error) {
	lengths := h.header.Values("Content-Length")
	encodings := h.header.Values("Transfer-Encoding")
	compression := h.header.Get("Content-Encoding")
	switch {
	case compression != "" && !strings.EqualFold(compression, "identity"):
		return 0, reject(415, "a compressed request is not accepted; send it without Content-Encoding")
	case len(lengths)+len(encodings) > 1:
		return 0, reject(400, "send either one Content-Length or one Transfer-Encoding")
	case len(encodings) == 1 && !strings.EqualFold(encodings[0], "chunked"):
		return 0, reject(400, "the only Transfer-Encoding that is accepted is chunked")
	case len(encodings) == 1:
		return chunked, nil
	case len(lengths) == 0:
		return 0, nil
	}
	length, err := strconv.ParseUint(lengths[0], 10, 63)
	if err != nil {
		return 0, reject(400, "Content-Length is not a number")
	}
	if length > MaxItem {
		return 0, errBodyTooLarge
	}
	return int64(length), nil
}

// readBody reads a body of a length from [head.bodyLength]. It asks reserve before it reads
// each part, and gives up with reserve's error.
func readBody(r *bufio.Reader, length int64, reserve func(size int64) error) (string, error) {
	var body bytes.Buffer
	readPart := func(size int64) error {
		if size > MaxItem-int64(body.Len()) {
			return errBodyTooLarge
		}
		if err := reserve(size); err != nil {
			return err
		}
		_, err := io.CopyN(&body, r, size)
		return err
	}
	var err error
	if length == chunked {
		err = readChunks(r, readPart)
	} else {
		err = readPart(length)
	}
	if err != nil {
		return "", err
	}
	if !utf8.Valid(body.Bytes()) {
		return "", reject(400, "the body is not UTF-8; send JSON")
	}
	return body.String(), nil
}

func readChunks(r *bufio.Reader, readPart func(size int64) error) error {
	for {
		line, err := readChunkLine(r)
		if err != nil {
			return err
		}
		digits, _, _ := strings.Cut(line, ";")
		size, err := strconv.ParseUint(strings.TrimRight(digits, " \t"), 16, 63)
		if err != nil {
			return reject(400, "a chunk's size is not a hexadecimal number")
		}
		if size == 0 {
			_, err := readBlock(r) // the trailers
			return err
		}
		if err := readPart(int64(size)); err != nil {
			return err
		}
		if line, err = readChunkLine(r); err != nil {
			return err
		}
		if line != "" {
			return reject(400, "a chunk is longer than its size")
		}
	}
}

func readChunkLine(r *bufio.Reader) (string, error) {
	raw, err := r.ReadSlice('\n')
	if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
		return "", err
	}
	line, whole := strings.CutSuffix(string(raw), "\r\n")
	if !whole || len(line) > maxChunkLine {
		return "", reject(400, "a chunk's line must end with CRLF within %d bytes", maxChunkLine)
	}
	return line, nil
}

// Fixed parts of responses.
const (
	continueHead = "HTTP/1.1 100 Continue\r\n\r\n"
	streamHead   = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: text/event-stream\r\nCache-Control: no-cache\r\nTransfer-Encoding: chunked\r\n\r\n"
	lastChunk    = "0\r\n\r\n"
)

// chunk frames a part of a streamed response. An empty part gets no frame, which would end the stream.
func chunk(part string) string {
	if part == "" {
		return ""
	}
	return fmt.Sprintf("%x\r\n%s\r\n", len(part), part)
}

func (r Response) failed() bool { return r.Status < 200 || r.Status > 299 }

// encode returns a whole response as it goes over the connection.
func (r Response) encode() string {
	if r.Status < 200 || r.Status > 599 || strings.ContainsAny(r.ContentType, "\r\n") {
		r = reject(502, "the server's response has status %d and type %.80q", r.Status, r.ContentType).response()
	}
	reason := "OK"
	if r.failed() {
		reason = "Error"
	}
	var text strings.Builder
	fmt.Fprintf(&text, "HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Length: %d\r\n", r.Status, reason, len(r.Body))
	if r.ContentType != "" {
		text.WriteString("Content-Type: " + r.ContentType + "\r\n")
	}
	if r.Status == 405 {
		text.WriteString("Allow: POST\r\n")
	}
	if r.failed() {
		text.WriteString("X-Should-Retry: false\r\n") // the server has made its own retries
	}
	text.WriteString("\r\n")
	text.WriteString(r.Body)
	return text.String()
}
