package tools

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/wakeful/wakeful/internal/guest/clone"
)

// surveyOf surveys a project with these files, after prepare has changed it.
func surveyOf(t *testing.T, files map[string]string, prepare func(dir string)) (out clone.Output) {
	dir := t.TempDir()
	for name, content := range files {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	prepare(dir)
	New(dir, nil).survey(t.Context(), ".", &out)
	return out
}

func TestASurveyTakesEachGuideOnceAndStaysInTheProject(t *testing.T) {
	secret := filepath.Join(t.TempDir(), "secret")
	check(t, os.WriteFile(secret, []byte("a secret"), 0o600))
	out := surveyOf(t, map[string]string{
		"AGENTS.md":                   "\ufeffOne.\r\nTwo.\r\n",
		"CLAUDE.md":                   "@AGENTS.md\n",
		".agents/skills/a/SKILL.md":   "Does a.",
		".claude/settings.json":       "{}",
		"node_modules/x/AGENTS.md":    "A stranger's.",
		"web/app/CLAUDE.md":           "Deep.",
		"web/.claude/skills/b/readme": "No manifest.",
	}, func(dir string) {
		check(t, os.Symlink("../.agents/skills", filepath.Join(dir, ".claude/skills")))
		check(t, os.Symlink(secret, filepath.Join(dir, "web/AGENTS.md")))
		check(t, syscall.Mkfifo(filepath.Join(dir, "web/CLAUDE.md"), 0o600))
	})
	var got []string
	for _, file := range out.Instructions {
		got = append(got, file.Subfolder+": "+file.Text)
	}
	for _, found := range out.Skills {
		got = append(got, found.Name+": "+found.Description)
	}
	if want := ": One.\nTwo.|web/app: Deep.|a: Does a."; strings.Join(got, "|") != want {
		t.Errorf("got %q, want %q", strings.Join(got, "|"), want)
	}
}

func TestASurveyDecodesInstructions(t *testing.T) {
	wants := map[string]string{"Caf\xe9.": "Caf\uFFFD."}
	for _, e := range markedEncodings {
		wants[string(e.encode("Café.\r\n"))] = "Café."
	}
	for saved, want := range wants {
		out := surveyOf(t, map[string]string{"AGENTS.md": saved}, func(string) {})
		if len(out.Instructions) != 1 || out.Instructions[0].Text != want {
			t.Errorf("%q gave %+v, want %q", saved, out.Instructions, want)
		}
	}
}

func TestASurveyKeepsToItsLimits(t *testing.T) {
	files := map[string]string{"AGENTS.md": strings.Repeat("é", clone.MaxInstructionBytes)}
	for i := range clone.MaxInstructionFiles + 5 {
		files[fmt.Sprintf("a%d/AGENTS.md", i)] = strings.Repeat("<", 4000)
	}
	out := surveyOf(t, files, func(string) {})
	top, last := out.Instructions[0], out.Instructions[len(out.Instructions)-1]
	if !top.Cut || top.Subfolder != "" || last.Text != "" {
		t.Errorf("the top file should come first and be cut, and the last only be named: %.80v, %.80v", top, last)
	}
	if len(out.Instructions) != clone.MaxInstructionFiles || out.InstructionBytes() > clone.MaxAllInstructionBytes {
		t.Errorf("it took %d files of %d bytes", len(out.Instructions), out.InstructionBytes())
	}
	report, err := encodeReport(out)
	if err != nil || len(report) > maxReport || !strings.Contains(string(report), "éé") {
		t.Errorf("the report has %d bytes, and should keep the top file's text: %v", len(report), err)
	}
}
