package blob

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func split(t *testing.T, data []byte, nextWrite func() int) (sizes []int) {
	t.Helper()
	var joined []byte
	s := NewSplitter(func(chunk []byte) error {
		joined = append(joined, chunk...)
		sizes = append(sizes, len(chunk))
		return nil
	})
	for rest := data; len(rest) > 0; {
		n, err := s.Write(rest[:min(len(rest), nextWrite())])
		if err != nil {
			t.Fatal(err)
		}
		rest = rest[n:]
	}
	if err := s.Flush(); err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(joined, data) {
		t.Fatal("the chunks do not add up to the data")
	}
	return sizes
}

func TestChunksDependOnlyOnContent(t *testing.T) {
	t.Parallel()
	source := rand.NewChaCha8([32]byte{})
	rng := rand.New(source)
	for range 40 {
		data := make([]byte, rng.IntN(1<<rng.IntN(22)))
		_, _ = source.Read(data[:rng.IntN(len(data)+1)])
		whole := split(t, data, func() int { return len(data) })
		pieces := split(t, data, func() int { return 1 + rng.IntN(1<<rng.IntN(17)) })
		if !slices.Equal(whole, pieces) {
			t.Fatalf("in one write %v, in several %v", whole, pieces)
		}
		for i, size := range whole {
			if size == 0 || size > maxBodyChunk || size < MinChunk && i < len(whole)-1 {
				t.Fatalf("chunks of %v", whole)
			}
		}
	}
}

// Were the cuts to move, say with the library's version, each changed file would be stored whole again.
func TestCutsStayWhereTheyAre(t *testing.T) {
	t.Parallel()
	data := make([]byte, 600_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	want := []int{133439, 80269, 34074, 77360, 69631, 42529, 36611, 22757, 31252, 20788, 29472, 16582, 5236}
	if got := split(t, data, func() int { return len(data) }); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
