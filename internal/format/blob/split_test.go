package blob

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func split(t *testing.T, data []byte, nextWrite func() int) []int {
	t.Helper()
	return splitWith(t, NewSplitter(nil, nil), data, nextWrite)
}

func splitWith(t *testing.T, s *Splitter, data []byte, nextWrite func() int) (sizes []int) {
	t.Helper()
	var joined []byte
	s.emit = func(h Hash, chunk []byte) error {
		if h != (Blob{Data: chunk}).Hash() {
			t.Error("a chunk came with another's hash")
		}
		joined = append(joined, chunk...)
		sizes = append(sizes, len(chunk))
		return nil
	}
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
			if size == 0 || size > smallChunks.most || size < MinChunk && i < len(whole)-1 {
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

// nearLarge returns a splitter that is a MiB short of the large chunks.
func nearLarge(cuts *Cuts) *Splitter { return &Splitter{cuts: cuts, emitted: largeFrom - 1<<20} }

func inBlocks() int { return 1 << 20 }

func TestALargeFileGoesOnInLargeChunks(t *testing.T) {
	t.Parallel()
	data := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	want := []int{
		133439, 80269, 34074, 77360, 69631, 42529, 36611, 262144, 111159, 69954, 100714, 35028, // small
		393122, 724083, 263249, 394076, 884925, // large, and then the tail
	}
	if got := splitWith(t, nearLarge(nil), data, inBlocks); !slices.Equal(got[:len(want)], want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRememberedCutsAreTheSameCuts(t *testing.T) {
	t.Parallel()
	source := rand.NewChaCha8([32]byte{1})
	rng := rand.New(source)
	data := make([]byte, 2<<20)
	_, _ = source.Read(data)
	cuts := new(Cuts)
	for step := range 12 {
		at := rng.IntN(len(data))
		switch step % 4 {
		case 0:
			data[at]++
		case 1:
			data = slices.Insert(data, at, slices.Clone(data[:200_000])...)
		case 2:
			data = slices.Delete(data, at/8, at/4)
		case 3:
			data = data[:len(data)-at/16]
		}
		got := splitWith(t, nearLarge(cuts), data, inBlocks)
		if want := splitWith(t, nearLarge(nil), data, inBlocks); !slices.Equal(got, want) {
			t.Fatalf("at step %d got %v, want %v", step, got, want)
		}
	}
}

func TestARememberedChunkIsNotScanned(t *testing.T) {
	t.Parallel()
	data := make([]byte, smallChunks.most)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	cuts := new(Cuts)
	want, _ := cuts.next(smallChunks, data)
	elsewhere := smallChunks
	elsewhere.bits = 1 // a scan would now cut sooner
	if got, _ := cuts.next(elsewhere, data); got != want {
		t.Error("it was scanned")
	}
}
