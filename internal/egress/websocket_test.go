package egress

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/net/websocket"
	"pgregory.net/rapid"

	"github.com/wakeful/wakeful/internal/egress/redact"
)

func TestWebSocket(t *testing.T) {
	r := newRig(t, Config{})
	r.set(secretFor("api.test"))
	echo := websocket.Handler(func(ws *websocket.Conn) {
		h := ws.Request().Header
		fmt.Fprint(ws, h.Get("X-Key") == secret, " ", h.Get("X-Key"), h["Sec-Websocket-Extensions"])
		_, _ = io.Copy(ws, ws)
	})
	r.serve("443", echo.ServeHTTP)
	r.serve("80", echo.ServeHTTP)
	opened := tls.Client(r.connect("api.test:443", ""), &tls.Config{ServerName: "api.test", RootCAs: trust(r.proxy)})
	direct, _ := r.raw("")
	for _, c := range []struct {
		conn          net.Conn
		address, want string
	}{
		{opened, "wss://api.test/", "true " + placeholder + "[]"},
		{r.connect("other.test:80", ""), "ws://other.test/", "false " + placeholder + "[permessage-deflate]"},
		{absolute{direct}, "ws://other.test/", "false " + placeholder + "[permessage-deflate]"},
	} {
		config := must(websocket.NewConfig(c.address, "http://origin.test"))
		config.Header = http.Header{"X-Key": {placeholder}, "Sec-Websocket-Extensions": {"permessage-deflate"}}
		ws := must(websocket.NewClient(config, c.conn))
		must(fmt.Fprint(ws, "ping"))
		for _, want := range []string{c.want, "ping"} {
			var got string
			err := websocket.Message.Receive(ws, &got)
			if got != want {
				t.Errorf("%s: got %q, %v, want %q", c.address, got, err, want)
			}
		}
	}
}

// absolute rewrites a request line for a proxy.
type absolute struct{ net.Conn }

func (a absolute) Write(p []byte) (int, error) {
	_, err := a.Conn.Write(bytes.Replace(p, []byte("GET /"), []byte("GET http://other.test/"), 1))
	return len(p), err
}

func frame(first byte, payload string) []byte {
	var f frameRedactor
	f.write(first, []byte(payload))
	return f.out.Bytes()
}

// messages reads frames as a client would. A message cut short is last.
func messages(b []byte) (all []string) {
	var open string
	for len(b) > 0 {
		first, n, head := b[0], int(b[1]), 2
		if extra := map[int]int{126: 2, 127: 8}[n]; extra > 0 {
			n = 0
			head = 2 + extra
			for _, digit := range b[2:head] {
				n = n<<8 | int(digit)
			}
		}
		text := string(b[head : head+n])
		b = b[head+n:]
		if first&wsOpcode != 0 {
			text = fmt.Sprint(first&wsOpcode, ":", text)
		}
		if first&wsControl != 0 {
			all = append(all, text)
			continue
		}
		open += text
		if first&wsFinal != 0 {
			all = append(all, open)
			open = ""
		}
	}
	return append(all, open)
}

func redactFrames(b []byte) ([]string, error) {
	out, err := io.ReadAll(newFrameRedactor(bytes.NewReader(b), redact.New(map[string]string{secret: placeholder})))
	return messages(out), err
}

func TestMessagesAreRedactedHoweverTheyAreFramed(t *testing.T) {
	piece := rapid.SampledFrom([]string{secret, secret[:9], "x", strings.Repeat("y", 120), strings.Repeat("z", maxFragment-9)})
	rapid.Check(t, func(t *rapid.T) {
		var in []byte
		for range rapid.IntRange(1, 3).Draw(t, "messages") {
			text, first := strings.Join(rapid.SliceOfN(piece, 0, 5).Draw(t, "text"), ""), byte(1)
			for rapid.Bool().Draw(t, "fragment") {
				n := rapid.IntRange(0, len(text)).Draw(t, "cut")
				in = append(append(in, frame(first, text[:n])...), frame(wsFinal|9, secret)...)
				text = text[n:]
				first = 0
			}
			in = append(in, frame(wsFinal|first, text)...)
		}
		got, err := redactFrames(in)
		if want := strings.ReplaceAll(strings.Join(messages(in), "|"), secret, placeholder); err != nil || strings.Join(got, "|") != want {
			t.Fatalf("got %.200q, %v, want %.200q", got, err, want)
		}
	})
}

func TestFramesThatCannotBePassedOn(t *testing.T) {
	got, err := redactFrames(frame(wsFinal|wsClose, "\x03\xe8"+strings.Repeat(secret, 4)))
	if err != nil || got[0] != "8:\x03\xe8" {
		t.Errorf("an overlong close became %q, %v", got, err)
	}
	for name, in := range map[string][]byte{
		"compressed":         frame(wsFinal|0x40|1, "x"),
		"masked":             {wsFinal | 1, wsMasked, 0, 0, 0, 0},
		"stray continuation": frame(wsFinal, "x"),
		"long ping":          frame(wsFinal|9, strings.Repeat("x", 200)),
		"cut short":          frame(wsFinal|1, secret)[:20],
	} {
		if got, err := redactFrames(in); err == nil || got[0] != "" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func FuzzFrames(f *testing.F) {
	f.Add(append(frame(1, secret[:5]), frame(wsFinal, secret[5:])...))
	f.Add(frame(wsFinal|wsClose, secret))
	f.Add([]byte{2, 127, 255, 255, 255, 255, 255, 255, 255, 255, 1})
	f.Fuzz(func(t *testing.T, in []byte) {
		if got, _ := redactFrames(in); strings.Contains(strings.Join(got, "|"), secret) {
			t.Fatalf("got %q", got)
		}
	})
}
