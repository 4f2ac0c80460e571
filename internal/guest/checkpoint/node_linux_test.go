package checkpoint

import (
	"encoding/hex"
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/format/blob"
)

func (r *rig) put(b blob.Blob) blob.Hash {
	r.Helper()
	must(r, r.store.Put(r.Context(), []blob.Blob{b}))
	return b.Hash()
}

func (r *rig) page(entries ...entry) blob.Hash { return r.put(encodePage(entries)) }

func (r *rig) index(height int, links ...blob.Hash) blob.Hash {
	return r.put(encodeIndex(height, links))
}

func (r *rig) chunk(data []byte) blob.Hash { return r.put(blob.Blob{Data: data}) }

func emptyFile(name string) entry { return entry{kind: kindFile, name: name, mode: 0o644} }

// These bytes are in users' databases. Add to them; never change them.
func TestVersionOneStaysAsItIs(t *testing.T) {
	r := newRig(t)
	golden := func(want string, b blob.Blob) blob.Hash {
		t.Helper()
		if got := hex.EncodeToString(b.Data); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		return r.put(b)
	}
	big := golden("016902", encodeIndex(1, []blob.Hash{r.chunk(make([]byte, 1<<20)), r.chunk([]byte("end"))}))
	inner := golden("01706606626967da2780a8d6b9070a868080010e10", encodePage([]entry{
		{kind: kindFile, name: "big", mode: 0o4755, sec: 1e9, nsec: 5, size: 1<<20 + 3, stamp: stamp{7, 8}, content: big},
	}))
	first := golden("0170640261da070100026402628007000000", encodePage([]entry{
		{kind: kindFolder, name: "a", mode: 0o755, sec: -1, content: inner},
		{kind: kindFolder, name: "b", mode: 0o700},
	}))
	second := golden("0170660263c80600000000006c02fffe0704000a612f626967", encodePage([]entry{
		emptyFile("c"),
		{kind: kindSymlink, name: "\xff", mode: 0o777, sec: 2, target: "a/big"},
	}))
	r.root = golden("01720a90808001", asVersionOne(encodeRoot(Summary{Files: 5, Bytes: 1<<20 + 8}, r.index(1, first, second))))
	if got := r.root.String(); got != "0c23dfbeacb87c4c2be2b9f4692f5d269f81df011de49f42109fbbcc93e46ef6" {
		t.Errorf("the root is %s", got)
	}

	must(t, r.verifier().Verify(r.root))
	must(t, r.tryRestore())
	all := r.describe()
	for name, want := range map[string]string{
		"a": "drwxr-xr-x -1000000000", "a/big": "urwxr-xr-x 1000000000000000005", "b": "drwx------ 0",
		"c": "-rw-r--r-- 0", "\xff": "Lrwxrwxrwx 2000000000a/big",
	} {
		if !strings.HasPrefix(all[name], want) {
			t.Errorf("%q is %q, want %q", name, all[name], want)
		}
	}
	if data, _ := os.ReadFile(r.at("a/big")); string(data) != string(make([]byte, 1<<20))+"end" {
		t.Error("a/big has other content")
	}
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	if _, _, err := decodeRoot(blob.Blob{Data: []byte{pairVersion + 1, typeRoot, 0, 0}}); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Fatal(err)
	}
}

func TestRestoreRefusesMalformedTrees(t *testing.T) {
	r := newRig(t)
	r.path = r.at("inner") // so that an escape would stay within the test's folder
	must(t, os.Mkdir(r.path, 0o755))
	one, full := r.chunk([]byte("1")), r.chunk(make([]byte, maxChunk))
	sized := func(size int64, content blob.Hash) blob.Hash {
		return r.page(entry{kind: kindFile, name: "a", size: size, content: content})
	}
	in := func(name string, content blob.Hash) entry {
		return entry{kind: kindFolder, name: name, mode: 0o755, content: content}
	}
	var deep, bomb blob.Hash
	for range maxDepth + 1 {
		deep = r.page(in("a", deep))
	}
	for range 60 {
		bomb = r.page(in("a", bomb), in("b", bomb))
	}
	endless := full
	for height := range maxHeight {
		endless = r.index(height+1, slices.Repeat([]blob.Hash{endless}, fanout)...)
	}
	a := r.page(emptyFile("a"))
	for name, tree := range map[string]struct {
		files, bytes int64
		top          blob.Hash
	}{
		"the parent":            {2, 0, r.page(in("..", a))},
		"the folder itself":     {2, 0, r.page(in(".", a))},
		"a path":                {1, 0, r.page(emptyFile("../a"))},
		"no name":               {1, 0, r.page(emptyFile(""))},
		"a zero byte":           {1, 0, r.page(emptyFile("a\x00"))},
		"a long name":           {1, 0, r.page(emptyFile(strings.Repeat("a", 256)))},
		"a link, then a folder": {3, 2, r.page(entry{kind: kindSymlink, name: "a", target: ".."}, in("a", a))},
		"a page twice":          {2, 0, r.index(1, a, a)},
		"an empty page":         {1, 0, r.page()},
		"a link to nothing":     {1, 0, r.page(entry{kind: kindLink, name: "a", link: 1})},
		"a device":              {1, 0, r.page(entry{kind: 'c', name: "a"})},
		"a type in a mode":      {1, 0, r.page(entry{kind: kindFile, name: "a", mode: 0o20644})},
		"a wrong height":        {1, 0, r.index(2, r.index(2, a))},
		"a short chunk":         {1, 2, sized(2, one)},
		"too few chunks":        {1, maxChunk + 1, sized(maxChunk+1, r.index(1, full))},
		"too many chunks":       {1, maxChunk + 1, sized(maxChunk+1, r.index(1, full, one, one))},
		"many tiny chunks":      {1, 2, sized(2, r.index(1, one, one))},
		"an empty chunk":        {1, maxChunk, sized(maxChunk, r.index(1, r.chunk(nil), full))},
		"a long chunk":          {1, maxChunk + 1, sized(maxChunk+1, r.chunk(make([]byte, maxChunk+1)))},
		"an index as a chunk":   {1, maxChunk, sized(maxChunk, r.index(1, r.index(1, full)))},
		"a chunk as an index":   {1, maxChunk, sized(maxChunk, r.index(2, full))},
		"a page as a file":      {1, 1, sized(1, sized(1, one))},
		"an endless file":       {1, maxChunk, sized(maxChunk, endless)},
		"more bytes than said":  {1, 0, sized(1, one)},
		"less than said":        {2, 0, a},
		"too deep":              {maxDepth + 1, 0, deep},
		"endless expansion":     {100, 0, bomb},
	} {
		r.root = r.put(encodeRoot(Summary{Files: tree.files, Bytes: tree.bytes}, tree.top))
		if err := r.tryRestore(); !errors.Is(err, errMalformed) {
			t.Errorf("%s gave %v", name, err)
		}
		if err := r.verifier().Verify(r.root); !Refused(err) {
			t.Errorf("verifying %s gave %v", name, err)
		}
		if beside, _ := os.ReadDir(r.at("..")); len(beside) != 1 {
			t.Fatalf("%s left %v beside the workspace", name, beside)
		}
	}

	// A guest that takes all it is sent does not keep the server going either.
	root := r.put(encodeRoot(Summary{Files: 100}, bomb))
	if err := Stream(t.Context(), root, r.store, func(blob.Blob) error { return nil }); !errors.Is(err, errMalformed) {
		t.Errorf("streaming an endless expansion gave %v", err)
	}
}

