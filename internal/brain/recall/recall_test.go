package recall_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/wakeful/wakeful/internal/brain/recall"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

type obj = map[string]any

type log struct {
	t    testing.TB
	db   *store.Store
	id   string
	room int
}

func newLog(t testing.TB, db *store.Store) *log {
	return &log{t: t, db: db, id: storetest.Session(t, db), room: 20_000}
}

func (l *log) emit(entries ...session.Entry) []session.Entry {
	l.t.Helper()
	entries, err := l.db.Log(store.DefaultTenant).Emit(l.t.Context(), l.id, entries...)
	if err != nil {
		l.t.Fatal(err)
	}
	return entries
}

func says(text string) session.Entry {
	return session.NewEvent(session.AgentMessage, session.Message{Content: []model.Block{model.TextBlock(text)}})
}

// call logs a call and its result, and returns the latter.
func (l *log) call(tool string, input obj, content ...model.Block) session.Entry {
	use := l.emit(session.NewEvent(session.AgentToolUse, session.ToolUse{Name: tool, Input: wire.JSON(input)}))[0]
	return l.emit(session.NewEvent(session.AgentToolResult, session.ToolResult{ToolUseID: use.ID, Content: content}))[0]
}

// run checks what holds for every result.
func (l *log) run(input []byte) sandbox.Result {
	l.t.Helper()
	res, err := recall.Run(l.db.View(l.t.Context(), store.DefaultTenant), l.id, "", input, l.room)
	if err != nil {
		l.t.Fatal(err)
	}
	if text := res.Content[0].Text; len(text) > l.room || !utf8.ValidString(text) || len(res.Content) > 2 {
		l.t.Fatalf("%s gave %d blocks and %d bytes in a room of %d: %q", input, len(res.Content), len(text), l.room, text)
	}
	return res
}

func (l *log) text(input obj) string {
	l.t.Helper()
	return l.run(wire.JSON(input)).Content[0].Text
}

var (
	more    = regexp.MustCompile(`\n\[More: get_events (\{.*\})\]$`)
	stopped = regexp.MustCompile(`\n\[Stopped early. Go on with the same input and "(\w+)":"(\d+)".\]$`)
	listed  = regexp.MustCompile(`(?m)^#(\d+) `)
)

// whole reads an event as a model would, by doing what each page says.
func (l *log) whole(id string) (text string, media []model.Block) {
	l.t.Helper()
	for input := []byte(wire.JSON(obj{"event_id": id})); ; {
		res := l.run(input)
		_, page, _ := strings.Cut(res.Content[0].Text, "\n")
		text += more.ReplaceAllString(page, "")
		media = append(media, res.Content[1:]...)
		next := more.FindStringSubmatch(page)
		if next == nil {
			return text, media
		}
		input = []byte(next[1])
	}
}

// list follows a list to its end, and returns its positions in order.
func (l *log) list(input obj) (positions []int64, pages int) {
	l.t.Helper()
	for {
		text := l.text(input)
		var page []int64
		for _, m := range listed.FindAllStringSubmatch(text, -1) {
			n, _ := strconv.ParseInt(m[1], 10, 64)
			page = append(page, n)
		}
		pages++
		if input["after"] != nil {
			positions = append(positions, page...)
		} else {
			positions = append(page, positions...)
		}
		next := stopped.FindStringSubmatch(text)
		if next == nil {
			return positions, pages
		}
		input[next[1]] = next[2]
	}
}

func (l *log) lists(input obj, want ...int64) {
	l.t.Helper()
	asked := string(wire.JSON(input))
	if got, _ := l.list(input); !slices.Equal(got, want) {
		l.t.Fatalf("%s in a room of %d listed %v, want %v", asked, l.room, got, want)
	}
}

func randomText(random *rand.Rand, most int) string {
	pieces := []string{"a", "B", " ", "\n", "\n#1 ", `"`, "\x00", "é", "İ", "\u212a", "界", "😀"}
	var b strings.Builder
	for range random.IntN(most) {
		b.WriteString(pieces[random.IntN(len(pieces))])
	}
	return b.String()
}

