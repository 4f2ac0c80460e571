package guest

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/format/media"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
)

// Limits on what a link accepts. Our own tools stay well below them.
const (
	maxText  = 512 << 10 // in all of a result
	maxImage = 5 << 20   // as base64
)

var mediaTypes = map[model.BlockType][]string{
	model.Image:    {"image/png", "image/jpeg", "image/gif", "image/webp"},
	model.Document: {"application/pdf"},
}

func replyOf(res sandbox.Result) reply {
	r := reply{IsError: res.IsError}
	for i, b := range res.Content {
		r.Content[i] = block{Type: b.Type, Text: b.Text}
		if b.Source != nil {
			r.Content[i].MediaType = b.Source.MediaType
			r.Content[i].Data = b.Source.Data
		}
	}
	return r
}

// result checks what a guest sent. Its text is valid UTF-8 already, because
// decoding JSON replaces whatever is not.
func (r *reply) result() (sandbox.Result, error) {
	res := sandbox.Result{IsError: r.IsError}
	text := 0
	for _, b := range r.Content {
		switch {
		case b == block{} || b == block{Type: model.Text}:
		case b.Type == model.Text:
			text += len(b.Text)
			if text > maxText {
				return sandbox.Result{}, fmt.Errorf("more than %d bytes of text", maxText)
			}
			res.Content = append(res.Content, model.TextBlock(b.Text))
		default:
			if err := b.checkMedia(); err != nil {
				return sandbox.Result{}, err
			}
			source := &model.Source{Type: "base64", MediaType: b.MediaType, Data: b.Data}
			res.Content = append(res.Content, model.Block{Type: b.Type, Source: source})
		}
	}
	return res, nil
}

func (b block) checkMedia() error {
	if !slices.Contains(mediaTypes[b.Type], b.MediaType) {
		return fmt.Errorf("a block of type %.40q and media type %.40q", b.Type, b.MediaType)
	}
	if b.Type == model.Image && len(b.Data) > maxImage {
		return fmt.Errorf("an image of more than %d bytes", maxImage)
	}
	data, err := base64.StdEncoding.Strict().DecodeString(b.Data)
	if err != nil || strings.ContainsAny(b.Data, "\r\n") { // Go's decoder skips newlines, and others do not
		return fmt.Errorf("%s data that is not base64", b.MediaType)
	}
	if media.Sniff(data) != b.MediaType {
		return fmt.Errorf("data that is not the %s it claims to be", b.MediaType)
	}
	return nil
}

func failure(text string) sandbox.Result {
	return sandbox.Result{Content: []model.Block{model.TextBlock(text)}, IsError: true}
}
