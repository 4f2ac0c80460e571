// Package media knows which images and documents a model service accepts, and
// scales images down to that in bounded memory.
package media

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"image"
	_ "image/gif" // the formats that models read, with JPEG and PNG
	"io"
	"strings"

	_ "golang.org/x/image/webp" // likewise
)

// What a model service accepts, however many images a request holds. Prompts
// are built by these limits, so a change alters the history of stored sessions.
const (
	MaxSide       = 2000
	maxImageBytes = 7_500_000 // 10 MB as base64
	maxPDFBytes   = 15 << 20
)

// maxPortableBytes is 5 MB as base64, which is all that Bedrock and Vertex take. A
// session may move there, so a larger image gets a copy as it enters the log.
const maxPortableBytes = 5 << 20 / 4 * 3

// CheckImage says whether data begins as an image of the given type, and if
// so whether every model service takes it without [Fit].
func CheckImage(mediaType string, data []byte) (fits bool, err error) {
	config, err := header(mediaType, bytes.NewReader(data))
	return max(config.Width, config.Height) <= MaxSide && len(data) <= maxPortableBytes, err
}

// CheckEncodedImage says why a model service might refuse an image in base64,
// if it might. It reads only the header.
func CheckEncodedImage(mediaType, data string) error {
	config, err := header(mediaType, base64.NewDecoder(base64.StdEncoding, strings.NewReader(data)))
	switch {
	case err != nil:
		return err
	case max(config.Width, config.Height) > MaxSide:
		return fmt.Errorf("it is %dx%d pixels, and the limit is %d a side", config.Width, config.Height, MaxSide)
	case len(data) > base64.StdEncoding.EncodedLen(maxImageBytes):
		return fmt.Errorf("it is over the limit of %d bytes", maxImageBytes)
	}
	return nil
}

func header(mediaType string, r io.Reader) (image.Config, error) {
	config, format, err := image.DecodeConfig(r)
	switch {
	case err != nil || config.Width == 0 || config.Height == 0:
		return config, errors.New("the data is not a PNG, JPEG, GIF or WebP image")
	case mediaType != "image/"+format:
		return config, fmt.Errorf("the data is image/%s, so media_type must say that", format)
	}
	return config, nil
}

// CheckPDF says why a model service would refuse a binary document, if it would.
func CheckPDF(mediaType string, data []byte) error {
	body := bytes.TrimRight(data, "\x00 \r\n") // some writers pad the file
	switch {
	case mediaType != "application/pdf":
		return errors.New("a base64 document must have the media type application/pdf; send text in a source of type text")
	case !bytes.Contains(data[:min(len(data), 1024)], []byte("%PDF-")):
		return errors.New("the data is not a PDF")
	case len(data) > maxPDFBytes:
		return fmt.Errorf("the PDF has %d bytes, and the limit is %d", len(data), maxPDFBytes)
	case !bytes.Contains(body[max(len(body)-4096, 0):], []byte("%%EOF")):
		return errors.New("the PDF is cut short: it does not end with %%EOF")
	}
	return nil
}
