package egress

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

type compressor interface {
	io.WriteCloser
	Flush() error
}

type uncompressed struct{ io.Writer }

func (uncompressed) Flush() error { return nil }
func (uncompressed) Close() error { return nil }

// The first word of a key is the Content-Encoding.
var compressors = map[string]func(io.Writer) compressor{
	"identity":     func(w io.Writer) compressor { return uncompressed{w} },
	"GZIP":         func(w io.Writer) compressor { return gzip.NewWriter(w) },
	"deflate":      func(w io.Writer) compressor { return zlib.NewWriter(w) },
	"deflate bare": func(w io.Writer) compressor { return must(flate.NewWriter(w, 1)) },
	"zstd":         func(w io.Writer) compressor { return must(zstd.NewWriter(w, zstd.WithEncoderConcurrency(1))) },
}

func TestStreamsAreRedactedAndNotDelayed(t *testing.T) {
	for name, compress := range compressors {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Config{})
			r.set(secretFor("api.test"))
			next := make(chan string)
			r.serve("443", func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Encoding", strings.Fields(name)[0])
				must(flushWriter{w}.Write(nil))
				out := compress(flushWriter{w})
				defer out.Close()
				for text := range next {
					for _, b := range []byte(text) {
						must(out.Write([]byte{b}))
						_ = out.Flush()
					}
				}
			})
			defer close(next)
			resp, err := r.client().Get("https://api.test/")
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			in := bufio.NewReader(resp.Body)
			for _, form := range []string{secret, url.QueryEscape(secret), escapeJSON(secret)} {
				next <- "data: " + form + "\n"
				if got := must(in.ReadString('\n')); got != "data: "+placeholder+"\n" {
					t.Errorf("got %q", got)
				}
			}
		})
	}
}

func TestEveryPartOfAnAnswerIsRedacted(t *testing.T) {
	const token = "Canary-tOKEN-0123456789" // fit for a field's name
	r := newRig(t, Config{AllowPrivate: []Exception{{Host: "api.test"}}})
	grant := secretFor("api.test")
	grant.Secrets[0].Value = token + " "
	r.set(grant)
	for _, c := range []struct {
		answer string
		status int
		want   string
	}{
		{"HTTP/1.1 200 @\nX-Echo: @\nX-@: 1\nContent-Length: 23\n\n@", 200, "Content-Length:[36]"},
		{"HTTP/1.1 103 @\nLink: @\n\nHTTP/1.1 404 x\n\n@", 404, placeholder},
		{"HTTP/1.1 200 x\nTrailer: X-A, @\nTransfer-Encoding: chunked\n\n0\nX-A: @\nX-B: @\n@: 1\n\n", 200, "X-B:[" + placeholder},
		{"HTTP/1.1 200 x\nTransfer-Encoding: chunked\n\n20\n.Canary-tOKEN-01", 200, "unexpected EOF"},
		{"HTTP/1.1 200 x\nContent-Length: 99\n\nCanary-tOKEN-01", 502, "hung up"},
		{"HTTP/1.1 @\n\n", 502, "not valid HTTP"},
		{"HTTP/1.1 200 x\nContent-Encoding: br\n\n@", 502, "cannot be searched"},
		{"HTTP/1.1 200 x\nContent-Encoding: gzip\nContent-Encoding: gzip\n\n@", 502, "cannot be searched"},
		{"HTTP/1.1 200 x\nGrpc-Encoding: gzip\n\n@", 502, "cannot be searched"},
		{"HTTP/1.1 206 x\n\nCanary", 502, "part of a resource"},
		{"HTTP/1.1 101 x\nConnection: upgrade\nUpgrade: h2c\n\n@", 502, "not asked for"},
	} {
		r.serveTCP("80", func(conn net.Conn) {
			must(http.ReadRequest(bufio.NewReader(conn)))
			fmt.Fprint(conn, strings.NewReplacer("@", token, "\n", "\r\n").Replace(c.answer))
		})
		var interim string
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(_ int, h textproto.MIMEHeader) error {
			interim += fmt.Sprint(h)
			return nil
		}})
		got := do(r.client(), request("GET", "http://api.test/", "").WithContext(ctx))
		r.want(got, c.status, c.want)
		if strings.Contains(strings.ToLower(got.String()+interim), "canary") {
			t.Errorf("%q came back as %s %s", c.answer, interim, got)
		}
	}
}

func TestAnEchoShowsWhatTheSandboxSent(t *testing.T) {
	r := newRig(t, Config{})
	r.set(secretFor("api.test"))
	r.serve("443", func(w http.ResponseWriter, req *http.Request) {
		fmt.Fprint(w, req.Header["Authorization"], req.Header["Accept-Encoding"], req.Header["Range"])
	})
	login := basic("me:" + placeholder)
	got := get(r.client(), "https://api.test/", "Authorization", login, "Accept-Encoding", "br, gzip;q=0.5, *", "Range", "bytes=0-3")
	r.want(got, 200, "["+login+"] [gzip;q=0.5] []")
}

func TestAnswersWithoutABodyKeepTheirHeaders(t *testing.T) {
	r := newRig(t, Config{})
	r.set(secretFor("api.test"))
	r.serve("443", func(w http.ResponseWriter, req *http.Request) {
		if !req.Close {
			t.Error("the connection of a HEAD request is kept")
		}
		w.Header().Set("Content-Length", "123456789")
		w.Header().Set("Content-Encoding", "br")
	})
	r.want(do(r.client(), request("HEAD", "https://api.test/", "")), 200, "Content-Encoding:[br] Content-Length:[123456789]")
}

func TestHTTP2(t *testing.T) {
	r := newRig(t, Config{})
	r.set(secretFor("api.test"))
	r.serve("443", func(w http.ResponseWriter, req *http.Request) {
		fmt.Fprint(flushWriter{w}, req.Proto, req.Header["Te"], req.Header.Get("X-Key") == secret)
		w.Header().Set(http.TrailerPrefix+"Grpc-Message", secret)
	})
	conn := tls.Client(r.connect("api.test:443", ""), &tls.Config{ServerName: "api.test", RootCAs: trust(r.proxy), NextProtos: []string{"h2"}})
	transport := &http.Transport{ForceAttemptHTTP2: true, DialTLSContext: func(context.Context, string, string) (net.Conn, error) { return conn, conn.Handshake() }}
	defer transport.CloseIdleConnections()
	c := &http.Client{Transport: transport, Timeout: patience}
	r.want(get(c, "https://api.test/", "X-Key", placeholder, "Te", "trailers"), 200, "HTTP/2.0[trailers] true map[Grpc-Message:["+placeholder)
	r.set(&Grant{Policy: limited()})
	r.want(get(c, "https://api.test/"), 403, "allowed_hosts")
}
