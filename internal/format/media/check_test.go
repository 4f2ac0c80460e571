package media

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/png"
	"testing"
)

func TestAnImageThatACloudRefusesGetsACopy(t *testing.T) {
	var file bytes.Buffer
	if err := png.Encode(&file, image.NewGray(image.Rect(0, 0, 1, 1))); err != nil {
		t.Fatal(err)
	}
	for encodedSize, want := range map[int]bool{5 << 20: true, 5<<20 + 4: false} {
		data := make([]byte, base64.StdEncoding.DecodedLen(encodedSize))
		copy(data, file.Bytes())
		if fits, err := CheckImage("image/png", data); fits != want || err != nil {
			t.Errorf("%d bytes in base64: got %t, %v", encodedSize, fits, err)
		}
		// One that is already in a log stays in its prompts.
		if err := CheckEncodedImage("image/png", base64.StdEncoding.EncodeToString(data)); err != nil {
			t.Error(err)
		}
	}
}
