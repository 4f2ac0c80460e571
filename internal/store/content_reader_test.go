package store_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/wakeful/wakeful/internal/service/triggers"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/testsize"
)

func TestADownloadFromABucketReadsAhead(t *testing.T) {
	t.Parallel()
	server, bucket := newBucket(t)
	s := must(store.Config{Dir: t.TempDir(), Triggers: triggers.All, Bucket: bucket}.Open(t.Context()))
	defer s.Close()
	data := make([]byte, testsize.Pick(3<<20, 40<<20))
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	from := s.View(t.Context(), store.DefaultTenant).Open(addFile(t, s, string(data)))

	var got bytes.Buffer
	must(io.CopyN(&got, from, 1))
	server.Away.Store(true)
	if _, err := io.CopyN(&got, from, 300_000); err != nil { // more than any of the first chunks holds
		t.Fatalf("only %d bytes had been fetched: %v", got.Len(), err)
	}
	server.Away.Store(false)
	must(io.Copy(&got, from))
	if !bytes.Equal(got.Bytes(), data) {
		t.Error("it has other content")
	}
}
