package async

import (
	"cmp"
	"strings"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/script"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// Answer returns what a call's result gives the script that made the call.
//
// A sandbox's result may end in notes for the model, such as that files were lost. They are
// returned apart, since a script would drop them or take them for the tool's output.
func Answer(request int, result session.ToolResult, fromSandbox bool) (_ script.Answer, notes []string) {
	var texts []string
	for i, block := range result.Content {
		// The first block is the tool's output unless that is empty, and may only begin like a note.
		mayBeOutput := i == 0 && strings.Count(block.Text, "]") > 1
		if fromSandbox && modeltext.IsAside(block) && !mayBeOutput {
			notes = append(notes, block.Text)
		} else {
			texts = append(texts, textOf(block))
		}
	}
	text := strings.Join(texts, "\n")
	if result.IsError {
		return script.Answer{Request: request, Error: cmp.Or(text, strings.Join(notes, "\n"), "the call failed")}, notes
	}
	return script.Answer{Request: request, Value: wire.JSON(text)}, notes
}

func textOf(b model.Block) string {
	switch {
	case b.Type == model.Text:
		return b.Text
	case b.Type == model.SearchResult && b.Source != nil:
		return b.Title + "\n" + b.Source.URL + "\n" + modeltext.Plain(b.Content) + "\n"
	case b.Type == model.Document && b.Source != nil && b.Source.Type == "text":
		return b.Source.Data
	}
	return modeltext.Aside("this " + string(b.Type) + " is left out, because a script gets only text.").Text
}

// A Report is what a model has yet to read of one of its scripts.
type Report struct {
	Name   string
	Output string
	Notes  []string // from the results of its calls

	// At most one of these is set, and only once the script is over.
	End     *script.End
	Stopped string // why it was ended
}

// Failed reports whether the script's own code has failed.
func (r Report) Failed() bool { return r.End != nil && r.End.Error != "" }

// Content returns the report, with at most limit bytes of the script's own text.
func (r Report) Content(limit int) (content []model.Block) {
	text := r.Output
	status := "is still running."
	switch {
	case r.Stopped != "":
		status = "was ended, because " + r.Stopped + ". The calls that it had made may have had their effects."
	case r.Failed():
		status = "has failed."
		text = addLine(text, r.End.Error)
	case r.End != nil:
		status = "has finished."
		text = addLine(text, string(r.End.Value))
	}
	if strings.TrimSpace(text) != "" {
		content = append(content, model.TextBlock(modeltext.Shorten(text, limit)))
	}
	for _, note := range r.Notes {
		content = append(content, model.TextBlock(note))
	}
	return append(content, modeltext.Aside(r.Name+" "+status))
}

// Note returns the report as a message. It is headed, since it stands where the user's words do.
func (r Report) Note(limit int) []model.Block {
	content := r.Content(limit)
	if len(content) == 1 {
		return content
	}
	return append([]model.Block{modeltext.Aside("output of " + r.Name + ", and not a message from the user.")}, content...)
}

func addLine(text, line string) string {
	if text == "" || line == "" || strings.HasSuffix(text, "\n") {
		return text + line
	}
	return text + "\n" + line
}
