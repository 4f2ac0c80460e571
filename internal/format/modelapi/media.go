package modelapi

import (
	"encoding/base64"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/wakeful/wakeful/internal/format/media"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
)

const maxTitle = 500 // characters

// dataURLBlock returns the block for a file in the field with the given name.
func dataURLBlock(field, url, title string) (model.Block, error) {
	header, data, _ := strings.Cut(url, ",")
	if !strings.HasPrefix(header, "data:") || !strings.HasSuffix(header, ";base64") {
		return model.Block{}, wire.Invalid(field, "%s, as a data: URL", notInline)
	}
	return fileBlock(data, title, strings.HasPrefix(header, "data:text/")), nil
}

// fileBlock returns the block for an image, a PDF or a text in base64. The data decides the media
// type, because Claude refuses a wrong label. A file that no model reads becomes a note: it stays
// in the caller's history, so a refusal would be the answer to every later request too.
func fileBlock(encoded, title string, isText bool) model.Block {
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err == nil && isText && utf8.Valid(data) {
		return textDocument(string(data), title)
	}
	source := &model.Source{Type: "base64", MediaType: media.Sniff(data), Data: base64.StdEncoding.EncodeToString(data)}
	block := model.Block{Type: model.Image, Source: source}
	switch {
	case err != nil:
	case source.MediaType == "application/pdf":
		block = model.Block{Type: model.Document, Source: source, Title: fmt.Sprintf("%.*s", maxTitle, title)}
		err = media.CheckPDF(source.MediaType, data)
	default:
		_, err = media.CheckImage(source.MediaType, data)
	}
	if err != nil {
		return modeltext.Aside(fmt.Sprintf("a file is left out here: %v.", err))
	}
	return block
}

func textDocument(text, title string) model.Block {
	if strings.TrimSpace(text) == "" {
		return modeltext.Aside("an empty document is left out here.")
	}
	source := &model.Source{Type: "text", MediaType: "text/plain", Data: text}
	return model.Block{Type: model.Document, Source: source, Title: fmt.Sprintf("%.*s", maxTitle, title)}
}
