package store_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

func TestContentsOfAnySizeComeBackWhole(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		const chunk = 1 << 20
		source, v := rand.NewChaCha8([32]byte{1}), s.View(t.Context(), store.DefaultTenant)
		for _, size := range []int{0, 1, chunk - 1, chunk, chunk + 1, 2 * chunk, 3*chunk + 5} {
			data := make([]byte, size)
			_, _ = source.Read(data[:size/3]) // the rest makes chunks that are alike
			upload, file := s.Upload(t.Context(), store.DefaultTenant), &wire.File{ID: ids.New("file")}
			if _, err := upload.Add(bytes.NewReader(data), int64(size-1)); !errors.Is(err, store.ErrTooLarge) {
				t.Errorf("%d bytes, past the limit: %v", size, err)
			}
			content := must(upload.Add(iotest.HalfReader(bytes.NewReader(data)), int64(size)))
			err := s.Write(t.Context(), store.DefaultTenant, func(tx *store.Tx) error { return tx.AddFile(file, upload, content) })
			upload.Close()
			if err := errors.Join(err, s.Collect(t.Context())); err != nil || !bytes.Equal(must(io.ReadAll(v.Open(content))), data) || content.SHA256 != store.Digest(string(data)) {
				t.Fatalf("%d bytes: %.300v, %+v", size, err, content)
			}
		}
	})
}

func TestAnExpiredFileIsGone(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s *store.Store) {
		upload, v := s.Upload(t.Context(), store.DefaultTenant), s.View(t.Context(), store.DefaultTenant)
		defer upload.Close()
		content := must(upload.Add(strings.NewReader("text"), 4))
		file := &wire.File{ID: "file_old", ExpiresAt: &wire.Time{Time: time.Now().Add(-time.Minute)}}
		if err := s.Write(t.Context(), store.DefaultTenant, func(tx *store.Tx) error { return tx.AddFile(file, upload, content) }); err != nil {
			t.Fatal(err)
		}
		_, _, absent := v.File(file.ID)
		err := s.Collect(t.Context())
		if _, unread := io.ReadAll(v.Open(content)); err != nil || !errors.Is(absent, store.ErrNotFound) || !errors.Is(unread, blob.ErrMissing) {
			t.Errorf("got %v, %v, %v", err, absent, unread)
		}
	})
}
