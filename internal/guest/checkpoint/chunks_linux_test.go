package checkpoint

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/testing/testsize"
)

func TestAnEditAnywhereSendsLittle(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	data := noise(1, testsize.Pick(4<<20, 28<<20))
	r.write("file", data)
	r.save()
	for i, at := range []int{0, len(data) / 3, len(data) / 2, len(data)} {
		for _, edit := range []func(){
			func() { data = slices.Insert(data, at, []byte("one more line\n")...) },
			func() { data = slices.Delete(data, at/2, at/2+5) },
		} {
			edit()
			r.write("file", data)
			if i%2 == 1 {
				r.restart()
			}
			r.sendsAtMost("an edit", 16, 600_000)
		}
	}
	r.roundTrip()
}

func TestAppendsSendLittleMoreThanTheyAdd(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	data, sent := noise(1, 200*4000), 0
	turns := testsize.Pick(40, 200)
	for turn := range turns {
		r.write("log", data[:(turn+1)*4000])
		_, bytes := r.save()
		sent += bytes
	}
	if sent > turns*25_000 {
		t.Errorf("%d appends of 4 kB sent %d bytes", turns, sent)
	}
	r.roundTrip()
}

func TestHolesComeBackWhereverTheDataEnds(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	file, err := os.Create(r.at("sparse"))
	must(t, err)
	defer file.Close()
	for i := range int64(3) {
		_, err := file.WriteAt(noise(uint64(i), 100_000), i*5_000_001)
		must(t, err)
	}
	r.save()
	r = r.roundTrip()
	var st unix.Stat_t
	must(t, unix.Stat(r.at("sparse"), &st))
	if st.Blocks*blockSize > 600_000 {
		t.Errorf("300 kB of data take %d bytes", st.Blocks*blockSize)
	}
	r.sendsAtMost("a restore", 2, 1000)
}

func TestATreeOfVersionOneIsABase(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	data := slices.Concat(noise(1, maxChunk), make([]byte, maxChunk), noise(2, maxChunk+100_000))
	var chunks []blob.Hash
	for chunk := range slices.Chunk(data, maxChunk) {
		chunks = append(chunks, r.chunk(chunk))
	}
	r.root = r.put(asVersionOne(encodeRoot(Summary{Files: 2, Bytes: int64(len(data)) + 100_000}, r.page(
		entry{kind: kindFile, name: "big", mode: 0o644, size: int64(len(data)), content: r.index(1, chunks...)},
		entry{kind: kindFile, name: "small", mode: 0o644, size: 100_000, content: chunks[3]},
	))))
	must(t, r.verifier().Verify(r.root))
	must(t, r.tryRestore())
	if got, _ := os.ReadFile(r.at("big")); !bytes.Equal(got, data) {
		t.Fatal("big has other content")
	}
	r.store.Received()
	r.sendsAtMost("a restore", 2, 1000)
	for range 2 {
		data = append(data, "one more line\n"...)
		r.write("big", data)
		r.restart()
		r.sendsAtMost("an append", 5, 102_000)
		r = r.roundTrip()
		r.sendsAtMost("a later restore", 2, 1000)
	}
	data[maxChunk+5]++
	r.write("big", data)
	r.write("small", data[5:200_000])
	r.save()
	r.roundTrip()
}

// A guest that the first release started sends such trees after an upgrade.
func TestAReceiverTakesATreeOfVersionOne(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	chunk := blob.Blob{Data: noise(1, maxChunk)}
	page := encodePage([]entry{{kind: kindFile, name: "a", size: maxChunk, content: chunk.Hash()}})
	root := asVersionOne(encodeRoot(Summary{Files: 1, Bytes: maxChunk}, page.Hash()))
	receiver := NewReceiver(t.Context(), blob.Hash{}, r.store, maxChunk)
	must(t, errors.Join(receiver.Put(chunk), receiver.Put(page), receiver.Put(root)))
	_, err := receiver.Finish(root.Hash())
	must(t, err)
}

func asVersionOne(root blob.Blob) blob.Blob {
	root.Data[0] = 1
	return root
}

// Zeros give the smallest chunks that there are, and here no two are the same.
func TestTheSmallestChunksFitTheBudgets(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.limit = 8 << 20
	data := noise(1, int(r.limit))
	for at := 0; at < len(data); at += blob.MinChunk {
		clear(data[at+blob.MinChunk-100 : at+blob.MinChunk])
	}
	r.write("file", data)
	r.save()
	must(t, r.verifier().Verify(r.root))
	r.roundTrip()
}

// BenchmarkAnAppend gives the processor time of the guest's part, which a busy machine hardly changes.
func BenchmarkAnAppend(b *testing.B) {
	r := newRig(b)
	r.write("large", noise(1, 200<<20))
	blobs, _ := r.save()
	file, err := os.OpenFile(r.at("large"), os.O_WRONLY|os.O_APPEND, 0)
	must(b, err)
	defer file.Close()
	var before, after unix.Rusage
	must(b, unix.Getrusage(unix.RUSAGE_SELF, &before))
	for b.Loop() {
		_, err := file.Write(noise(2, 4000))
		must(b, err)
		r.save()
	}
	must(b, unix.Getrusage(unix.RUSAGE_SELF, &after))
	used := after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano()
	b.ReportMetric(float64(used)/1e6/float64(b.N), "cpu-ms/op")
	b.ReportMetric(float64(blobs), "full-blobs")
}
