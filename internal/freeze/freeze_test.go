package freeze

import (
	"errors"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"
)

type Leaf struct {
	Flag   *bool
	Count  int64
	Share  float64
	Text   string
	Bytes  []byte
	ByName map[string][]int
}

type tree struct {
	leaves []Leaf
	byKey  map[struct{ a, b string }]Leaf
	at     time.Time
	next   *tree
	own    func() `freeze:"-"`
}

func TestWhatIsFrozenComesBackTheSame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		leaf := rapid.Make[Leaf]()
		want := tree{
			leaves: rapid.SliceOf(leaf).Draw(t, "leaves"),
			byKey:  map[struct{ a, b string }]Leaf{{"a", "b"}: leaf.Draw(t, "leaf"), {}: {}},
			next:   &tree{at: time.UnixMicro(rapid.Int64Range(-1<<55, 1<<55).Draw(t, "time")).UTC(), leaves: []Leaf{}},
		}
		data := Encode(&want)
		got := tree{at: time.Now(), own: t.Fail}
		if err := Decode(data, &got); err != nil || got.own == nil {
			t.Fatal("it failed, or touched what is not its own:", err)
		}
		got.own = nil
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
		if cut := rapid.IntRange(0, len(data)-1).Draw(t, "cut"); Decode(data[:cut], &got) == nil {
			t.Fatal("it took a part for the whole")
		}
	})
}

func TestAnotherShapeIsRefused(t *testing.T) {
	data := func() []byte {
		type state struct{ a, b int }
		return Encode(&state{1, 2})
	}()
	type state struct{ b, a int }
	if err := Decode(data, &state{3, 4}); !errors.Is(err, errUnfit) {
		t.Error("got", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(Encode(&tree{leaves: []Leaf{{Text: "a", ByName: map[string][]int{"b": {1}}}}, at: time.Unix(1, 2), next: &tree{}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second tree
		if Decode(data, &first) == nil && Decode(Encode(&first), &second) != nil {
			t.Error("what was read cannot be written and read again")
		}
	})
}
