package media

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"image/png"
)

const (
	// A small file can decode to any size.
	maxPixels      = 64_000_000
	maxDecodedSide = 65_535
	maxDecoded     = 384 << 20 // bytes

	// fitBytes leaves room in a request for several images.
	fitBytes = 3_500_000
)

// ErrTooLarge says that an image would take too much memory to decode.
var ErrTooLarge = errors.New("too large to scale")

// decoding lets a process hold one decoded image at a time.
var decoding = make(chan struct{}, 1)

// An Image is an image that is small enough for any model request.
type Image struct {
	MediaType string
	Data      []byte
	Note      string // how it differs from the original, if it does
}

// Fit scales an image down until any request may hold it. Even an image that needs no scaling
// is decoded, because a model service refuses a damaged image.
func Fit(ctx context.Context, mediaType string, data []byte) (Image, error) {
	select {
	case decoding <- struct{}{}:
		defer func() { <-decoding }()
	case <-ctx.Done():
		return Image{}, ctx.Err()
	}
	img, err := decode(ctx, mediaType, data)
	if errors.Is(err, errChecksum) {
		data = repairPNG(data)
		img, err = decode(ctx, mediaType, data)
	}
	if err != nil {
		return Image{}, err
	}
	size := img.Bounds().Size()
	longest := max(size.X, size.Y)
	if longest <= MaxSide && len(data) < fitBytes {
		return Image{MediaType: mediaType, Data: data}, nil
	}
	for side := min(longest, MaxSide); ; side = side * 3 / 4 {
		w, h := max(size.X*side/longest, 1), max(size.Y*side/longest, 1)
		small, err := shrink(ctx, img, w, h)
		if err != nil {
			return Image{}, err
		}
		data, smallType, err := compress(small, mediaType != "image/jpeg")
		if err != nil || len(data) < fitBytes {
			return Image{smallType, data, fmt.Sprintf("The image is %dx%d pixels, shown at %dx%d.", size.X, size.Y, w, h)}, err
		}
	}
}

func decode(ctx context.Context, mediaType string, data []byte) (image.Image, error) {
	const damaged = "it looks like %s but does not decode (%w)"
	config, format, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf(damaged, mediaType, err)
	}
	w, h := int64(config.Width), int64(config.Height)
	switch limit := min(maxPixels, maxDecoded/pixelBytes(config.ColorModel, format, data)); {
	case max(w, h) > maxDecodedSide || w*h > limit:
		return nil, fmt.Errorf("it is %w: %dx%d pixels, where the limit for its kind is %d megapixels and %d a side",
			ErrTooLarge, w, h, limit/1_000_000, maxDecodedSide)
	case w*h == 0:
		return nil, errors.New("it has no pixels")
	}
	img, _, err := image.Decode(Interruptible(ctx, bytes.NewReader(data)))
	if err == nil && img.Bounds().Empty() {
		err = errors.New("it has no pixels")
	}
	if err != nil {
		return nil, fmt.Errorf(damaged, mediaType, err)
	}
	return img, nil
}

// pixelBytes is the most memory that a decoder needs for one pixel. Grey counts
// as colour, since a PNG with a transparent shade decodes as that.
func pixelBytes(m color.Model, format string, data []byte) int64 {
	const interlaceFlag = 28 // its place in a PNG
	n := int64(4)
	switch m {
	case color.Gray16Model, color.RGBA64Model, color.NRGBA64Model, color.CMYKModel:
		n = 8
	}
	switch {
	case format == "png" && data[interlaceFlag] != 0:
		return 2 * n // each pass is an image of its own
	case format == "jpeg" && bytes.Contains(data, []byte{0xff, 0xc2}):
		return 4 * n // a progressive JPEG keeps every coefficient
	}
	return n
}

// shrink averages the pixels under each new pixel, a row at a time. The scalers of x/image
// that keep small print legible need several times the image's memory.
func shrink(ctx context.Context, src image.Image, w, h int) (*image.RGBA, error) {
	b := src.Bounds()
	dst := image.NewRGBA(image.Rect(0, 0, w, h))
	row := image.NewRGBA(image.Rect(0, 0, b.Dx(), 1))
	sums := make([]struct{ r, g, b, a, n uint64 }, w)
	for y := range h {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		clear(sums)
		for sy := y * b.Dy() / h; sy < (y+1)*b.Dy()/h; sy++ {
			draw.Draw(row, row.Rect, src, b.Min.Add(image.Pt(0, sy)), draw.Src)
			for sx := range b.Dx() {
				s, p := &sums[sx*w/b.Dx()], row.Pix[4*sx:]
				s.r += uint64(p[0])
				s.g += uint64(p[1])
				s.b += uint64(p[2])
				s.a += uint64(p[3])
				s.n++
			}
		}
		for x, s := range sums {
			dst.SetRGBA(x, y, color.RGBA{uint8(s.r / s.n), uint8(s.g / s.n), uint8(s.b / s.n), uint8(s.a / s.n)})
		}
	}
	return dst, nil
}

// compress tries PNG first if asked to, which keeps screenshots sharp.
func compress(img *image.RGBA, lossless bool) (data []byte, mediaType string, err error) {
	var buf bytes.Buffer
	if lossless {
		if err := png.Encode(&buf, img); err != nil || buf.Len() < fitBytes {
			return buf.Bytes(), "image/png", err
		}
		buf.Reset()
	}
	flat := image.NewRGBA(img.Rect) // JPEG would make the transparent parts black
	draw.Draw(flat, flat.Rect, image.White, image.Point{}, draw.Src)
	draw.Draw(flat, flat.Rect, img, image.Point{}, draw.Over)
	err = jpeg.Encode(&buf, flat, &jpeg.Options{Quality: 85})
	return buf.Bytes(), "image/jpeg", err
}
