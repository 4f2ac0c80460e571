package guest

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"net"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/hashicorp/yamux"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func framed(body string) []byte {
	var buf bytes.Buffer
	_ = writeFrames(&buf, []byte(body))
	return buf.Bytes()
}

func framedBlock(b block) []byte { return framed(string(encode(reply{Content: content{b}}))) }

// falseGuest answers its streams with the given bytes, in order.
func falseGuest(t *testing.T, answers ...[]byte) net.Conn {
	ours, theirs := net.Pipe()
	cfg := yamux.DefaultConfig()
	cfg.LogOutput = io.Discard
	mux, err := yamux.Server(theirs, cfg)
	check(t, err)
	t.Cleanup(func() { mux.Close() })
	go func() {
		for _, answer := range answers {
			if stream, err := mux.Accept(); err == nil {
				_, _ = stream.Write(answer)
				stream.Close()
			}
		}
	}()
	return ours
}

var pngData = base64.StdEncoding.EncodeToString([]byte("\x89PNG\r\n\x1a\n"))

func TestLinkRefusesBadReplies(t *testing.T) {
	for name, answer := range map[string][]byte{
		"nothing":          nil,
		"a huge frame":     {0xff, 0xff, 0xff, 0xff},
		"a cut frame":      framed("{}")[:5],
		"not JSON":         framed("hello"),
		"a tool call":      framedBlock(block{Type: model.ToolUse}),
		"no type":          framedBlock(block{Text: "a"}),
		"too much text":    framedBlock(block{Type: model.Text, Text: strings.Repeat("a", maxText+1)}),
		"an SVG":           framedBlock(block{Type: model.Image, MediaType: "image/svg+xml", Data: pngData}),
		"a mislabelled":    framedBlock(block{Type: model.Image, MediaType: "image/gif", Data: pngData}),
		"bad base64":       framedBlock(block{Type: model.Image, MediaType: "image/png", Data: pngData + "!"}),
		"base64 in lines":  framedBlock(block{Type: model.Image, MediaType: "image/png", Data: pngData + "\n"}),
		"an empty PDF":     framedBlock(block{Type: model.Document, MediaType: "application/pdf"}),
		"a long complaint": framed(`{"refusal": "` + strings.Repeat("a", 1<<20) + `"}`),
	} {
		link, err := Attach(t.Context(), falseGuest(t, framed(`{"instance": "a"}`), answer))
		check(t, err)
		if res, err := link.Execute(t.Context(), sandbox.Call{ID: "1"}); err == nil || len(err.Error()) > 1000 {
			t.Errorf("%s gave %.100v, %.100v", name, res, err)
		}
		link.Close()
	}
}

func TestAttachRefusesBadGreetings(t *testing.T) {
	for _, greeting := range []string{`{}`, `{"instance": "` + strings.Repeat("a", 1000) + `"}`, `{"refusal": "no"}`} {
		if _, err := Attach(t.Context(), falseGuest(t, framed(greeting))); err == nil {
			t.Errorf("%.40s gave no error", greeting)
		}
	}
}

func FuzzReply(f *testing.F) {
	f.Add(framed("{\"content\": [{\"type\": \"text\", \"text\": \"a\\u0000\xe2\\ud800\"}, {}, {\"type\": \"text\"}]}"))
	f.Add(framedBlock(block{Type: model.Image, MediaType: "image/png", Data: pngData}))
	f.Add([]byte{0, 0, 1, 0, '{'})
	f.Fuzz(func(t *testing.T, data []byte) {
		var r reply
		if readJSON(bytes.NewReader(data), maxPayload, &r) != nil {
			return
		}
		res, _ := r.result()
		for _, b := range res.Content {
			isText := b.Type == model.Text && b.Text != "" && utf8.ValidString(b.Text) && b.Source == nil
			isMedia := (b.Type == model.Image || b.Type == model.Document) && b.Text == "" && b.Source.Data != ""
			if _, err := json.Marshal(b); err != nil || !isText && !isMedia {
				t.Errorf("accepted %+v (%v)", b, err)
			}
		}
	})
}
