package harness

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/guest/clone"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// maxListed is how many mounted files a model is told of by name.
const maxListed = 50

// mounts follows what lies in the sandboxes' /mnt. The system prompt names the
// files that the session began with, and a note any change, so that the cache lasts.
type mounts struct {
	first, present []wire.Resource
	changes        int
	skills         []wire.SkillVersion
}

// remountNote is the data of such a note.
type remountNote struct {
	wire.Message
	Changes int `json:"changes"`
}

func (t *thread) applyMounts(e session.Entry) {
	switch e.Type {
	case session.Note:
		t.remounts = max(t.remounts, wire.As[remountNote](e.Private).Changes)
	case session.AgentCompacted, session.NewContext: // it may have lost what it was told
		t.remounts = 0
	}
}

// missedRemount reports whether the files are other than the thread believes.
func (t *thread) missedRemount() bool {
	m := &t.s.mounts
	return t.remounts < m.changes && !t.advises() && (t.remounts > 0 ||
		!slices.EqualFunc(m.first, wire.OfType(m.present, wire.FileResource), func(a, b wire.Resource) bool { return a.ID == b.ID }))
}

func (m *mounts) note() session.Entry {
	text := "the session's files have changed, and none is mounted now."
	if files := wire.OfType(m.present, wire.FileResource); len(files) > 0 {
		text = "the session's files have changed. " + describeFiles(files)
	}
	return wire.Private(session.Note, remountNote{wire.Message{Content: []model.Block{modeltext.Aside(text)}}, m.changes})
}

// describeMounts is for the system prompt.
func (t *thread) describeMounts(main *box) (parts []string) {
	m, dir := &t.s.mounts, wire.SkillsDir
	if len(m.first) > 0 {
		parts = append(parts, describeFiles(m.first))
	}
	if main.Worker {
		dir = "skills" // in its working folder
	}
	var skills []clone.Skill
	for _, version := range m.skills {
		if slices.ContainsFunc(t.agent.Skills, func(ref wire.SkillRef) bool { return ref.Version == version.ID }) {
			skills = append(skills, clone.Skill{Path: dir + "/" + version.Name + "/SKILL.md", Name: version.Name, Description: version.Description})
		}
	}
	if len(skills) > 0 {
		parts = append(parts, "You have skills. "+describeSkills(skills))
	}
	return append(parts, describeMemory(wire.OfType(m.present, wire.MemoryResource)))
}

func describeFiles(files []wire.Resource) string {
	lines := []string{"These files are mounted read-only in your sandbox. What you write to " + wire.OutputsDir + "/ goes to the user."}
	for _, f := range files[:min(len(files), maxListed)] {
		lines = append(lines, "- "+f.MountPath)
	}
	if more := len(files) - maxListed; more > 0 {
		lines = append(lines, fmt.Sprintf("- and %d more in %s", more, wire.UploadsDir))
	}
	return strings.Join(lines, "\n")
}

func describeSkills(skills []clone.Skill) string {
	lines := []string{"When a task fits the description of one, first read its SKILL.md, and follow that."}
	for _, s := range skills {
		lines = append(lines, fmt.Sprintf("- %.64s (%.1000s): %.1024s", s.Name, s.Path, oneLine(s.Description)))
	}
	return strings.Join(lines, "\n")
}

func describeMemory(stores []wire.Resource) string {
	if len(stores) == 0 {
		return ""
	}
	lines := []string{"These folders are your memory: text files of up to 100 kB that outlast this session, and that other sessions may share. " +
		"Look through them before you begin, and keep there what later sessions should know."}
	for _, r := range stores {
		line := fmt.Sprintf("- %s (%s, %s)", r.MountPath, r.Name, strings.ReplaceAll(r.Access, "_", "-"))
		if about := strings.TrimSpace(r.Description + "\n" + r.Instructions); about != "" {
			line += ": " + about
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
