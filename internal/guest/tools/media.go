package tools

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"regexp"

	"github.com/wakeful/wakeful/internal/format/media"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
)

const (
	maxImageFile = 64 << 20
	maxPDF       = 10 << 20

	pdfType = "application/pdf"
)

// pdfSyntax tells a PDF that is all ASCII from text that only begins like one.
var pdfSyntax = regexp.MustCompile(`\d\s+\d+\s+obj\b|%%EOF`)

// sniff returns the media type of a file that begins with start, and whether a
// model reads that type as an image or a document.
func sniff(start []byte) (mediaType string, isMedia bool) {
	mediaType = media.Sniff(start)
	switch mediaType {
	case pdfType:
		return mediaType, !isText(start) || pdfSyntax.Match(start)
	case "image/png", "image/jpeg", "image/gif", "image/webp":
		return mediaType, !isText(start)
	}
	return mediaType, false
}

func isText(start []byte) bool { return !isBinary(start) && isUTF8(start, sniffSize) }

func (s *Set) readImage(ctx context.Context, r io.Reader, mediaType string) (sandbox.Result, error) {
	if err := s.decoding.acquire(ctx); err != nil {
		return sandbox.Result{}, err
	}
	defer s.decoding.release()
	data, fits, err := readAll(r, maxImageFile)
	if err != nil {
		return sandbox.Result{}, err
	}
	if !fits {
		return sandbox.Result{}, fmt.Errorf("it is over the limit of %d MiB for an image; shrink it with bash", maxImageFile>>20)
	}
	img, err := media.Fit(ctx, mediaType, data)
	if err != nil {
		return sandbox.Result{}, fmt.Errorf("%w; examine, shrink or convert it with bash", err)
	}
	res := attach(model.Image, img.MediaType, img.Data)
	if img.Note != "" {
		res.Content = append(res.Content, model.TextBlock(withNote("", "%s", img.Note)))
	}
	return res, nil
}

func readPDF(r io.Reader) (sandbox.Result, error) {
	data, fits, err := readAll(r, maxPDF)
	if err != nil {
		return sandbox.Result{}, err
	}
	if !fits {
		return sandbox.Result{}, fmt.Errorf("it is over the limit of %d MiB for a PDF; split it or extract its text with bash", maxPDF>>20)
	}
	if err := media.CheckPDF(pdfType, data); err != nil {
		return sandbox.Result{}, fmt.Errorf("%w; fetch it again or examine it with bash", err)
	}
	return attach(model.Document, pdfType, data), nil
}

func attach(kind model.BlockType, mediaType string, data []byte) sandbox.Result {
	source := &model.Source{Type: "base64", MediaType: mediaType, Data: base64.StdEncoding.EncodeToString(data)}
	return sandbox.Result{Content: []model.Block{{Type: kind, Source: source}}}
}
