package sandboxtest

import (
	"context"
	"errors"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/guest/checkpoint"
	"github.com/wakeful/wakeful/internal/testing/blobtest"
)

const largeLimit = 1 << 30

var checkpointTests = []test{
	{"a new sandbox gets the files, whatever their modes", func(b *box) {
		const list = `stat -c '%a %u %y %F %N' -- *; chmod u+rx closed; stat -c '%a %y' closed/* read-only/*; chmod u+r closed/*; cat closed/* read-only/*`
		store := b.begin()
		b.prints(`mkdir closed read-only empty; echo 1 >closed/file; echo 2 >read-only/file; ln -s ../elsewhere link; touch -- -x $'\xff\n'
			chmod 0 closed/file closed; chmod 444 read-only/file; chmod 555 read-only`, "")
		root := b.save(blob.Hash{}, store)
		if again := b.save(root, store); again != root {
			b.Error("saving changed the workspace")
		}
		b.prints("stat -c %a closed", "0\n")
		want := b.bash(list).succeeds("1\n2\n").text()
		origin := b.link().Origin()
		b.replace()
		b.restore(root, store)
		b.prints(list, want)
		if b.link().Origin() == origin {
			b.Error("new files have the old origin")
		}
	}},
	{"the origin lasts as long as the files", func(b *box) {
		store := b.begin()
		b.prints("touch saved", "")
		root := b.save(blob.Hash{}, store)
		origin := b.link().Origin()
		b.prints("touch unsaved", "")
		if err := b.provider.Stop(b.ctx, b.spec.ID); err != nil {
			b.Fatalf("Stop: %v", err)
		}
		b.attach()
		joined := b.link().Origin()
		b.restore(root, store)
		b.restore(blob.Hash{}, store)
		restored := b.link().Origin()
		right := joined == origin && restored == origin
		files := "saved\nunsaved\n"
		if b.diskless {
			right = joined == "" && restored != origin
			files = "saved\n"
		}
		if origin == "" || !right {
			b.Errorf("origin %q, then %q, then %q", origin, joined, restored)
		}
		b.prints("ls", files)
		b.save(root, store) // the new guest has to fetch the base checkpoint
	}},
	{"a restore that was cut short is done again", func(b *box) {
		store := b.begin()
		b.prints("mkdir a; echo 1 >a/file; chmod 555 a; head -c 3000000 /dev/urandom >b; printf last >c", "")
		root := b.save(blob.Hash{}, store)
		b.replace()
		last := blob.Blob{Data: []byte("last")}.Hash()
		if err := b.link().Restore(b.ctx, root, missingBlobStore{store, last}); !errors.Is(err, blob.ErrMissing) {
			b.Fatalf("Restore: %v", err)
		}
		b.attach()
		if _, err := b.link().Save(b.ctx, root, store, largeLimit); err == nil || b.link().Origin() != "" {
			b.Fatal("half a workspace passed for a whole one")
		}
		b.restore(root, store)
		b.prints("cat a/file c; wc -c <b", "1\nlast3000000\n")
	}},
	{"a frozen server's save gives way to the next", func(b *box) {
		store := b.begin()
		b.prints("head -c 20000000 /dev/urandom >big", "")
		ctx, thaw := context.WithCancel(b.ctx)
		defer thaw()
		began := make(chan struct{})
		ended := make(chan error, 1)
		go func(link *guest.Link) {
			_, err := link.Save(ctx, blob.Hash{}, frozenStore{store, began}, largeLimit)
			ended <- err
		}(b.link())
		select {
		case <-began:
		case err := <-ended:
			b.Fatalf("Save: %v", err)
		}
		b.attach()
		b.save(blob.Hash{}, store)
		thaw()
		if err := <-ended; err == nil {
			b.Error("the frozen save succeeded")
		}
	}},
	{"a save over the limit is refused", func(b *box) {
		store := b.begin()
		b.prints("truncate -s 3M big", "")
		_, err := b.link().Save(b.ctx, blob.Hash{}, store, 2<<20)
		const want = "the workspace is over its size limit: it holds 3 MiB, and the limit is 2 MiB"
		if !errors.Is(err, checkpoint.ErrTooLarge) || err.Error() != want {
			b.Errorf("Save: %v", err)
		}
	}},
}

// begin starts the workdir as a new session does.
func (b *box) begin() blob.Store {
	b.Helper()
	store := new(blobtest.Store)
	b.restore(blob.Hash{}, store)
	return store
}

// replace destroys the sandbox and attaches to a new one.
func (b *box) replace() {
	b.Helper()
	if err := b.provider.Destroy(b.ctx, b.spec.ID); err != nil {
		b.Fatalf("Destroy: %v", err)
	}
	b.attach()
	if b.link().Origin() != "" {
		b.Fatal("a new sandbox has an origin")
	}
}

func (b *box) save(base blob.Hash, to blob.Store) blob.Hash {
	b.Helper()
	saved, err := b.link().Save(b.ctx, base, to, largeLimit)
	if err != nil {
		b.Fatalf("Save: %v", err)
	}
	return saved.Root
}

func (b *box) restore(root blob.Hash, from blob.Store) {
	b.Helper()
	if err := b.link().Restore(b.ctx, root, from); err != nil {
		b.Fatalf("Restore: %v", err)
	}
}

// missingBlobStore is a store that has lost a blob.
type missingBlobStore struct {
	blob.Store
	lost blob.Hash
}

func (s missingBlobStore) Get(ctx context.Context, h blob.Hash) (blob.Blob, error) {
	if h == s.lost {
		return blob.Blob{}, blob.ErrMissing
	}
	return s.Store.Get(ctx, h)
}

// frozenStore is a store that never finishes its first Put.
type frozenStore struct {
	blob.Store
	began chan struct{}
}

func (s frozenStore) Put(ctx context.Context, _ []blob.Blob) error {
	close(s.began)
	<-ctx.Done()
	return ctx.Err()
}
