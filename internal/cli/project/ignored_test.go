package project

import (
	"strings"
	"testing"
)

func TestAnIgnoredFileDoesNotComeAlongInTheHistory(t *testing.T) {
	t.Parallel()
	const (
		mistake = "git init -q -b main; mkdir app; echo 1 >app/a; save one; echo PRIVATE >app/.env; save two; git tag -a v2 -m v2; git branch side\n"
		untrack = "echo .env >app/.gitignore; git rm -q --cached app/.env; echo more >>app/.env\n"
		goOn    = "save three; echo 2 >app/a; save four\n"
	)
	for name, test := range map[string]struct{ script, commits, note string }{
		"untracked since":   {mistake + untrack + goOn, "four\nthree\n", "now ignores: app/.env"},
		"in a subfolder":    {mistake + untrack + goOn + "cd app", "four\nthree\n", "now ignores: .env"},
		"not yet committed": {mistake + untrack, firstMessage + "\n", "its last commit holds app/.env"},
		"on another branch": {mistake + "git checkout -q -b clean HEAD~; echo .env >.gitignore; echo x >app/.env", "one\n", "now ignores: app/.env"},
		"a whole folder": {
			"git init -q; mkdir keys; echo PRIVATE >keys/a; save one; echo keys/ >.gitignore; git rm -qr --cached keys; save two",
			"two\n", "now ignores: keys",
		},
		"never committed": {
			"git init -q; mkdir old; echo 1 >old/a; save one; git tag -a dist -m dist; rm old/a; printf '.env\\ndist\\n' >.gitignore; save two; echo PRIVATE | tee old/.env >dist",
			"two\none\n", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			x := copyIn(t, maxHistoryBytes, test.script)
			check(t, "that the file came along", strings.Contains(sh(t, x.workdir, allContent), "PRIVATE"), false)
			check(t, "the commits", sh(t, x.workdir, "git fsck --no-dangling; git log --all --format=%s"), test.commits)
			if !strings.Contains(x.notes, test.note) || test.note == "" && x.notes != "" {
				t.Errorf("the notes are %q, want %q", x.notes, test.note)
			}
		})
	}
}

func TestAPatchMakesNoLinkIntoGitsFolder(t *testing.T) {
	t.Parallel()
	folder := &Folder{Dir: t.TempDir()}
	for _, target := range []string{".git", "self/.GIT/hooks"} {
		err := folder.Apply(t.Context(), []byte(linkPatch("self", ".")+linkPatch("outputs", target)))
		check(t, "that a link to "+target+" is refused", err != nil && strings.Contains(err.Error(), "into .git"), true)
	}
}
