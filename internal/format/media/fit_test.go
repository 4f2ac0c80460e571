package media

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"image"
	"image/color"
	"image/png"
	"slices"
	"testing"
)

func TestShrinkAverages(t *testing.T) {
	stripes := image.NewGray(image.Rect(5, 5, 13, 9))
	for i := range stripes.Pix {
		stripes.Pix[i] = uint8(i % 2 * 200)
	}
	small, err := shrink(t.Context(), stripes, 4, 2)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := small.RGBAAt(3, 1), (color.RGBA{100, 100, 100, 255}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOnlyOptionalChunksMayHaveAWrongChecksum(t *testing.T) {
	var file bytes.Buffer
	if err := png.Encode(&file, image.NewGray(image.Rect(0, 0, 9, 9))); err != nil {
		t.Fatal(err)
	}
	const headerEnd = 33
	data := slices.Concat(file.Bytes()[:headerEnd], []byte("\x00\x00\x00\x01iCCPx1234"), file.Bytes()[headerEnd:])
	if got, err := Fit(t.Context(), "image/png", data); err != nil || !bytes.Equal(got.Data, file.Bytes()) {
		t.Errorf("with a damaged profile: got %q, %v", got.Data, err)
	}
	data[headerEnd-1]++
	if _, err := Fit(t.Context(), "image/png", data); !errors.Is(err, errChecksum) {
		t.Errorf("with a damaged header: got %v", err)
	}
}

func TestDecodingIsBoundedByBytes(t *testing.T) {
	for _, c := range []struct {
		width, height    uint32
		depth, interlace byte
		tooLarge         bool
	}{
		{8000, 8000, 16, 0, true},
		{8000, 8000, 8, 1, true},
		{1_000_000, 1, 8, 0, true},
		{9000, 1, 16, 1, false},
	} {
		var file bytes.Buffer
		if err := png.Encode(&file, image.NewNRGBA(image.Rect(0, 0, 1, 1))); err != nil {
			t.Fatal(err)
		}
		data := file.Bytes() // whose header now claims another size
		binary.BigEndian.PutUint32(data[16:], c.width)
		binary.BigEndian.PutUint32(data[20:], c.height)
		data[24] = c.depth
		data[28] = c.interlace
		binary.BigEndian.PutUint32(data[29:], crc32.ChecksumIEEE(data[12:29]))
		if _, err := Fit(t.Context(), "image/png", data); errors.Is(err, ErrTooLarge) != c.tooLarge {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
