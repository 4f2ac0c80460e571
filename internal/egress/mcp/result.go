package mcp

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/format/media"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
)

const (
	maxItems      = 100_000 // of a result's content
	maxBlocks     = 100     // past this many, the remaining text is joined into one block
	maxMedia      = 20      // images and documents
	maxMediaBytes = 12 << 20

	pdfType = "application/pdf"
)

var errTooMuchMedia = fmt.Errorf("a result can show %d images and documents, of %d MiB in all", maxMedia, maxMediaBytes>>20)

func errorResult(text string) sandbox.Result {
	return sandbox.Result{Content: []model.Block{model.TextBlock(text)}, IsError: true}
}

// convert turns a tool's result into blocks that a model can take.
func convert(ctx context.Context, s scrubber, result gjson.Result) (sandbox.Result, error) {
	if !result.IsObject() {
		return sandbox.Result{}, errNotMCP
	}
	if result.Get("resultType").Str == "input_required" {
		return errorResult("The tool did not finish: it asked for another round of input, which cannot be given here."), nil
	}
	c := content{scrub: s}
	items := 0
	for _, item := range result.Get("content").ForEach {
		items++
		if items > maxItems {
			c.note("The result's items after the first %d are not shown.", maxItems)
			break
		}
		c.item(ctx, item)
	}
	c.structured(result.Get("structuredContent"), result.Get("content"))
	if c.overflow != nil {
		c.blocks = append(c.blocks, model.TextBlock(strings.Join(c.overflow, "\n")))
	}
	return sandbox.Result{Content: c.blocks, IsError: result.Get("isError").Type == gjson.True}, ctx.Err()
}

// content gathers the blocks of a result.
type content struct {
	scrub             scrubber
	blocks            []model.Block
	overflow          []string
	texts, encoded    []string // the items' text and base64, as they were sent
	media, mediaBytes int
}

func (c *content) item(ctx context.Context, item gjson.Result) {
	switch kind := item.Get("type").Str; kind {
	case "text":
		c.text("", item.Get("text").Str)
	case "image":
		c.binary(ctx, "An image", item.Get("data").Str)
	case "resource":
		c.resource(ctx, item.Get("resource"))
	case "resource_link":
		c.link(item)
	case "audio":
		c.note("Audio is not shown.")
	default:
		if item.Type == gjson.String { // not MCP, but its meaning is plain
			c.text("", item.Str)
		} else if item.Type != gjson.Null {
			c.note("Content of the type %q is not shown.", oneLine(c.scrub.text(kind)))
		}
	}
}

func (c *content) resource(ctx context.Context, resource gjson.Result) {
	name := strings.TrimSpace("Resource " + oneLine(c.scrub.text(resource.Get("uri").Str)))
	if blob := resource.Get("blob").Str; blob != "" {
		c.binary(ctx, name, blob)
		return
	}
	c.named(name, resource.Get("text").Str)
}

func (c *content) named(name, text string) { c.text("["+name+"]\n", text) }

// text adds a server's text under a heading that is already scrubbed.
func (c *content) text(heading, text string) {
	c.texts = append(c.texts, text)
	c.write(heading + c.scrub.text(text))
}

func (c *content) link(item gjson.Result) {
	lines := []string{"[Resource link]"}
	for _, field := range []string{"uri", "name", "title", "mimeType", "description"} {
		if value := item.Get(field).Str; value != "" {
			lines = append(lines, field+": "+c.scrub.text(value))
		}
	}
	c.write(strings.Join(lines, "\n"))
}

// binary adds base64 data. It detects the type from the bytes, since servers often label them
// wrongly.
func (c *content) binary(ctx context.Context, name, encoded string) {
	c.encoded = append(c.encoded, encoded)
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=\r\n"))
	if err != nil || len(data) == 0 {
		c.note("%s is not shown: its data is empty or not base64.", name)
		return
	}
	switch mediaType := http.DetectContentType(data); {
	case mediaType == pdfType:
		err = c.attach(ctx, model.Document, name, mediaType, data)
	case mediaType == "image/png" || mediaType == "image/jpeg" || mediaType == "image/gif" || mediaType == "image/webp":
		err = c.attach(ctx, model.Image, name, mediaType, data)
	case strings.HasPrefix(mediaType, "text/") && utf8.Valid(data):
		c.named(name, string(data))
	default:
		err = fmt.Errorf("its %d bytes are not text, a PDF, or a PNG, JPEG, GIF or WebP image", len(data))
	}
	if err != nil {
		c.note("%s is not shown: %v.", name, err)
	}
}

func (c *content) attach(ctx context.Context, kind model.BlockType, name, mediaType string, data []byte) (err error) {
	c.media++
	if c.media > maxMedia {
		return errTooMuchMedia
	}
	if c.scrub.finds(data) {
		return errors.New("it holds a secret") // redacting the secret would corrupt the file
	}
	shown := media.Image{MediaType: mediaType, Data: data}
	block := model.Block{Type: kind}
	if kind == model.Image {
		shown, err = media.Fit(ctx, mediaType, data)
	} else {
		block.Title = cut(name, maxQuote)
		err = media.CheckPDF(mediaType, data)
	}
	if err != nil || c.mediaBytes+len(shown.Data) > maxMediaBytes {
		return cmp.Or(err, errTooMuchMedia)
	}
	c.mediaBytes += len(shown.Data)
	block.Source = &model.Source{Type: "base64", MediaType: shown.MediaType, Data: base64.StdEncoding.EncodeToString(shown.Data)}
	c.blocks = append(c.blocks, block)
	if shown.Note != "" {
		c.note("%s", shown.Note)
	}
	return nil
}

func (c *content) note(format string, args ...any) { c.write("[" + fmt.Sprintf(format, args...) + "]") }

// write adds text that is already scrubbed.
func (c *content) write(text string) {
	switch {
	case strings.TrimSpace(text) == "": // a model service refuses a blank block
	case len(c.blocks) < maxBlocks:
		c.blocks = append(c.blocks, model.TextBlock(text))
	default:
		c.overflow = append(c.overflow, text)
	}
}
