package wire

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"unicode/utf8"

	"github.com/wakeful/wakeful/internal/format/media"
	"github.com/wakeful/wakeful/internal/format/yamlfile"
	"github.com/wakeful/wakeful/model"
)

// A model request holds no more than this, so preparing more would be wasted.
const (
	maxMedia = 100
	// maxMediaBytes bounds what is fetched for one body, and also what is scaled.
	maxMediaBytes = 32 << 20
)

// Scaled is the private data of an event with content that a model cannot take as
// it is: images that are too large, and whatever came by a URL or a file's id.
type Scaled struct {
	// Blocks holds what the model gets instead, by the block's place in the content.
	Blocks map[int][]model.Block `json:"scaled"`
}

// ScaledCopies returns the [Scaled] of prepared content, or nil if it needs none.
func ScaledCopies(in []InputBlock) json.RawMessage {
	copies := map[int][]model.Block{}
	for i, b := range in {
		if b.scaled != nil {
			copies[i] = b.scaled
		}
	}
	if len(copies) == 0 {
		return nil
	}
	return JSON(Scaled{copies})
}

// A Preparer readies the images and documents of one body for a model, and bounds
// the work that they cause. It runs ahead of the transaction. An image that it
// passes over reaches the model as a note.
type Preparer struct {
	// Fetch returns the bytes behind a source of the type url or file, or up to a
	// byte more than limit of them.
	Fetch func(source model.Source, limit int64) ([]byte, error)

	fetched, scaled struct{ count, bytes int }
}

// PrepareInput is [Preparer.Prepare] for an event's content, and gives a rubric the text of its file.
func (p *Preparer) PrepareInput(ctx context.Context, in Input) error {
	if in.Rubric == nil || in.Rubric.FileID == "" {
		return p.Prepare(ctx, in.Content)
	}
	const limit = utf8.UTFMax * MaxRubric
	data, err := p.Fetch(model.Source{Type: "file", FileID: in.Rubric.FileID}, limit)
	if err != nil {
		return Within("rubric", err)
	}
	p.fetched.bytes += len(data)
	if p.fetched.bytes > maxMediaBytes {
		return Invalid("rubric.file_id", "takes the request past its %d MB of fetched content", maxMediaBytes>>20)
	}
	text, err := yamlfile.Decode(data)
	switch {
	case len(data) > limit || utf8.RuneCount(text) > MaxRubric:
		return Invalid("rubric.file_id", "names a file of over %d characters", MaxRubric)
	case err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 || len(bytes.TrimSpace(text)) == 0:
		return Invalid("rubric.file_id", "names a file that is empty, or is not text in UTF-8 or UTF-16")
	}
	*in.Rubric = Rubric{Type: "text", Content: string(text)}
	return nil
}

// Prepare changes checked content in place.
func (p *Preparer) Prepare(ctx context.Context, content []InputBlock) error {
	for i := range content {
		err := p.fetch(&content[i])
		if err == nil {
			err = p.scale(ctx, &content[i])
		}
		if err != nil {
			return Within(fmt.Sprintf("content[%d]", i), err)
		}
	}
	return nil
}

func (p *Preparer) fetch(b *InputBlock) error {
	if b.Source.URL+b.Source.FileID == "" {
		return nil
	}
	p.fetched.count++
	if p.fetched.count > maxMedia {
		return Invalid("source", "one request is limited to %d images and documents by URL or file id", maxMedia)
	}
	b.link = &model.Source{Type: b.Source.Type, URL: b.Source.URL, FileID: b.Source.FileID}
	data, err := p.Fetch(*b.link, int64(maxMediaBytes-p.fetched.bytes))
	p.fetched.bytes += len(data)
	sniffed := http.DetectContentType(data)
	switch {
	case err != nil:
		return Within("source", err)
	case p.fetched.bytes > maxMediaBytes:
		return Invalid("source", "the images and documents of one request are limited to %d MB; mount a larger file as a resource", maxMediaBytes>>20)
	case len(data) == 0:
		return Invalid("source", "is empty")
	case b.Type == model.Image || sniffed == "application/pdf":
		b.Source = inputSource{Type: "base64", MediaType: sniffed, Data: base64.StdEncoding.EncodeToString(data)}
	case utf8.Valid(data) && !bytes.ContainsRune(data, 0):
		b.Source = inputSource{Type: "text", MediaType: "text/plain", Data: string(data)}
	default:
		return Invalid("source", "a document must be a PDF or text in UTF-8; mount any other file as a resource")
	}
	if err := b.finish(); err != nil {
		return err
	}
	b.scaled = []model.Block{{Type: b.Type, Source: b.inline(), Title: b.Title, Context: b.Context}}
	return nil
}

func (p *Preparer) scale(ctx context.Context, b *InputBlock) error {
	if b.oversized == nil || p.scaled.count >= maxMedia || p.scaled.bytes >= maxMediaBytes {
		return nil
	}
	p.scaled.count++
	small, err := media.Fit(ctx, b.Source.MediaType, b.oversized)
	if errors.Is(err, media.ErrTooLarge) {
		return nil
	}
	if err != nil {
		return Invalid("source", "%v", err)
	}
	source := &model.Source{Type: "base64", MediaType: small.MediaType, Data: base64.StdEncoding.EncodeToString(small.Data)}
	b.scaled = []model.Block{{Type: model.Image, Source: source}, model.TextBlock("[Wakeful: " + small.Note + "]")}
	p.scaled.bytes += len(source.Data)
	return nil
}
