package harness

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/guest/clone"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// How much one note of guides may take.
const (
	guideShare     = 15 // percent of the room for messages
	leastGuideRoom = 1000
	maxGuideRoom   = 100_000
)

// guides are what the projects in the workspace say to agents: files of instructions,
// such as AGENTS.md, and skills. A model hears of them in notes and not in its system
// prompt, because they are found after the first request, and are not the user's words.
type guides struct {
	listing      string // of the workspace, if an operator has filled it
	instructions []clone.Instructions
	skills       []clone.Skill
}

// add keeps what is known of a file already, so a survey of the whole workspace does not
// turn a repository into a mere subfolder.
func (g *guides) add(found choreEnd) {
	g.listing = cmp.Or(g.listing, found.Listing)
	g.instructions = merge(g.instructions, found.Instructions, func(i clone.Instructions) string { return i.Path })
	g.skills = merge(g.skills, found.Skills, func(s clone.Skill) string { return s.Path })
}

func merge[T any](known, found []T, key func(T) string) []T {
	for _, item := range found {
		if !slices.ContainsFunc(known, func(old T) bool { return key(old) == key(item) }) {
			known = append(known, item)
		}
	}
	return known
}

// guidance is what one thread has heard of the guides.
type guidance struct {
	told    map[string]string // the id of the note, by the guide's path
	sizes   map[string]int    // of those notes that the model still has, by id
	visited map[string]bool   // the subfolders with guides of their own in which it has worked

	// innocent says that a request was refused again after a note had been masked for it.
	innocent bool
}

// has reports whether a part of the conversation is a note of guides.
func (g *guidance) has(p prompt.Part) bool { return g.sizes[p.EventID] > 0 }

func newGuidance() guidance {
	return guidance{told: map[string]string{}, sizes: map[string]int{}, visited: map[string]bool{}}
}

// guideNote is the data of a note of guides.
type guideNote struct {
	wire.Message
	Guides   []string `json:"guides"`
	Maskable bool     `json:"maskable"`
}

func isGuideNote(note session.Entry) bool { return gjson.GetBytes(note.Private, "guides").Exists() }

// applyGuidance must see a result while its call is still open.
func (t *thread) applyGuidance(e session.Entry) {
	g := &t.guidance
	switch e.Type {
	case session.AgentToolResult:
		if c := t.call(projection.AnsweredCall(e)); c != nil && c.onSandbox() && c.Sandbox == "" {
			t.visit(gjson.GetBytes(c.Input, "file_path").Str)
		}
	case session.Note:
		note := wire.As[guideNote](e.Private)
		for _, guide := range note.Guides {
			g.told[guide] = e.ID
			g.sizes[e.ID] = len(textOf(note.Content))
		}
	case session.Mask: // it is not told again at once, since a service may have refused it
		for _, ref := range wire.As[prompt.Mask](e.Private).Blocks {
			if g.sizes[ref.EventID] > 0 {
				delete(g.sizes, ref.EventID)
				g.innocent = false
			}
		}
	case session.RequestEnd:
		if wire.As[requestEnding](e.Private).Failure == model.BadContent {
			g.innocent = true
		}
	case session.UserMessage:
		if g.innocent {
			maps.DeleteFunc(g.told, func(_, id string) bool { return g.sizes[id] == 0 })
		}
	case session.AgentCompacted, session.NewContext:
		kept := t.prompt.EventsInLast(math.MaxInt)
		maps.DeleteFunc(g.told, func(_, id string) bool { return !kept[id] })
		maps.DeleteFunc(g.sizes, func(id string, _ int) bool { return !kept[id] })
	}
}

// visit notes the subfolders that hold a file which the model has read or changed.
func (t *thread) visit(file string) {
	if file == "" {
		return
	}
	file = "/" + path.Clean(file)
	mark := func(folder string) {
		if folder != "" && strings.Contains(file, "/"+folder+"/") {
			t.guidance.visited[folder] = true
		}
	}
	for _, instructions := range t.s.guides.instructions {
		mark(instructions.Subfolder)
	}
	for _, skill := range t.s.guides.skills {
		mark(skill.Subfolder)
	}
}

// dueGuides returns the entries that tell the model of the guides that it has not heard
// of. If the window has turned out too small for what it was told, they tell it less.
func (t *thread) dueGuides() []session.Entry {
	if t.id == wire.Grader || t.advises() || !slices.ContainsFunc(t.boxes(), (*box).isMain) {
		return nil
	}
	g := &t.guidance
	size := 0
	for _, noteSize := range g.sizes {
		size += noteSize
	}
	if size > 2*t.guideRoom() {
		notes := t.parts(g.has)
		shorter := t.guideNote(func(string) bool { return true })
		if len(notes) > 0 {
			return append([]session.Entry{mask(notes, "a note on the project is left out here, and follows in short.")}, shorter...)
		}
	}
	return t.guideNote(func(guide string) bool { return g.told[guide] == "" })
}

// guideRoom is in bytes.
func (t *thread) guideRoom() int {
	if t.window() == 0 {
		return maxGuideRoom
	}
	return min(max(t.gauge.weight(t.space().share(guideShare)), leastGuideRoom), maxGuideRoom)
}

// guideNote returns one note of the wanted guides that apply where the model has worked, or none.
func (t *thread) guideNote(wanted func(path string) bool) []session.Entry {
	note := guideNote{Maskable: true}
	take := func(guide, subfolder string) bool {
		applies := subfolder == "" || t.guidance.visited[subfolder]
		if !applies || !wanted(guide) {
			return false
		}
		note.Guides = append(note.Guides, guide)
		return true
	}
	var files []clone.Instructions
	for _, file := range t.s.guides.instructions {
		if take(file.Path, file.Subfolder) {
			files = append(files, file)
		}
	}
	var skills []clone.Skill
	for _, skill := range t.s.guides.skills {
		if take(skill.Path, skill.Subfolder) {
			skills = append(skills, skill)
		}
	}
	room, listing := t.guideRoom(), ""
	if t.s.guides.listing != "" && take(wire.Workdir, "") {
		listing = modeltext.Aside("your working directory began with: " + modeltext.Shorten(t.s.guides.listing, room/4)).Text
	}
	if len(note.Guides) == 0 {
		return nil
	}
	text := strings.TrimSpace(listing + "\n\n" + describeGuides(files, skills, room-len(listing)))
	note.Content = []model.Block{model.TextBlock(text)}
	return []session.Entry{wire.Private(session.Note, note)}
}

// describeGuides takes about so many bytes at most. Skills get half, if both need more.
func describeGuides(files []clone.Instructions, skills []clone.Skill, room int) string {
	skillList := ""
	if len(skills) > 0 {
		limit := room
		if len(files) > 0 {
			limit /= 2
		}
		skillList = modeltext.Aside("the project has skills. " + modeltext.Shorten(describeSkills(skills), limit)).Text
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
