package prompt_test

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/png"
	"slices"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/attachment"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

func picture(width int) model.Block {
	var file bytes.Buffer
	_ = png.Encode(&file, image.NewGray(image.Rect(0, 0, width, 1))) // a buffer cannot fail
	return model.Block{Type: model.Image, Source: &model.Source{
		Type: "base64", MediaType: "image/png", Data: base64.StdEncoding.EncodeToString(file.Bytes()),
	}}
}

func found(texts ...string) model.Block {
	b := model.Block{Type: model.SearchResult, Source: &model.Source{URL: "u"}, Title: "t"}
	for _, text := range texts {
		b.Content = append(b.Content, model.TextBlock(text))
	}
	return b
}

// resultOf returns a custom tool's result as the stand-in reads it.
func resultOf(t *testing.T, private []byte, content ...model.Block) standin.Block {
	t.Helper()
	call := session.NewEvent(session.AgentCustomToolUse, session.ToolUse{Name: "t", Input: []byte("{}")})
	result := session.NewEvent(session.UserCustomToolResult, session.ToolResult{CustomToolUseID: "c", Content: content})
	call.ID = "c"
	result.ID = "r"
	result.Private = private
	var b prompt.Builder
	for _, e := range []session.Entry{call, result, session.NewEvent(session.RequestStart, nil)} {
		b.Apply(e)
	}
	request, err := (standin.Rules{}).CheckRequest(b.Request())
	if err != nil {
		t.Fatal(err)
	}
	return request.LastResults()[0]
}

func TestALongCustomResultKeepsItsHeadAndTail(t *testing.T) {
	text := func(s string, n int) model.Block { return model.TextBlock(strings.Repeat(s, n)) }
	if whole := text("€", 100_000); resultOf(t, nil, whole).Text != whole.Text {
		t.Error("a result at the limit was cut")
	}
	got := resultOf(t, nil, text("€", 60_000), text("b", 5), text("c", 60_000)).Text
	want := text("€", 50_000).Text + "\n[Wakeful: 20005 characters are left out here]\n\n" + text("c", 50_000).Text
	if got != want {
		t.Errorf("got %d bytes, want %d", len(got), len(want))
	}
}

func TestALargeImageIsScaledOrNoted(t *testing.T) {
	for _, width := range []int{2400, 9000} {
		content := append([]model.Block{picture(width)}, slices.Repeat([]model.Block{picture(1)}, 20)...)
		if got := resultOf(t, nil, content...); !strings.Contains(got.Text, "left out") {
			t.Errorf("%d pixels, from a hand: %q", width, got.Text)
		}

		var in wire.SendEvents
		body := `{"events":[{"type":"user.message","content":` + string(wire.JSON(content)) + `}]}`
		if err := wire.Decode([]byte(body), &in); err != nil {
			t.Fatal(err)
		}
		if err := new(attachment.Preparer).Prepare(t.Context(), in.Events[0].Content); err != nil {
			t.Fatal(err)
		}
		event := session.Entry{ID: "m", Type: session.UserMessage, Body: []byte("{}"), Private: wire.ScaledCopies(in.Events[0].Content)}
		event, _ = session.Unqueue(session.Queue(event))
		logged := wire.Blocks(in.Events[0].Content)
		got := resultOf(t, event.Private, logged...)
		if got.Content[0].Type != "image" || !strings.Contains(got.Text, "shown at 2000x1") || *logged[0].Source != *content[0].Source {
			t.Errorf("%d pixels, from a client: %q", width, got.Text)
		}
	}
}

func TestOnlyUnansweredInputIsFreshAfterAMask(t *testing.T) {
	message := func(id string, content ...model.Block) session.Entry {
		e := session.NewEvent(session.UserMessage, session.Message{Content: content})
		e.ID = id
		return e
	}
	var b prompt.Builder
	for _, e := range []session.Entry{
		message("old", picture(1), picture(1), picture(1)),
		session.NewEvent(session.RequestStart, nil),
		session.NewPrivate(session.RequestEnd, prompt.Ending{Stop: model.EndTurn}), // an empty reply
		message("new", picture(1)),
		session.NewPrivate(session.Mask, prompt.Mask{Blocks: []prompt.Ref{{EventID: "old"}, {EventID: "old", Index: 1}}, Note: "gone"}),
	} {
		b.Apply(e)
	}
	if got := slices.Collect(b.Parts()); len(got) != 2 || got[0].Fresh || !got[1].Fresh {
		t.Errorf("got %+v", got)
	}
}
