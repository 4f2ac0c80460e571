package tools

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/text/encoding/unicode"

	"github.com/wakeful/wakeful/internal/format/skill"
	"github.com/wakeful/wakeful/internal/guest/clone"
)

// maxSurveyed bounds how many folders of a project are looked into.
const maxSurveyed = 100_000

var (
	instructionFiles = []string{"AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"}
	skillFolders     = []string{".claude/skills", ".agents/skills"}
)

// A survey finds one project's instructions and skills for agents.
type survey struct {
	root   *os.Root // so that no link leads out of the project
	folder string   // the project's, relative to the workdir
	out    *clone.Output
}

// survey adds the instructions and skills of the project in a folder of the workdir to
// out. It goes level by level, so that those nearest the top are within the limits.
func (s *Set) survey(ctx context.Context, folder string, out *clone.Output) {
	root, err := os.OpenRoot(filepath.Join(s.workdir, folder))
	if err != nil {
		return
	}
	defer root.Close()
	v := survey{root: root, folder: folder, out: out}
	dirs := []string{"."}
	for i := 0; i < min(len(dirs), maxSurveyed) && ctx.Err() == nil; i++ {
		entries, _ := fs.ReadDir(root.FS(), dirs[i]) // a folder that cannot be read is skipped
		if slices.ContainsFunc(entries, isAgentConfig) {
			v.addInstructions(dirs[i])
			v.addSkills(dirs[i])
		}
		for _, entry := range entries {
			if entry.IsDir() && !isAgentConfig(entry) && entry.Name() != ".git" && entry.Name() != "node_modules" {
				dirs = append(dirs, path.Join(dirs[i], entry.Name()))
			}
		}
	}
}

// listTop names what the workdir holds, so that a model need not guess at its first path.
func (s *Set) listTop() string {
	entries, _ := os.ReadDir(s.workdir) // the model finds out if it cannot be read
	var names []string
	for _, entry := range entries {
		switch {
		case strings.HasPrefix(entry.Name(), "."):
		case entry.IsDir():
			names = append(names, entry.Name()+"/")
		default:
			names = append(names, entry.Name())
		}
	}
	return clip(strings.Join(names, ", "), clone.MaxListingBytes)
}

// isAgentConfig reports whether a file or a folder may hold instructions or skills.
func isAgentConfig(entry fs.DirEntry) bool {
	return slices.ContainsFunc(slices.Concat(instructionFiles, skillFolders), func(name string) bool {
		first, _, _ := strings.Cut(name, "/")
		return first == entry.Name()
	})
}

func (v survey) subfolder(dir string) string {
	if dir == "." {
		return ""
	}
	return path.Join(v.folder, dir)
}

func (v survey) addInstructions(dir string) {
	var seen []string
	for _, name := range instructionFiles {
		text, cut, err := v.readStart(path.Join(dir, name), clone.MaxInstructionBytes)
		text = strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n"))
		// CLAUDE.md is often a link to AGENTS.md, or only imports it.
		repeats := slices.Contains(seen, text) || len(seen) > 0 && text == "@AGENTS.md"
		if err != nil || text == "" || repeats || len(v.out.Instructions) >= clone.MaxInstructionFiles {
			continue
		}
		seen = append(seen, text)
		found := clone.Instructions{Path: filepath.Join(v.root.Name(), dir, name), Subfolder: v.subfolder(dir)}
		if v.out.InstructionBytes()+len(text) <= clone.MaxAllInstructionBytes {
			found.Text = text
			found.Cut = cut
		}
		v.out.Instructions = append(v.out.Instructions, found)
	}
}

func (v survey) addSkills(dir string) {
	var seen []string // one of the two folders is often a link to the other
	for _, skills := range skillFolders {
		entries, _ := fs.ReadDir(v.root.FS(), path.Join(dir, skills)) // most have none
		for _, entry := range entries {
			if slices.Contains(seen, entry.Name()) || len(v.out.Skills) >= clone.MaxSkills {
				continue
			}
			manifest := path.Join(dir, skills, entry.Name(), skill.Manifest)
			card, err := v.readCard(manifest, entry.Name())
			if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
				continue
			}
			seen = append(seen, entry.Name())
			found := clone.Skill{Path: filepath.Join(v.root.Name(), manifest), Subfolder: v.subfolder(dir)}
			if err != nil {
				found.Problem = clip(err.Error(), 300)
			} else {
				found.Name = card.Name
				found.Description = card.Description
			}
			v.out.Skills = append(v.out.Skills, found)
		}
	}
}

func (v survey) readCard(manifest, folder string) (skill.Card, error) {
	start, _, err := v.readStart(manifest, skill.MaxFrontMatter)
	if err != nil {
		return skill.Card{}, err
	}
	return skill.ParseInProject(start, folder)
}

// readStart returns at most limit bytes of a regular file's text, and whether the file has
// more.
func (v survey) readStart(name string, limit int) (text string, cut bool, err error) {
	f, err := v.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", false, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return "", false, errors.New("it is not a regular file")
	}
	// A byte that is not UTF-8 becomes U+FFFD, so that the model sees that a character is missing.
	valid := unicode.UTF8.NewDecoder().Reader(decoded(bufio.NewReader(f)))
	data, err := io.ReadAll(io.LimitReader(valid, int64(limit)+1))
	return strings.ToValidUTF8(string(data[:min(len(data), limit)]), ""), len(data) > limit, err
}
