package async

import (
	"slices"
	"testing"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

func TestWhatAResultGivesAScript(t *testing.T) {
	note := modeltext.Aside("files were lost")
	page := model.Block{Type: model.Document, Source: &model.Source{Type: "text", Data: "a page"}}
	for name, c := range map[string]struct {
		content              []model.Block
		isError, fromSandbox bool
		value, failure       string
		notes                []string
	}{
		"a sandbox's note":     {content: []model.Block{model.TextBlock("[1]"), note}, fromSandbox: true, value: `"[1]"`, notes: []string{note.Text}},
		"only a note":          {content: []model.Block{note}, fromSandbox: true, value: `""`, notes: []string{note.Text}},
		"output like a note":   {content: []model.Block{model.TextBlock(note.Text + " [1]")}, fromSandbox: true, value: `"` + note.Text + ` [1]"`},
		"another tool's words": {content: []model.Block{note}, value: `"` + note.Text + `"`},
		"a page":               {content: []model.Block{page}, value: `"a page"`},
		"an image":             {content: []model.Block{{Type: model.Image}}, value: `"[Wakeful: this image is left out, because a script gets only text.]"`},
		"an empty error":       {isError: true, failure: "the call failed"},
	} {
		answer, notes := Answer(1, session.ToolResult{Content: c.content, IsError: c.isError}, c.fromSandbox)
		if string(answer.Value) != c.value || answer.Error != c.failure || !slices.Equal(notes, c.notes) {
			t.Errorf("%s: got the value %s, the error %q and the notes %q", name, answer.Value, answer.Error, notes)
		}
	}
}