func TestPagesAddUpToTheEvent(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.Store) {
		l, random := newLog(t, db), rand.New(rand.NewPCG(1, 1))
		for range 15 {
			l.room = 300 << random.IntN(7)
			want := randomText(random, 3*l.room)
			if got, _ := l.whole(l.call("bash", obj{}, model.TextBlock(want)).ID); got != want {
				t.Fatalf("in a room of %d, got %q, want %q", l.room, got, want)
			}
		}
	})
}

func TestEveryKindOfBlockComesBack(t *testing.T) {
	l := newLog(t, storetest.Open(t))
	mediaBlock := func(kind model.BlockType, data string) model.Block {
		return model.Block{Type: kind, Source: &model.Source{Type: "base64", Data: data}}
	}
	e := session.NewEvent(session.AgentMCPToolResult, session.ToolResult{Content: []model.Block{
		mediaBlock(model.Image, "first"), mediaBlock(model.Image, "too large"), mediaBlock(model.Document, "pdf"),
		{Type: model.Document, Title: "notes", Source: &model.Source{Type: "text", Data: "plain"}},
		{Type: model.SearchResult, Title: "hit", Source: &model.Source{URL: "https://a.example"}, Content: []model.Block{model.TextBlock("found")}},
	}})
	e.Private = wire.JSON(wire.Scaled{Blocks: map[int][]model.Block{1: {mediaBlock(model.Image, "scaled")}}})
	text, media := l.whole(l.emit(e)[0].ID)
	if want := "[image]\n[image]\n[document]\nnotes\nplain\nhit\nhttps://a.example\nfound"; text != want {
		t.Errorf("got %q, want %q", text, want)
	}
	if want := []model.Block{mediaBlock(model.Image, "first"), mediaBlock(model.Image, "scaled"), mediaBlock(model.Document, "pdf")}; !wire.Same(media, want) {
		t.Errorf("got %s", wire.JSON(media))
	}
}

func TestListsAgreeWithAPlainFilter(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.Store) {
		l, random := newLog(t, db), rand.New(rand.NewPCG(2, 2))
		var all []session.Entry
		for range 300 {
			kinds := []session.Entry{says(randomText(random, 300)), says(randomText(random, 50) + "a NeedlE"), session.NewEvent(session.Usage, nil), session.NewPrivate(session.AgentMessage, "needle")}
			all = append(all, kinds[random.IntN(len(kinds))])
		}
		all = l.emit(all...)
		for range 20 {
			l.room = 300 << random.IntN(7)
			input, wanted := obj{"limit": random.IntN(100)}, all
			if i := random.IntN(2 * len(wanted)); i < len(wanted) {
				input["before"] = wanted[i].Seq
				wanted = wanted[:i]
			}
			if i := random.IntN(2*len(wanted) + 1); i < len(wanted) {
				input["after"] = wanted[i].Seq
				if wanted[i].Public() {
					input["after"] = wanted[i].ID
				}
				wanted = wanted[i+1:]
			}
			kind, word := session.AgentMessage, ""
			switch random.IntN(3) {
			case 0:
				kind = session.Usage
				input["types"] = []string{session.Usage}
			case 1:
				word = "NeedlE"
				input["search"] = "nEEDLe"
			}
			var want []int64
			for _, e := range wanted {
				if e.Public() && e.Type == kind && strings.Contains(string(e.Body), word) {
					want = append(want, e.Seq)
				}
			}
			l.lists(input, want...)
		}
	})
}

func TestSearch(t *testing.T) {
	l := newLog(t, storetest.Open(t))
	before := strings.Repeat("İ\u212a ", 1000) // their lower cases are shorter
	result := l.call("bash", obj{"command": "echo \"a.b\"\nÉTÉ", "env": []any{obj{"x": "<in\\side>"}}}, model.TextBlock(before+"Key=1 and key=2"))
	l.lists(obj{"search": "\"a.b\"\nété"}, result.Seq-1)
	l.lists(obj{"search": `<in\side>`}, result.Seq-1)
	l.lists(obj{"search": "a.."})

	found := l.text(obj{"search": "KEY="})
	if want := fmt.Sprintf("match 1 of 2 at offset %d: …", len(before)); !strings.Contains(found, want) || !strings.HasSuffix(found, " Key=1 and key=2") {
		t.Errorf("got %q, want %q", found, want)
	}
	for offset, want := range map[int]string{0: ":\nKey=1 and key=2", len(before) + 1: ":\nkey=2", len(before) + 11: " on."} {
		if got := l.text(obj{"event_id": result.Seq, "offset": offset, "search": "key="}); !strings.HasSuffix(got, want) {
			t.Errorf("from %d on, got %q, want %q", offset, got, want)
		}
	}

	own := l.call(session.GetEvents, obj{"search": "KEY="}, model.TextBlock(found))
	lookalike := l.call("bash", obj{}, model.TextBlock(found))
	l.lists(obj{"search": "KEY="}, result.Seq, lookalike.Seq)
	l.lists(obj{"types": []string{session.AgentToolResult}}, result.Seq, own.Seq, lookalike.Seq)
}

