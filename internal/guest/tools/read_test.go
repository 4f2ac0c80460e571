package tools

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/format/media"
	"github.com/wakeful/wakeful/sandbox"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readBytes(t *testing.T, data []byte, moreInput string) sandbox.Result {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "f"), data, 0o600))
	return New(dir, nil).Run(t.Context(), Caller{}, "read", []byte(`{"file_path": "f"`+moreInput+`}`))
}

func imageOf(t *testing.T, res sandbox.Result) []byte {
	t.Helper()
	if res.IsError {
		t.Fatal(res.Content[0].Text)
	}
	data, err := base64.StdEncoding.DecodeString(res.Content[0].Source.Data)
	check(t, err)
	return data
}

func TestReadCutsALongLine(t *testing.T) {
	file := []byte("first\na" + strings.Repeat("€", maxRead) + "\nthird\n")
	for lines, want := range map[string]string{
		"[1, 9]": "first\n[Lines 1 to 1 are shown. Continue with view_range [2, 9].]",
		"[2, 0]": "€…\n[Line 2 is cut",
		"[3, 0]": "third\n",
		"[0, 1]": "first\n",
	} {
		got := readBytes(t, file, `, "view_range": `+lines).Content[0].Text
		if !strings.Contains(got, want) || len(got) > maxRead+200 {
			t.Errorf("%s gave %d bytes without %q", lines, len(got), want)
		}
	}
}

func TestSmallImagesAreUntouched(t *testing.T) {
	img := image.NewGray(image.Rect(0, 0, media.MaxSide, 3))
	var asPNG, asJPEG, asGIF bytes.Buffer
	check(t, png.Encode(&asPNG, img))
	check(t, jpeg.Encode(&asJPEG, img, nil))
	check(t, gif.Encode(&asGIF, img, nil))
	// One pixel, lossless: no transforms, and five codes of one symbol each.
	asWebP := []byte("RIFF\x14\x00\x00\x00WEBPVP8L\x08\x00\x00\x00\x2f\x00\x00\x00\x00\x88\x88\x08")
	for mediaType, data := range map[string][]byte{
		"image/png": asPNG.Bytes(), "image/jpeg": asJPEG.Bytes(), "image/gif": asGIF.Bytes(), "image/webp": asWebP,
	} {
		res := readBytes(t, data, "")
		if !bytes.Equal(imageOf(t, res), data) || res.Content[0].Source.MediaType != mediaType {
			t.Errorf("%s was changed", mediaType)
		}
		if res := readBytes(t, data[:len(data)-8], ""); !res.IsError {
			t.Errorf("a cut %s was accepted", mediaType)
		}
	}
}

func TestHeavyImageIsCompressed(t *testing.T) {
	img := image.NewNRGBA(image.Rect(0, 0, 1000, 1000))
	_, _ = rand.NewChaCha8([32]byte{}).Read(img.Pix)
	var file bytes.Buffer
	check(t, (&png.Encoder{CompressionLevel: png.NoCompression}).Encode(&file, img))
	data := imageOf(t, readBytes(t, file.Bytes(), ""))
	if _, _, err := image.DecodeConfig(bytes.NewReader(data)); err != nil || len(data) >= 3_500_000 {
		t.Errorf("%d bytes became %d, %v", file.Len(), len(data), err)
	}
}

func TestDecompressionBombIsRefused(t *testing.T) {
	res := readBytes(t, []byte("GIF89a\xff\xff\xff\xff\x00\x00\x00"), "")
	if !res.IsError || !strings.Contains(res.Content[0].Text, "megapixels") {
		t.Errorf("got %+v", res)
	}
}

func TestMagicPrefixes(t *testing.T) {
	const pdf = "%PDF-1.4\n1 0 obj<</Type/Catalog>>endobj\n"
	for file, want := range map[string]string{
		"GIF89a is a format from 1989.\n": "from 1989",
		"%PDF- begins every PDF.\n":       "begins every",
		pdf:                               "cut short",
		"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n":   "cut short",
		pdf + "%%EOF\n":                   "document",
	} {
		block := readBytes(t, []byte(file), "").Content[0]
		if got := string(block.Type) + " " + block.Text; !strings.Contains(got, want) {
			t.Errorf("%q gave %q, want %q", file, got, want)
		}
	}
}
