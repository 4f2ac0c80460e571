//go:build linux

package e2e

import (
	"archive/zip"
	"bytes"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
)

func TestASkillsLife(t *testing.T) {
	t.Parallel()
	r := start(t)
	file := func(name, content string) io.Reader { return anthropic.File(strings.NewReader(content), name, "") }
	made, err := r.sdk.Beta.Skills.New(t.Context(), anthropic.BetaSkillNewParams{Files: []io.Reader{file("tables/SKILL.md", manifest("tables")), file("tables/ref/é.txt", awkward)}})
	must(t, err)
	path, ref := "/v1/skills/"+made.ID, obj{"type": "custom", "skill_id": made.ID}
	has(t, r.get(path), obj{"display_name": "tables", "source.type": "custom"})
	s := r.sessionWith(obj{"skills": list{ref}}, nil, nil)
	has(t, r.get(s.path), obj{"agent.skills.0.version": made.LatestVersionID})

	const saved = "\ufeff---\r\nname: 'tables'\r\ndescription: Use when: it's a table\r\n---\r\nNew.\r\n"
	second := r.postForm(path+"/versions", [3]string{"files", "Archive.zip", zipOf("Tables/", "", "Tables/SKILL.md", saved, "__MACOSX/Tables/._SKILL.md", "x", "Tables/.DS_Store", "x")})
	has(t, second, obj{"name": "tables", "description": "Use when: it's a table"})
	equal(t, "the latest", r.get(path+"/versions/latest").Raw, second.Raw)
	equal(t, "the versions", r.all(path+"/versions?limit=1").ids(), []string{second.Get("id").Str, made.LatestVersionID})
	for version, want := range map[string]texts{
		"latest": {"tables/SKILL.md": saved}, made.LatestVersionID: {"tables/SKILL.md": manifest("tables"), "tables/ref/é.txt": awkward},
	} {
		res, err := r.sdk.Beta.Skills.Versions.Download(t.Context(), version, anthropic.BetaSkillVersionDownloadParams{SkillID: made.ID})
		must(t, err)
		packed, _ := io.ReadAll(res.Body)
		res.Body.Close()
		archive, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
		must(t, err)
		got := texts{}
		for _, f := range archive.File {
			content, _ := fs.ReadFile(archive, f.Name)
			got[f.Name] = string(content)
		}
		equal(t, "the download", got, want)
	}
	contains(t, s.sh("cat ../mnt/skills/tables/SKILL.md"), "The body of tables")

	r.refusesForm(`must have the name "tables"`, path+"/versions", [3]string{"files", "SKILL.md", manifest("other")})
	r.refuses(400, "each needs a folder", "POST /v1/agents", obj{"name": "a", "model": claude, "skills": list{ref, ref}})
	r.do("DELETE "+path+"/versions/"+second.Get("id").Str, nil)
	has(t, r.get(path), obj{"latest_version_id": made.LatestVersionID})
	r.refuses(400, "only version", "DELETE "+path+"/versions/"+made.LatestVersionID, nil)
	r.do("DELETE "+path, nil)
	r.refuses(404, "no custom skill", "POST /v1/agents", obj{"name": "a", "model": claude, "skills": list{ref}})
	s.stillWorks()
	r.do("DELETE "+s.path, nil)
	r.awaitNothingStored()
}

func TestABrokenSkillIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	r, good := start(t), manifest("a")
	for words, archive := range (texts{
		"SKILL.md: line 3":    zipOf("a/SKILL.md", "---\nname: a\ndescription: [x]\n---\n"),
		"points outside":      zipOf("a/SKILL.md", good, "a/../../etc/x", "x"),
		"is a link":           zipOf("a/SKILL.md", good, "a/key", "->/etc/passwd"),
		"no SKILL.md":         zipOf("a/README.md", good),
		"one skill at a time": zipOf("a/SKILL.md", good, "b/SKILL.md", good),
		"100 MB, unpacked":    zipOf("a/SKILL.md", good, "a/zeros", strings.Repeat("\x00", 100<<20)),
		"cannot be read":      zipOf("a/SKILL.md", good)[:40],
	}) {
		r.refusesForm(words, "/v1/skills", [3]string{"files", "a.zip", archive})
	}
	r.awaitNothingStored()
}

func TestTheOperatorInstallsAnthropicsSkills(t *testing.T) {
	t.Parallel()
	r := start(t)
	other, _ := r.newKey(obj{"workspace": "other", "role": "admin"})
	agent := obj{"skills": list{obj{"type": "anthropic", "skill_id": "xlsx"}}}
	other.refuses(400, "wakeful skills install", "POST /v1/agents", obj{"name": "a", "model": claude, "skills": agent["skills"]})
	dir := filepath.Join(t.TempDir(), "xlsx")
	writeFile(t, filepath.Join(dir, "SKILL.md"), manifest("xlsx"))
	for range 2 {
		equal(t, "the exit status", r.wakeful("skills", "install", dir).wait(), 0)
	}
	own := other.skill("own")["skill_id"].(string)
	equal(t, "the skills", other.all("/v1/skills?limit=1").ids(), []string{"xlsx", own})
	equal(t, "the operator's", r.all("/v1/skills?source=anthropic").ids(), []string{"xlsx"})
	equal(t, "its versions", len(other.all("/v1/skills/xlsx/versions")), 2)
	other.refuses(403, "installed for all", "DELETE /v1/skills/xlsx", nil)
	contains(t, other.sessionWith(agent, nil, nil).sh("cat ../mnt/skills/xlsx/SKILL.md"), "The body of xlsx")
	equal(t, "the exit status", r.wakeful("skills", "remove", "xlsx").wait(), 0)
	equal(t, "the skills", other.all("/v1/skills").ids(), []string{own})
}

func TestARepositorysSkillsAreAnnouncedOnceItIsCloned(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := r.site()
	url := site.repository("public")
	site.git("public", "mkdir -p .claude/skills/{deploy,broken,empty}; printf -- '"+manifest("deploy")+"' >.claude/skills/deploy/SKILL.md; "+
		"echo --- >.claude/skills/broken/SKILL.md; touch .claude/skills/{empty/file,stray}; git add .; git commit -qm skills")
	s := r.serve().having(repo(url, "a-token"))
	s.turn("hello")
	equal(t, "the sandboxes for a turn without calls", len(r.sandboxes()), 0)
	events := s.turn("$ true")
	const announcement = "/public/.claude/skills/deploy/SKILL.md): All about deploy."
	contains(t, heard(r.lastRequest()), announcement)
	equal(t, "the warnings", len(events.of("session.error")), 1)
	contains(t, events.of("session.error").last().Raw, "broken/SKILL.md", "line 1")
	equal(t, "the next result", s.sh("true"), "")
	equal(t, "the announcements", strings.Count(heard(r.lastRequest()), announcement), 1)
}