func TestACallReadsOnlySoMuch(t *testing.T) {
	recall.LimitWork(t, 300, 32<<10)
	for name, filler := range map[string][]session.Entry{
		"many":  slices.Repeat([]session.Entry{session.NewPrivate("filler", 1)}, 300),
		"large": slices.Repeat([]session.Entry{session.NewEvent(session.Error, obj{"e": strings.Repeat("x", 4<<10)})}, 8),
	} {
		l := newLog(t, storetest.Open(t))
		all := l.emit(slices.Concat([]session.Entry{says("needle")}, filler, []session.Entry{says("needle")})...)
		for _, input := range []obj{{"search": "needle"}, {"search": "needle", "after": 0}} {
			if got, pages := l.list(input); pages != 2 || !slices.Equal(got, []int64{all[0].Seq, all[len(all)-1].Seq}) {
				t.Errorf("%s: found %v in %d calls", name, got, pages)
			}
		}
	}
}

func TestBadInputAndWhatIsNotTheAgentsToSee(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.Store) {
		l := newLog(t, db)
		foreign := newLog(t, db).emit(says("hidden"))[0]
		thought := session.NewEvent(session.AgentThinking, nil)
		thought.Private = wire.JSON(obj{"thinking": "hidden"})
		own := l.emit(session.NewPrivate(session.Note, "hidden"), thought, says("four"))
		for input, want := range map[string]string{
			`{"event_id":"` + foreign.ID + `"}`: "event_id: this session has no event",
			`{"before":"` + own[0].ID + `"}`:    "before: this session has no event",
			`{"event_id":2}`:                    "has no event",
			`{"event_id":0}`:                    "has no event",
			`{"event_id":"a\u0000"}`:            "has no event",
			`{"after":-1}`:                      "has no event",
			`{"event_id":4,"offset":5}`:         "which has 4 bytes",
			`{"event_id":4,"offset":-1}`:        "negative",
			`{"event_id":4,"after":1}`:          "leave it out",
			`{"offset":3}`:                      "add its event_id",
			`{"after":3,"before":2}`:            "swap them",
			`{"limit":-1}`:                      "negative",
			`{"types":["prompt.note"]}`:         "user.message",
			`{"types":{"user":1}}`:              "must be an array",
			`{"query":"a"}`:                     "search",
		} {
			if res := l.run([]byte(input)); !res.IsError || !strings.Contains(res.Content[0].Text, want) {
				t.Errorf("%s gave %+v, want an error about %q", input, res, want)
			}
		}
		l.lists(obj{"search": "hidden", "types": []string{session.AgentThinking, session.AgentMessage}})
		if text, _ := l.whole(own[1].ID); text != "" {
			t.Errorf("thinking came back as %q", text)
		}
		l.lists(obj{"event_id": "", "offset": 0, "search": "", "after": "0", "before": "0", "types": []string{}, "limit": 0}, 4)
	})
}

func FuzzRun(f *testing.F) {
	l := newLog(f, storetest.Open(f))
	l.call("bash", obj{"a": []any{1, obj{}}}, model.TextBlock(randomText(rand.New(rand.NewPCG(3, 3)), 5000)))
	f.Add(`{"event_id":3,"offset":7,"search":"k"}`, uint8(0))
	f.Add(`{"after":0,"before":"#9","types":["agent.tool_use"],"limit":1}`, uint8(200))
	f.Fuzz(func(t *testing.T, input string, room uint8) {
		l.t = t
		l.room = 300 + int(room)
		l.run([]byte(input))
	})
}
