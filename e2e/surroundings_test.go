//go:build linux

package e2e

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

// heard returns all the text of a request's messages.
func heard(req *standin.Request) string {
	var texts []string
	for _, m := range req.Messages {
		for _, b := range m.Blocks {
			texts = append(texts, b.Text)
		}
	}
	return strings.Join(texts, "\n")
}

// ownPrompt returns a system prompt less what Wakeful adds.
func ownPrompt(system string) string {
	own, _, _ := strings.Cut(system, "\n\nThis session began on ")
	return own
}

func TestAModelIsToldWhereItIsAndWhatARepositorySays(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.obeys()
	site := r.site()
	site.acceptGitToken("a-good-token")
	url := site.repository("project")
	site.repository("public-library")
	mountedToo := site.repository("shared")
	site.repository("secret")
	site.git("project", `
		link() {
			git config -f .gitmodules submodule.$1.path "$2"; git config -f .gitmodules submodule.$1.url $3
			git update-index --add --cacheinfo 160000 $(git -C ../$1 rev-parse main) "$2"
		}
		mkdir -p .agents/skills/bare web/.claude/skills/deploy
		echo 'Indent with tabs.' >AGENTS.md; ln -s AGENTS.md CLAUDE.md
		printf '# Bare\n\nHas no front matter.\n' >.agents/skills/bare/SKILL.md
		printf -- '---\ndescription: Deploys the site.\n---\n' >web/.claude/skills/deploy/SKILL.md
		echo page >web/index.html; echo '*.bin filter=lfs' >.gitattributes; echo pointer >weights.bin
		git add .
		link secret third/secret ../secret
		git update-index --add --cacheinfo 160000 $(git rev-parse main) third/unlisted
		link public-library 'third/a library' ../public-library
		link shared third/shared git@git.`+here+`:git/shared
		git add .gitmodules; git commit -qm more`)
	before := time.Now().UTC().Format(time.DateOnly)
	s := r.serve().sessionWith(obj{"system": "Be brief."}, limitedTo("git."+here, "docs.example.com"),
		obj{"resources": list{repo(url, "a-good-token"), repo(mountedToo, "a-good-token")}})

	result := s.sh("cd project/third; cat 'a library/version' shared/version; ls secret")
	contains(t, result, "two\ntwo\n", "the submodule third/secret of "+url+" could not be checked out", "the submodule third/unlisted of", "those files hold only pointers")
	lacks(t, result, "a library of", "third/shared of")
	system := r.lastRequest().System
	contains(t, system, "Be brief.\n\nThis session began on ", "in a sandbox (", "directory is /workspace", "/mnt/session/outputs", "docs.example.com")
	if !strings.Contains(system, before) {
		contains(t, system, time.Now().UTC().Format(time.DateOnly))
	}
	told := heard(r.lastRequest())
	equal(t, "how often the instructions were told", strings.Count(told, "Indent with tabs."), 1)
	contains(t, told, "- bare (/workspace/project/.agents/skills/bare/SKILL.md): Bare: Has no front matter.")
	lacks(t, told, "Deploys the site.")

	s.turn(`>read {"file_path":"project/web/index.html"}`)
	contains(t, heard(r.lastRequest()), "- deploy (/workspace/project/web/.claude/skills/deploy/SKILL.md): Deploys the site.")
	equal(t, "the system prompt", r.lastRequest().System, system)

	fork := r.post("/wakeful"+s.path+"/fork", obj{"environment_id": r.environment()})
	r.attach(fork.Get("id").Str).stillWorks()
	contains(t, heard(r.lastRequest()), "this session has moved", "reaches public hosts")
	equal(t, "the fork's system prompt", r.lastRequest().System, system)
}

func TestAFoldersInstructionsAreInTheFirstRequest(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	dir := t.TempDir()
	notepad, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("Écris en français.\r\nToujours.\r\n")
	must(t, err)
	writeFile(t, filepath.Join(dir, "CLAUDE.md"), notepad)
	writeFile(t, filepath.Join(dir, ".claude/skills/tidy/SKILL.md"), manifest("tidy"))

	equal(t, "the answer", r.cli("run", "--model", claude, "--dir", dir, "Hello"), "Hello")
	first := r.model.Requests()[0]
	contains(t, heard(first), "began with: CLAUDE.md]", "Écris en français.\nToujours.", "- tidy (/workspace/.claude/skills/tidy/SKILL.md)")
	contains(t, first.System, "The user is not watching")
}
