package disk

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestFloorsRiseWithWhatIsHeld(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		blocks := 64 + random.Uint64N(1<<random.IntN(40))
		room := roomOf(blocks, blocks, 4096, maxReservedBytes)
		less := random.Int64N(room.Size) >> random.IntN(20)
		more := less + random.Int64N(room.Size)
		low, high := room.Floor(less), room.Floor(more)
		if low > high || low < room.LowestFloor() || high > room.HighestFloor() {
			t.Fatalf("%+v: holding %d has the floor %d, and holding %d has %d", room, less, low, more, high)
		}
		if room.Floor(room.Reserve) <= room.Reserve {
			t.Fatalf("%+v: a large sandbox leaves no room for checkpoints", room)
		}
	}
}

func TestAnEndlessDiskIsNotFull(t *testing.T) {
	t.Parallel()
	for _, blocks := range []uint64{0, math.MaxUint64} {
		room := roomOf(blocks, blocks, 4096, maxReservedBytes)
		if room.InReserve() || room.Free < room.HighestFloor() {
			t.Errorf("%d blocks give %+v", blocks, room)
		}
	}
}
