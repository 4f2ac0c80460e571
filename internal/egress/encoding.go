package egress

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

const maxZstdWindow = 8 << 20 // the most that HTTP allows

var errEncoding = &failure{errors.New("the host answered in an encoding that cannot be searched for secrets: ask it for gzip or none")}

var decoders = map[string]func(io.Reader) (io.Reader, error){
	"gzip":    gunzip,
	"x-gzip":  gunzip,
	"deflate": inflate,
	"zstd": func(r io.Reader) (io.Reader, error) {
		// With a concurrency of 1 it starts no goroutine, and needs no Close.
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	},
}

func gunzip(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }

// inflate reads zlib, and also raw deflate, which some hosts send.
func inflate(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	head, err := buffered.Peek(2)
	if err != nil {
		return nil, err
	}
	if head[0]&0x0f == 8 && (int(head[0])<<8|int(head[1]))%31 == 0 {
		return zlib.NewReader(buffered)
	}
	return flate.NewReader(buffered), nil
}

// limitEncodings asks only for what decode can read.
func limitEncodings(h http.Header) {
	var kept []string
	for offer := range strings.SplitSeq(strings.Join(h["Accept-Encoding"], ","), ",") {
		name, _, _ := strings.Cut(offer, ";")
		if decoders[strings.ToLower(strings.TrimSpace(name))] != nil {
			kept = append(kept, strings.TrimSpace(offer))
		}
	}
	if len(kept) > 0 {
		h.Set("Accept-Encoding", strings.Join(kept, ", "))
	} else if h["Accept-Encoding"] != nil {
		h.Set("Accept-Encoding", "identity")
	}
}

func encodingsOf(h http.Header) (names []string) {
	for name := range strings.SplitSeq(strings.Join(h["Content-Encoding"], ","), ",") {
		name = strings.ToLower(strings.TrimSpace(name))
		if name != "" && name != "identity" {
			names = append(names, name)
		}
	}
	return names
}

// decode returns a body without its compression, and changes the headers to suit.
func decode(resp *http.Response) (io.Reader, error) {
	if name := resp.Header.Get("Grpc-Encoding"); name != "" && name != "identity" {
		return nil, errEncoding
	}
	names := encodingsOf(resp.Header)
	if len(names) == 0 {
		return resp.Body, nil
	}
	if len(names) > 1 || decoders[names[0]] == nil {
		return nil, errEncoding
	}
	resp.Header.Del("Content-Encoding")
	return &lazyDecoder{src: resp.Body, open: decoders[names[0]]}, nil
}

// A lazyDecoder lets a stream's headers pass before its first bytes have come.
type lazyDecoder struct {
	src     io.Reader
	open    func(io.Reader) (io.Reader, error)
	decoded io.Reader
	err     error
}

func (d *lazyDecoder) Read(p []byte) (int, error) {
	if d.decoded == nil && d.err == nil {
		d.decoded, d.err = d.open(d.src)
	}
	if d.err != nil {
		return 0, d.err
	}
	return d.decoded.Read(p)
}
