package standin

import (
	"bytes"
	"encoding/base64"
	"image"
	_ "image/gif"  // an accepted format
	_ "image/jpeg" // an accepted format
	_ "image/png"  // an accepted format
	"regexp"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	_ "golang.org/x/image/webp" // an accepted format
)

const (
	maxImageBytes = 10 << 20 // in base64
	maxSide       = 8000
	manyImages    = 20
	maxSideOfMany = 2000
	maxTitle      = 500

	pixelsPerToken = 750
	maxImageTokens = 4800 // the service scales larger images down
	pdfTokens      = 2000 // whatever its pages
)

var pdfPage = regexp.MustCompile(`/Type\s*/Page\b`)

// Only inline sources are served, since the stand-in fetches nothing.
var sourceShape = shapeOf("type:string! media_type:string! data:string!")

func (c *checker) image(path string, source gjson.Result) error {
	f, err := sourceShape.read(path, source)
	if err != nil {
		return err
	}
	if len(f["data"].Str) > maxImageBytes {
		return invalid(path, "the image is over 10 MB")
	}
	data, err := base64.StdEncoding.DecodeString(f["data"].Str)
	if err != nil || f["type"].Str != "base64" {
		return invalid(path, "the image is not valid base64")
	}
	config, format, err := image.DecodeConfig(bytes.NewReader(data))
	side := max(config.Width, config.Height)
	switch {
	case err != nil || !among(format, "gif jpeg png webp"):
		return unreadable(path, "could not process the image")
	case f["media_type"].Str != "image/"+format:
		return invalid(path+".media_type", "is %s, but the data is image/%s", f["media_type"].Str, format)
	case side > maxSide:
		return invalid(path, "a side of the image is over %d pixels", maxSide)
	case side > maxSideOfMany:
		c.oversize = path
	}
	c.images++
	c.Tokens += min(config.Width*config.Height/pixelsPerToken, maxImageTokens)
	return nil
}

func (c *checker) imageTotals() error {
	limit := 600
	if c.traits.window <= 200_000 {
		limit = 100
	}
	if c.images+c.pages > limit {
		return invalid("messages", "there are over %d images and PDF pages", limit)
	}
	if c.images > manyImages && c.oversize != "" {
		return invalid(c.oversize, "a side of the image is over %d pixels, the limit with over %d images", maxSideOfMany, manyImages)
	}
	return nil
}

func (c *checker) document(path string, block fields) error {
	f, err := sourceShape.read(path+".source", block["source"])
	if err != nil {
		return err
	}
	if utf8.RuneCountInString(block["title"].Str) > maxTitle {
		return invalid(path+".title", "must have at most %d characters", maxTitle)
	}
	switch f["type"].Str + " " + f["media_type"].Str {
	case "text text/plain":
		c.Tokens += tokens(len(f["data"].Str))
	case "base64 application/pdf":
		data, err := base64.StdEncoding.DecodeString(f["data"].Str)
		if err != nil || !bytes.Contains(data[:min(len(data), 1024)], []byte("%PDF-")) || !bytes.Contains(data, []byte("%%EOF")) {
			return unreadable(path, "the data is not a valid PDF")
		}
		if bytes.Contains(data, []byte("/Encrypt")) {
			return unreadable(path, "the PDF is password protected")
		}
		c.pages += max(len(pdfPage.FindAllIndex(data, -1)), 1)
		c.Tokens += pdfTokens
	default:
		return invalid(path+".source", "must be text/plain as text or application/pdf as base64")
	}
	return nil
}
