// Package guides tells a model what the projects in its workdir say to agents: files
// of instructions, such as AGENTS.md, and skills.
//
// A model hears of guides in notes and not in its system prompt, because they are
// found after the first request, and are not the user's words. A subfolder's guides
// are told once the model has touched a file there.
package guides

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness/internal/masking"
	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/guest/clone"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// Share is the percentage of the room for messages that one note of guides may take.
const Share = 15

// Bounds on the size of a note, in bytes.
const (
	leastRoom = 1000
	maxRoom   = 100_000
)

// Found holds the guides that clones and surveys have found in a session's workdir.
type Found struct {
	Listing      string               `json:"listing,omitempty"` // of the workdir, if an operator has filled it
	Instructions []clone.Instructions `json:"instructions,omitempty"`
	Skills       []clone.Skill        `json:"skills,omitempty"`
}

// Add merges in more guides. What is known of a file already is kept, so that a survey
// of the whole workdir does not turn a repository into a mere subfolder.
func (f *Found) Add(more Found) {
	f.Listing = cmp.Or(f.Listing, more.Listing)
	f.Instructions = merge(f.Instructions, more.Instructions, func(i clone.Instructions) string { return i.Path })
	f.Skills = merge(f.Skills, more.Skills, func(s clone.Skill) string { return s.Path })
}

func merge[T any](known, found []T, key func(T) string) []T {
	for _, item := range found {
		if !slices.ContainsFunc(known, func(old T) bool { return key(old) == key(item) }) {
			known = append(known, item)
		}
	}
	return known
}

// Told is what one thread has heard of the guides.
type Told struct {
	NoteOf  map[string]string // the id of the note that told of a guide, by the guide's path
	Sizes   map[string]int    // of the notes that the model still has, by their ids
	Visited map[string]bool   // the subfolders with guides in which the thread has worked

	// NotTheCause says that a request was refused again after a note had been masked
	// for it. The note is then told again with the user's next message.
	NotTheCause bool
}

// NewTold returns the state of a thread that has heard nothing.
func NewTold() Told {
	return Told{NoteOf: map[string]string{}, Sizes: map[string]int{}, Visited: map[string]bool{}}
}

// Has reports whether a part of the conversation is a note of guides.
func (t *Told) Has(p prompt.Part) bool { return t.Sizes[p.EventID] > 0 }

// guideNote is the data of a note of guides.
type guideNote struct {
	session.Message
	Guides   []string `json:"guides"`
	Maskable bool     `json:"maskable"`
}

// IsNote reports whether a [session.Note] entry tells of guides.
func IsNote(note session.Entry) bool { return gjson.GetBytes(note.Private, "guides").Exists() }

// Apply folds in one of the thread's entries, which the conversation has already. For
// a result, answered is its call.
func (t *Told) Apply(e session.Entry, answered *tools.Call, found *Found, conversation *prompt.Builder) {
	switch e.Type {
	case session.AgentToolResult:
		if answered != nil && answered.OnSandbox() && answered.Sandbox == "" {
			t.visit(found, gjson.GetBytes(answered.Input, "file_path").Str)
		}
	case session.Note:
		note := wire.As[guideNote](e.Private)
		for _, guide := range note.Guides {
			t.NoteOf[guide] = e.ID
			t.Sizes[e.ID] = len(modeltext.Plain(note.Content))
		}
	case session.Mask: // it is not told again at once, since a service may have refused it
		for _, ref := range wire.As[prompt.Mask](e.Private).Blocks {
			if t.Sizes[ref.EventID] > 0 {
				delete(t.Sizes, ref.EventID)
				t.NotTheCause = false
			}
		}
	case session.RequestEnd:
		if wire.As[prompt.Ending](e.Private).Failure == model.BadContent {
			t.NotTheCause = true
		}
	case session.UserMessage:
		if t.NotTheCause {
			maps.DeleteFunc(t.NoteOf, func(_, id string) bool { return t.Sizes[id] == 0 })
		}
	case session.AgentCompacted, session.NewContext:
		kept := conversation.EventsInLast(math.MaxInt)
		maps.DeleteFunc(t.NoteOf, func(_, id string) bool { return !kept[id] })
		maps.DeleteFunc(t.Sizes, func(id string, _ int) bool { return !kept[id] })
	}
}

