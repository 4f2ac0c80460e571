package guest

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/guest/checkpoint"
	"github.com/wakeful/wakeful/internal/testing/blobtest"
)

func linkTo(t *testing.T, answers ...[]byte) *Link {
	link, err := Attach(t.Context(), falseGuest(t, append([][]byte{framed(`{"instance": "a"}`)}, answers...)...))
	check(t, err)
	t.Cleanup(func() { link.Close() })
	return link
}

func TestTransfersRefuseBadFrames(t *testing.T) {
	for name, answer := range map[string][]byte{
		"nothing":           nil,
		"a huge frame":      {0xff, 0xff, 0xff, 0xff},
		"an empty frame":    framed(""),
		"an unknown tag":    framed("xxxx"),
		"a cut blob":        framed("b\x00\x02link"),
		"a blob not its":    framed("g\x00"),
		"no root or origin": framed("{}"),
		"not JSON":          framed("{"),
		"a root of no node": slices.Concat(framed("b\x00\x00text"), framed(string(encode(reply{Root: blob.Blob{Data: []byte("text")}.Hash()})))),
		"a long origin":     framed(`{"origin": "` + strings.Repeat("a", 1000) + `"}`),
		"a long complaint":  framed(`{"too_large": true, "refusal": "` + strings.Repeat("a", 5000) + `"}`),
	} {
		link, store := linkTo(t, answer, answer), new(blobtest.Store)
		if _, err := link.Save(t.Context(), blob.Hash{}, store, 1<<20); err == nil || len(err.Error()) > 1000 {
			t.Errorf("saving, %s gave %.100v", name, err)
		}
		if err := link.Restore(t.Context(), blob.Hash{}, store); err == nil || link.Origin() != "" {
			t.Errorf("restoring, %s gave %.100v", name, err)
		}
	}
}

func TestSaveStopsAHandThatIgnoresTheLimit(t *testing.T) {
	link := linkTo(t, slices.Repeat(framed("b\x00\x00"+strings.Repeat("a", 1<<20)), 5))
	if _, err := link.Save(t.Context(), blob.Hash{}, new(blobtest.Store), 1<<20); !errors.Is(err, checkpoint.ErrTooLarge) {
		t.Fatal(err)
	}
}

func TestSaveGivesUpOnAHandThatOnlyAnswersPings(t *testing.T) {
	defer func(d time.Duration) { stallLimit = d }(stallLimit)
	stallLimit = 50 * time.Millisecond
	if _, err := linkTo(t).Save(t.Context(), blob.Hash{}, new(blobtest.Store), 1<<20); err == nil || !strings.Contains(err.Error(), "stood still") {
		t.Fatal(err)
	}
}
