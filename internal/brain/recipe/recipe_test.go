package recipe

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// run runs a recipe's script with only these variables.
func run(t *testing.T, p Program, env ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), "bash", "-c", p.Recipe.Script)
	cmd.Dir = t.TempDir()
	cmd.Env = append([]string{"HOME=" + cmd.Dir}, env...)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func FuzzOnlyWakefulsVariablesAreExpanded(f *testing.F) {
	for _, seed := range []string{"", "a b", `$HOME $(false) 'x' "y" \n *`, "line\nbreak", "${WAKEFUL_MODEL}/$WAKEFUL_MODEL", "$WAKEFUL_", "${OPENAI_BASE_URL} $OPENAI_API_KEYS"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := Custom("a", Spec{Command: []string{"bash", "-c", `printf '%s|%s' "$0" "$VALUE"`, text}, Env: map[string]string{"VALUE": text}})
		if err != nil {
			return
		}
		want := reference.ReplaceAllLiteralString(text, "* $x")
		env := []string{"PATH=" + os.Getenv("PATH")}
		for _, name := range references {
			env = append(env, name+"=* $x")
		}
		got, err := run(t, p, env...)
		if err != nil || got != want+"|"+want {
			t.Errorf("got %q, %v, want %q twice", got, err, want)
		}
	})
}

func TestErrorsNameWhatIsMissing(t *testing.T) {
	oldNode := t.TempDir()
	if err := os.WriteFile(filepath.Join(oldNode, "node"), []byte("#!/bin/sh\necho v20.1.0\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ name, path, want string }{
		{"claude-code", oldNode, "Claude Code needs Node 22 or later, and the sandbox has v20.1.0"},
		{"codex", t.TempDir(), "the sandbox has no Node"},
		{"codex", oldNode, "needs it in the image: npm install --global " + codexPackage},
		{"opencode", oldNode, "There is no opencode in the sandbox"},
	} {
		got, err := run(t, BuiltIn()[c.name], "PATH="+c.path)
		if err == nil || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, %v, want an error about %q", c.name, got, err, c.want)
		}
	}
}
