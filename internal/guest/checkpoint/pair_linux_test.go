package checkpoint

import (
	"errors"
	"os"
	"testing"

	"github.com/wakeful/wakeful/internal/format/blob"
)

// A pairRig saves the folders of two rigs as one checkpoint, to the first rig's store.
type pairRig struct {
	*Pair
	work, home *rig
}

func newPairRig(t *testing.T) *pairRig {
	p := &pairRig{work: newRig(t), home: newRig(t)}
	p.restart()
	return p
}

func (p *pairRig) restart() { p.Pair = NewPair(p.work.path, p.home.path, []string{".cache", "go/pkg"}) }

// save also checks that an import would accept the checkpoint.
func (p *pairRig) save() Summary {
	r := p.work
	r.Helper()
	receiver := NewReceiver(r.Context(), r.root, r.store, r.limit)
	root, err := p.Save(r.root, receiver, r.limit)
	must(r, err)
	saved, err := receiver.Finish(root)
	must(r, err)
	r.root = root
	must(r, NewVerifier(r.Context(), r.limit, func(h blob.Hash) (blob.Blob, error) { return r.store.Get(r.Context(), h) }).Verify(root))
	return saved
}

func (p *pairRig) restoreFrom(from *rig) error {
	var blobs []blob.Blob
	must(from, Stream(from.Context(), from.root, from.store, func(b blob.Blob) error {
		blobs = append(blobs, b)
		return nil
	}))
	p.work.store = from.store
	p.work.root = from.root
	return p.Restore(from.root, func() (blob.Blob, error) {
		b := blobs[0]
		blobs = blobs[1:]
		return b, nil
	})
}

func (r *rig) holds(want map[string]bool) {
	r.Helper()
	for name, present := range want {
		if _, err := os.Lstat(r.at(name)); (err == nil) != present {
			r.Errorf("%s: present is %v, and looking gave %v", name, present, err)
		}
	}
}

func TestAPairHoldsTheHomeFolderLessWhatIsSkipped(t *testing.T) {
	t.Parallel()
	p := newPairRig(t)
	p.work.write("file", []byte("work"))
	p.work.save() // as an older release does
	old := p.work.root
	p.home.write(".cache/x", []byte("cached"))
	p.home.write("go/pkg/x", []byte("cached"))
	if p.save().Root != old {
		t.Error("a home folder with only a cache changed the checkpoint")
	}
	other := newPairRig(t)
	other.home.write("mine", nil)
	must(t, other.restoreFrom(p.work))
	other.home.holds(map[string]bool{"mine": true})

	p.home.write("go/bin/tool", []byte("tool"))
	if saved := p.save(); saved.Files != 4 || saved.Bytes != 8 {
		t.Errorf("saved %+v", saved)
	}
	other.home.write("go/pkg/kept", nil)
	other.home.write("go/litter", nil)
	must(t, other.restoreFrom(p.work))
	other.work.holds(map[string]bool{"file": true})
	other.home.holds(map[string]bool{"go/bin/tool": true, "go/pkg/kept": true, "mine": false, "go/litter": false, "go/pkg/x": false, ".cache": false})

	p.work.store.Received()
	p.restart()
	p.save()
	if blobs, _ := p.work.store.Received(); blobs != 0 {
		t.Errorf("a new guest sent %d blobs of unchanged folders", blobs)
	}

	// A guest with no home folder passes that part on.
	bare := newPairRig(t)
	bare.Pair = NewPair(bare.work.path, "", nil)
	must(t, bare.restoreFrom(p.work))
	if saved := bare.save(); saved.Files != 4 {
		t.Errorf("with no home folder, saved %+v", saved)
	}

	must(t, os.RemoveAll(p.home.at("go")))
	if p.save().Root != old {
		t.Error("an emptied home folder is still in the checkpoint")
	}

	must(t, os.Symlink("elsewhere", p.home.at("go")))
	p.save()
	must(t, other.restoreFrom(p.work))
	if target, err := os.Readlink(other.home.at("go")); target != "elsewhere" {
		t.Errorf("a symlink in the place of a kept folder became %q: %v", target, err)
	}
}

func TestARestoreFillsAReadOnlyFolderThatItHasKept(t *testing.T) {
	t.Parallel()
	p := newPairRig(t)
	p.home.write("go/pkg/x", []byte("cached"))
	p.home.write("go/tool", []byte("tool"))
	must(t, os.Chmod(p.home.at("go"), 0o555))
	defer os.Chmod(p.home.at("go"), 0o755) //nolint:errcheck // or else the clean-up reports it
	p.save()
	must(t, p.restoreFrom(p.work))
	p.home.holds(map[string]bool{"go/tool": true, "go/pkg/x": true})
}

func TestAHomeFolderNeverKeepsTheWorkdirFromBeingSaved(t *testing.T) {
	t.Parallel()
	p := newPairRig(t)
	p.work.limit = 1000
	for _, step := range []struct {
		work, home int
		saved      int64
		tooLarge   bool
	}{
		{100, 200, 300, false},
		{150, 900, 350, true}, // the last home folder stays
		{950, 900, 950, true}, // until that no longer fits either
		{50, 900, 950, false},
	} {
		p.work.write("file", noise(1, step.work))
		p.home.write("file", noise(2, step.home))
		if saved := p.save(); saved.Bytes != step.saved || (p.HomeTooLarge != nil) != step.tooLarge {
			t.Errorf("%+v: saved %d bytes, and the home folder gave %v", step, saved.Bytes, p.HomeTooLarge)
		}
	}
}

func TestAPairThatUnderstatesAFolderIsRefused(t *testing.T) {
	t.Parallel()
	p := newPairRig(t)
	r := p.work
	p.home.write("file", []byte("some bytes"))
	work, home, err := decodePair(p.roots[p.save().Root])
	must(t, err)
	home.Bytes--
	forged := encodePair(work, home)
	must(t, r.store.Put(t.Context(), []blob.Blob{forged}))
	r.root = forged.Hash()
	verifier := NewVerifier(t.Context(), r.limit, func(h blob.Hash) (blob.Blob, error) { return r.store.Get(t.Context(), h) })
	for _, err := range []error{verifier.Verify(r.root), newPairRig(t).restoreFrom(r)} {
		if !errors.Is(err, errMalformed) {
			t.Errorf("got %v", err)
		}
	}
}