func TestAReceiverShowsOnlyTheBase(t *testing.T) {
	r := newRig(t)
	r.write("a/a", []byte("first"))
	r.write("b/b", []byte("second"))
	r.save()
	receiver := NewReceiver(t.Context(), r.root, r.store, r.limit)
	for range 2 {
		for path, want := range map[string]string{
			"\x00\x00\x00": "first", "\x00\x01\x00": "second",
			"\x01": "", "\x00\x02\x00": "", "\x00\x00\x00\x00": "", strings.Repeat("\x00", 1<<20): "",
		} {
			if b, err := receiver.Get(Path(path)); string(b.Data) != want || (err != nil) != (want == "") {
				t.Errorf("%.20q gave %q, %v", path, b.Data, err)
			}
		}
	}
	if _, err := NewReceiver(t.Context(), blob.Hash{}, r.store, r.limit).Finish(r.root); err == nil {
		t.Error("a tree that was neither sent nor the base was accepted")
	}
}

func TestAReceiverHoldsItsSenderToTheLimit(t *testing.T) {
	r := newRig(t)
	for _, size := range []int{0, maxChunk} {
		var err error
		receiver := NewReceiver(t.Context(), blob.Hash{}, r.store, 1<<20)
		for sent := 0; err == nil && sent < 5000 && sent*size < 3<<20; sent++ {
			err = receiver.Put(blob.Blob{Data: make([]byte, size)})
		}
		if !errors.Is(err, ErrTooLarge) {
			t.Errorf("blobs of %d bytes gave %v", size, err)
		}
	}
	receiver := NewReceiver(t.Context(), blob.Hash{}, r.store, 1<<20)
	root := encodeRoot(Summary{Files: 1, Bytes: 2 << 20}, r.page(emptyFile("a")))
	must(t, receiver.Put(root))
	if _, err := receiver.Finish(root.Hash()); !errors.Is(err, ErrTooLarge) {
		t.Errorf("a root over the limit gave %v", err)
	}
}

func FuzzNode(f *testing.F) {
	link := blob.Hash{1}
	for _, b := range []blob.Blob{
		encodeRoot(Summary{Files: 1, Bytes: 2}, link),
		encodeIndex(1, []blob.Hash{link, link}),
		encodePage([]entry{
			{kind: kindFile, name: "..a", size: 1, content: link}, {kind: kindFolder, name: "b", content: link},
			{kind: kindSymlink, name: "c", target: "/"},
		}),
	} {
		f.Add(b.Data, uint8(len(b.Links)))
	}
	f.Fuzz(func(t *testing.T, data []byte, links uint8) {
		b := blob.Blob{Links: slices.Repeat([]blob.Hash{link}, int(links)), Data: data}
		if s, _, err := decodeRoot(b); err == nil && (s.Files < 0 || s.Files > maxEntries || s.Bytes < 0) {
			t.Fatalf("a root of %+v", s)
		}
		if height, err := decodeIndex(b); err == nil && (height < 1 || height > maxHeight || links == 0) {
			t.Fatalf("an index of height %d with %d links", height, links)
		}
		entries, err := decodePage(b, "")
		if err != nil {
			return
		}
		seen := map[string]bool{"": true, ".": true, "..": true}
		for _, e := range entries {
			if seen[e.name] || strings.ContainsAny(e.name, "/\x00") || e.size < 0 {
				t.Fatalf("accepted %+v", e)
			}
			seen[e.name] = true
		}
		if again, err := decodePage(encodePage(entries), ""); err != nil || !reflect.DeepEqual(again, entries) {
			t.Fatalf("%+v became %+v, %v", entries, again, err)
		}
	})
}