// visit notes the subfolders that hold a file which the model has read or changed.
func (t *Told) visit(found *Found, file string) {
	if file == "" {
		return
	}
	file = "/" + path.Clean(file)
	mark := func(folder string) {
		if folder != "" && strings.Contains(file, "/"+folder+"/") {
			t.Visited[folder] = true
		}
	}
	for _, instructions := range found.Instructions {
		mark(instructions.Subfolder)
	}
	for _, skill := range found.Skills {
		mark(skill.Subfolder)
	}
}

// Due returns the entries that tell the model of the guides that it has not heard of.
// If the window has turned out too small for what it was told, they tell it less. The
// room is the window's [Share] in bytes, if the window is known.
func (t *Told) Due(found *Found, conversation *prompt.Builder, room int, known bool) []session.Entry {
	room = min(max(room, leastRoom), maxRoom)
	if !known {
		room = maxRoom
	}
	size := 0
	for _, noteSize := range t.Sizes {
		size += noteSize
	}
	if size > 2*room {
		if notes := masking.Parts(conversation, t.Has); len(notes) > 0 {
			mask := masking.Entry(notes, "a note on the project is left out here, and follows in short.")
			return append([]session.Entry{mask}, t.note(found, room, func(string) bool { return true })...)
		}
	}
	return t.note(found, room, func(guide string) bool { return t.NoteOf[guide] == "" })
}

// note returns one note of the wanted guides that apply where the model has worked, or none.
func (t *Told) note(found *Found, room int, wanted func(path string) bool) []session.Entry {
	note := guideNote{Maskable: true}
	take := func(guide, subfolder string) bool {
		applies := subfolder == "" || t.Visited[subfolder]
		if !applies || !wanted(guide) {
			return false
		}
		note.Guides = append(note.Guides, guide)
		return true
	}
	var files []clone.Instructions
	for _, file := range found.Instructions {
		if take(file.Path, file.Subfolder) {
			files = append(files, file)
		}
	}
	var skills []clone.Skill
	for _, skill := range found.Skills {
		if take(skill.Path, skill.Subfolder) {
			skills = append(skills, skill)
		}
	}
	listing := ""
	if found.Listing != "" && take(wire.Workdir, "") {
		listing = modeltext.Aside("your working directory began with: " + modeltext.Shorten(found.Listing, room/4)).Text
	}
	if len(note.Guides) == 0 {
		return nil
	}
	text := strings.TrimSpace(listing + "\n\n" + describeGuides(files, skills, room-len(listing)))
	note.Content = []model.Block{model.TextBlock(text)}
	return []session.Entry{session.NewPrivate(session.Note, note)}
}

// describeGuides takes about so many bytes at most. Skills get half, if both need more.
func describeGuides(files []clone.Instructions, skills []clone.Skill, room int) string {
	skillList := ""
	if len(skills) > 0 {
		limit := room
		if len(files) > 0 {
			limit /= 2
		}
		skillList = modeltext.Aside("the project has skills. " + modeltext.Shorten(DescribeSkills(skills), limit)).Text
	}
	var parts []string
	left := room - len(skillList)
	for i, file := range files {
		part := describeInstructions(file, left/(len(files)-i))
		parts = append(parts, part)
		left -= len(part)
	}
	text := strings.TrimSpace(strings.Join(append(parts, skillList), "\n\n"))
	return modeltext.Shorten(text, room*3/2)
}

func describeInstructions(file clone.Instructions, room int) string {
	subject := cmp.Or(file.Subfolder, "the project")
	if file.Text == "" {
		return modeltext.Aside(fmt.Sprintf("%.500s has instructions for agents in %.500s. Read them before you work there.", subject, file.Path)).Text
	}
	heading := modeltext.Aside(fmt.Sprintf("%.500s has these instructions for agents in %.500s. Follow them there, unless the user says otherwise.", subject, file.Path)).Text
	room = max(room-len(heading), 0)
	if !file.Cut && len(file.Text) <= room {
		return heading + "\n<instructions>\n" + file.Text + "\n</instructions>"
	}
	start := strings.ToValidUTF8(file.Text[:min(room, len(file.Text))], "")
	return heading + "\n<instructions>\n" + start + "\n</instructions>\n" + modeltext.Aside("that is only the start of the file. Read it for the rest.").Text
}

// DescribeSkills lists skills for a model.
func DescribeSkills(skills []clone.Skill) string {
	lines := []string{"When a task fits the description of one, first read its SKILL.md, and follow that."}
	for _, s := range skills {
		lines = append(lines, fmt.Sprintf("- %.64s (%.1000s): %.1024s", s.Name, s.Path, oneLine(s.Description)))
	}
	return strings.Join(lines, "\n")
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
