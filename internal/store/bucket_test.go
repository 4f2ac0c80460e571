package store_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/service/triggers"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/store/s3"
	"github.com/wakeful/wakeful/internal/testing/s3test"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

func newBucket(t *testing.T) (*s3test.Bucket, *s3.Bucket) {
	t.Helper()
	b := s3test.New(t)
	return b, must(s3.Open(t.Context(), b.URL, b.AccessKey, b.SecretKey, nil))
}

func addFile(t *testing.T, s *store.Store, text string) store.Content {
	t.Helper()
	upload := s.Upload(t.Context(), store.DefaultTenant)
	defer upload.Close()
	content := must(upload.Add(strings.NewReader(text), int64(len(text))))
	write(t, s, func(tx *store.Tx) error { return tx.AddFile(&wire.File{ID: ids.New("file")}, upload, content) })
	return content
}

func TestASilentBucketDoesNotHoldTheWriter(t *testing.T) {
	t.Parallel()
	server, bucket := newBucket(t)
	s := must(store.Config{Dir: t.TempDir(), Triggers: triggers.All, Bucket: bucket}.Open(t.Context()))
	defer s.Close()
	content := addFile(t, s, "a script")

	server.Silent.Store(true)
	began := time.Now()
	is(t, "the write", s.Write(t.Context(), store.DefaultTenant, func(tx *store.Tx) error {
		_, err := io.ReadAll(tx.Open(content))
		return err
	}), store.ErrUnavailable)
	if held := time.Since(began); held > time.Minute { // the client's own limits come to 90 s
		t.Errorf("other writes waited for %v", held)
	}
}

func TestARepeatedCopyLeavesOneObjectForEachBlob(t *testing.T) {
	t.Parallel()
	server, bucket := newBucket(t)
	config := store.Config{Dir: t.TempDir(), Triggers: triggers.All, Database: storetest.Postgres(t), Bucket: bucket}
	contents := map[string]store.Content{}
	for text, in := range map[string]*s3.Bucket{"a row": nil, "an object already": bucket} {
		s := must(store.Config{Dir: config.Dir, Triggers: triggers.All, Bucket: in}.Open(t.Context()))
		contents[text] = addFile(t, s, text)
		is(t, "closing", s.Close(), nil)
	}

	for range 2 {
		ctx, cancel := context.WithCancel(t.Context())
		err := config.CopyEmbedded(ctx, func(what string, _ int) {
			if strings.HasPrefix(what, "blobs that") {
				cancel()
			}
		})
		cancel()
		if !errors.Is(err, context.Canceled) {
			t.Fatalf("a copy that is cut short after its uploads: %v", err)
		}
	}
	is(t, "the last try", config.CopyEmbedded(t.Context(), func(string, int) {}), nil)

	s := must(config.Open(t.Context()))
	defer s.Close()
	is(t, "collecting", s.Collect(t.Context()), nil)
	wantObjects(t, server, len(contents)+1) // the embedded database still has its own
	is(t, "taking over", s.TakeOverObjects(t.Context()), nil)
	is(t, "collecting", s.Collect(t.Context()), nil)
	if objects := server.Objects(); len(objects) != len(contents) {
		t.Errorf("the bucket has %v", objects)
	}
	for text, content := range contents {
		if got := must(io.ReadAll(s.View(t.Context(), store.DefaultTenant).Open(content))); string(got) != text {
			t.Errorf("got %q, want %q", got, text)
		}
	}
}
