package mcp

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"image"
	"image/png"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/egress/redact"
	"github.com/wakeful/wakeful/internal/format/media"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
)

func picture(width int) []byte {
	var data bytes.Buffer
	if err := png.Encode(&data, image.NewGray(image.Rect(0, 0, width, 10))); err != nil {
		panic(err)
	}
	return data.Bytes()
}

func imageItem(data []byte) string {
	return `{"type":"image","mimeType":"image/jpeg","data":"` + base64.StdEncoding.EncodeToString(data) + `"}`
}

func blobItem(data string) string {
	return `{"type":"resource","resource":{"uri":"file:///a","blob":"` + base64.StdEncoding.EncodeToString([]byte(data)) + `"}}`
}

func items(content ...string) string { return `{"content":[` + strings.Join(content, ",") + `]}` }

var results = []struct{ name, result, want string }{
	{"nothing", `{}`, ""},
	{"blank text", items(`{"type":"text","text":" \n"}`, `null`), ""},
	{"bad UTF-8", items("{\"type\":\"text\",\"text\":\"a\xffb\"}"), "a\uFFFDb"},
	{"text before structure", `{"content":[{"type":"text","text":"a"}],"structuredContent":{"b":1}}`, `a|{"b":1}`},
	{"structure beside an image", `{"content":[` + imageItem(picture(1)) + `],"structuredContent":{"b": "<\u00e9>"}}`, `<image/png>|{"b":"<é>"}`},
	{"large image", items(imageItem(picture(4000))), "<image/png>|[The image is 4000x10 pixels, shown at 2000x5.]"},
	{"damaged image", items(imageItem(picture(9)[:45])), "[An image is not shown: it looks like image/png but does not decode (png: invalid format: not enough pixel data).]"},
	{"damaged profile", items(imageItem(slices.Insert(picture(9), 33, []byte("\x00\x00\x00\x01iCCPx1234")...))), "<image/png>"},
	{"not base64", items(`{"type":"image","data":"!"}`, `{"type":"text","text":"a"}`), "[An image is not shown: its data is empty or not base64.]|a"},
	{"SVG", items(imageItem([]byte("<svg/>"))), "[An image]\n<svg/>"},
	{"PDF", items(blobItem("%PDF-1.4 %%EOF")), "<application/pdf>"},
	{"short PDF", items(blobItem("%PDF-1.4")), "[Resource file:///a is not shown: the PDF is cut short: it does not end with %%EOF.]"},
	{"binary", items(blobItem("\x00\x01")), "[Resource file:///a is not shown: its 2 bytes are not text, a PDF, or a PNG, JPEG, GIF or WebP image.]"},
	{"text resource", items(`{"type":"resource","resource":{"uri":"a:b","text":"c"}}`), "[Resource a:b]\nc"},
	{"link", items(`{"type":"resource_link","uri":"a:b","description":"c"}`), "[Resource link]\nuri: a:b\ndescription: c"},
	{"audio and more", items(`{"type":"audio"}`, `{"type":"video"}`), `[Audio is not shown.]|[Content of the type "video" is not shown.]`},
}

func TestResults(t *testing.T) {
	for _, c := range results {
		t.Run(c.name, func(t *testing.T) {
			result := newRig(t, canned("tool", c.result)).call("tool", "{}")
			equal(t, textOf(result), c.want)
			checkBlocks(t, result)
		})
	}
}

func TestManyItems(t *testing.T) {
	content := strings.Repeat(imageItem(picture(1))+",", maxMedia+1) + strings.Repeat(`{"type":"text","text":"~"},`, 5000)
	result := newRig(t, canned("tool", items(content+"null"))).call("tool", "{}")
	checkBlocks(t, result)
	text := textOf(result)
	equal(t, strings.Count(text, "<image/png>"), maxMedia)
	equal(t, strings.Count(text, "a result can show 20 images"), 1)
	equal(t, strings.Count(text, "~"), 5000)
}

func checkBlocks(t *testing.T, result sandbox.Result) {
	t.Helper()
	equal(t, len(result.Content) <= maxBlocks+maxMedia+1, true)
	for _, block := range result.Content {
		switch block.Type {
		case model.Text:
			equal(t, utf8.ValidString(block.Text) && strings.TrimSpace(block.Text) != "", true)
		case model.Image:
			equal(t, media.CheckEncodedImage(block.Source.MediaType, block.Source.Data), nil)
		default:
			equal(t, block.Type, model.Document)
			equal(t, block.Source.MediaType, pdfType)
		}
	}
}

func FuzzConvert(f *testing.F) {
	for _, c := range results {
		f.Add([]byte(c.result))
	}
	f.Add([]byte(`{"structuredContent":["` + escaped + `",-1.5e3,true]}`))
	s := scrubber{redact.Secrets(map[string]string{canary: "<key>"})}
	f.Fuzz(func(t *testing.T, raw []byte) {
		clean := s.json(raw)
		equal(t, json.Valid(clean), json.Valid(raw))
		if result, err := convert(t.Context(), s, gjson.ParseBytes(raw)); err == nil {
			checkBlocks(t, result)
			equal(t, strings.Contains(textOf(result), canary), false)
		}
	})
}
