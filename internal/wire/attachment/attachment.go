// Package attachment makes the images and documents in a request ready for a model.
//
// The strict decoder checks only the shape of a content block. A [Preparer] then
// checks its bytes, fetches what is given by URL or file id, and scales down images
// that are too large. The results go into the log, so a prompt never changes with a
// file or a web site.
package attachment

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"unicode/utf8"

	"github.com/wakeful/wakeful/internal/format/media"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/format/yamlfile"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// Limits on the media of one request. A model request holds no more than this, so preparing
// more would be wasted.
const (
	maxMedia = 100
	// maxMediaBytes bounds what is fetched for one body, and also what is scaled.
	maxMediaBytes = 32 << 20
)

// A Preparer handles the attachments of one request, and bounds the work that they
// cause. Run it before the request's transaction. An oversized image that it does
// not scale reaches the model as a note.
type Preparer struct {
	// Fetch returns the bytes behind a source of the type url or file, at most limit+1 of
	// them. If it is nil, such sources are skipped.
	Fetch func(source model.Source, limit int64) ([]byte, error)

	fetched, scaled struct{ count, bytes int }
}

// PrepareEvents prepares all events of a request. Errors name them as items of field.
func (p *Preparer) PrepareEvents(ctx context.Context, field string, events []wire.Input) error {
	for i, event := range events {
		if err := p.prepareInput(ctx, event); err != nil {
			return wire.Within(fmt.Sprintf("%s[%d]", field, i), err)
		}
	}
	return nil
}

// prepareInput is [Preparer.Prepare] for an event's content, and gives a rubric the text of its file.
func (p *Preparer) prepareInput(ctx context.Context, in wire.Input) error {
	if in.Rubric == nil || in.Rubric.FileID == "" || p.Fetch == nil {
		return p.Prepare(ctx, in.Content)
	}
	const limit = utf8.UTFMax * wire.MaxRubric
	data, err := p.Fetch(model.Source{Type: "file", FileID: in.Rubric.FileID}, limit)
	if err != nil {
		return wire.Within("rubric", err)
	}
	p.fetched.bytes += len(data)
	if p.fetched.bytes > maxMediaBytes {
		return wire.Invalid("rubric.file_id", "takes the request past its %d MB of fetched content", maxMediaBytes>>20)
	}
	text, err := yamlfile.Decode(data)
	switch {
	case len(data) > limit || utf8.RuneCount(text) > wire.MaxRubric:
		return wire.Invalid("rubric.file_id", "names a file of over %d characters", wire.MaxRubric)
	case err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 || len(bytes.TrimSpace(text)) == 0:
		return wire.Invalid("rubric.file_id", "names a file that is empty, or is not text in UTF-8 or UTF-16")
	}
	*in.Rubric = session.Rubric{Type: "text", Content: string(text)}
	return nil
}

// Prepare changes checked content in place.
func (p *Preparer) Prepare(ctx context.Context, content []wire.InputBlock) error {
	for i := range content {
		if err := p.prepareBlock(ctx, &content[i]); err != nil {
			return wire.Within(fmt.Sprintf("content[%d]", i), err)
		}
	}
	return nil
}

func (p *Preparer) prepareBlock(ctx context.Context, b *wire.InputBlock) error {
	if b.Source.URL+b.Source.FileID != "" && p.Fetch != nil {
		if err := p.fetch(b); err != nil {
			return err
		}
	}
	oversized, err := checkBytes(b)
	if err != nil {
		return err
	}
	if b.Link != nil {
		b.Scaled = []model.Block{{Type: b.Type, Source: b.ModelSource(), Title: b.Title, Context: b.Context}}
	}
	return p.scale(ctx, b, oversized)
}

// checkBytes makes sure that a block in base64 holds what its media type says. It
// returns the bytes of an image that is too large for a model.
func checkBytes(b *wire.InputBlock) (oversized []byte, err error) {
	if b.Source.Type != "base64" {
		return nil, nil
	}
	data, err := base64.StdEncoding.DecodeString(b.Source.Data)
	if err != nil {
		return nil, wire.Invalid("source.data", "is not base64: %v", err)
	}
	// The decoder skips line breaks; model services do not.
	b.Source.Data = base64.StdEncoding.EncodeToString(data)
	fits := true
	if b.Type == model.Document {
		err = media.CheckPDF(b.Source.MediaType, data)
	} else {
		fits, err = media.CheckImage(b.Source.MediaType, data)
	}
	if err != nil {
		return nil, wire.Invalid("source", "%v", err)
	}
	if fits {
		return nil, nil
	}
	return data, nil
}

// fetch replaces a source that is a URL or a file id with its content.
func (p *Preparer) fetch(b *wire.InputBlock) error {
	p.fetched.count++
	if p.fetched.count > maxMedia {
		return wire.Invalid("source", "one request is limited to %d images and documents by URL or file id", maxMedia)
	}
	b.Link = b.ModelSource()
	data, err := p.Fetch(*b.Link, int64(maxMediaBytes-p.fetched.bytes))
	p.fetched.bytes += len(data)
	sniffed := http.DetectContentType(data)
	switch {
	case err != nil:
		return wire.Within("source", err)
	case p.fetched.bytes > maxMediaBytes:
		return wire.Invalid("source", "the images and documents of one request are limited to %d MB; mount a larger file as a resource", maxMediaBytes>>20)
	case len(data) == 0:
		return wire.Invalid("source", "is empty")
	case b.Type == model.Image || sniffed == "application/pdf":
		b.Source = wire.InputSource{Type: "base64", MediaType: sniffed, Data: base64.StdEncoding.EncodeToString(data)}
	case utf8.Valid(data) && !bytes.ContainsRune(data, 0):
		b.Source = wire.InputSource{Type: "text", MediaType: "text/plain", Data: string(data)}
	default:
		return wire.Invalid("source", "a document must be a PDF or text in UTF-8; mount any other file as a resource")
	}
	return nil
}

func (p *Preparer) scale(ctx context.Context, b *wire.InputBlock, oversized []byte) error {
	if oversized == nil || p.scaled.count >= maxMedia || p.scaled.bytes >= maxMediaBytes {
		return nil
	}
	p.scaled.count++
	small, err := media.Fit(ctx, b.Source.MediaType, oversized)
	if errors.Is(err, media.ErrTooLarge) {
		return nil
	}
	if err != nil {
		return wire.Invalid("source", "%v", err)
	}
	source := &model.Source{Type: "base64", MediaType: small.MediaType, Data: base64.StdEncoding.EncodeToString(small.Data)}
	b.Scaled = []model.Block{{Type: model.Image, Source: source}, modeltext.Aside(small.Note)}
	p.scaled.bytes += len(source.Data)
	return nil
}
