package surroundings

import (
	"cmp"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// Told is what notes have told one thread since its system prompt.
type Told struct {
	Place    place
	Remounts int // as [State.Remounts] was at the last note of the files
}

// A place is a date and a machine. An empty field is as the system prompt has it.
type place struct {
	Date    string `json:"date,omitempty"`
	Machine string `json:"machine,omitempty"`
}

// placeNote is the data of a note that tells of a new day, or that a fork or an import
// is on another machine.
type placeNote struct {
	session.Message
	Place place `json:"surroundings"`
}

// filesNote is the data of a note that tells of a change of the mounted files.
type filesNote struct {
	session.Message
	Remounts int `json:"changes"`
}

// IsPlaceNote reports whether a [session.Note] entry tells of the date or the machine.
func IsPlaceNote(note session.Entry) bool {
	return gjson.GetBytes(note.Private, "surroundings").Exists()
}

// Apply folds in one of the thread's entries.
func (t *Told) Apply(e session.Entry) {
	switch e.Type {
	case session.Note:
		if IsPlaceNote(e) {
			t.Place = wire.As[placeNote](e.Private).Place
		}
		t.Remounts = max(t.Remounts, wire.As[filesNote](e.Private).Remounts)
	case session.AgentCompacted, session.NewContext: // the model may have lost the notes
		*t = Told{}
	}
}

// FilesNote returns a note if the mounted files are not those that the model was told of.
func (s *State) FilesNote(told Told) (_ session.Entry, due bool) {
	if told.Remounts >= s.Remounts {
		return session.Entry{}, false
	}
	files := wire.OfType(s.Resources, wire.FileResource)
	if told.Remounts == 0 && slices.EqualFunc(s.FirstFiles, files, func(a, b wire.Resource) bool { return a.ID == b.ID }) {
		return session.Entry{}, false
	}
	text := "the session's files have changed, and none is mounted now."
	if len(files) > 0 {
		text = "the session's files have changed. " + describeFiles(files)
	}
	note := filesNote{Message: session.Message{Content: []model.Block{modeltext.Aside(text)}}, Remounts: s.Remounts}
	return session.NewPrivate(session.Note, note), true
}

// PlaceNote returns a note if the date or the machine is not what the model was told.
func (v View) PlaceNote(told Told, now time.Time) (_ session.Entry, due bool) {
	if v.First == nil {
		return session.Entry{}, false
	}
	note := placeNote{Place: told.Place}
	today := now.UTC().Format(time.DateOnly)
	if today > max(v.First.Date, told.Place.Date) {
		note.Place.Date = today
		note.Content = append(note.Content, modeltext.Aside("the date is now "+today+" (UTC)."))
	}
	if v.Placed != nil {
		machine := v.describeMachine(v.Placed)
		if machine != "" && machine != cmp.Or(told.Place.Machine, v.describeMachine(v.First)) {
			note.Place.Machine = machine
			note.Content = append(note.Content, modeltext.Aside("this session has moved, so this replaces what you were told of its machine. "+machine))
		}
	}
	if len(note.Content) == 0 {
		return session.Entry{}, false
	}
	return session.NewPrivate(session.Note, note), true
}
