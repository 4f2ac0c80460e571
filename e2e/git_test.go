//go:build linux

package e2e

import (
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
)

func repo(url, token string, more ...any) obj {
	resource := obj{"type": "github_repository", "url": url}
	if token != "" {
		resource["authorization_token"] = token
	}
	for i := 0; i < len(more); i += 2 {
		resource[more[i].(string)] = more[i+1]
	}
	return resource
}

func TestAnAgentPullsAndPushesWithATokenThatItNeverHolds(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := r.site()
	site.acceptGitToken("the-first-token")
	url, another := site.repository("project"), site.repository("project-2")
	s := r.serve().sessionWith(nil, limitedTo(), obj{"resources": list{repo(url, "the-first-token")}})

	equal(t, "the clone", s.sh("cd project; cat version; git remote get-url origin"), "two\n"+url+"\n")
	contains(t, r.lastRequest().System, url, "/workspace/project")
	site.git("project", "echo three >version; git commit -qam three")
	equal(t, "after a pull", s.sh("git pull -q && cat version"), "three\n")
	const push = "head -c 3000000 /dev/urandom >large; git add .; git commit -qm mine; git push -q origin HEAD:fix && echo pushed"
	equal(t, "a push", s.sh(push), "pushed\n")
	equal(t, "what was pushed", site.git("project", "git log -1 --format=%s fix"), "mine")

	site.drain()
	contains(t, s.sh("git ls-remote "+another), "fatal")
	equal(t, "what another repository got", site.drain(), nil)

	site.acceptGitToken("the-second-token")
	refused := s.sh("git pull")
	contains(t, refused, "fatal")
	lacks(t, refused, "the-first-token")
	resource := s.path + "/resources/" + r.all(s.path + "/resources").ids()[0]
	has(t, r.post(resource, obj{"authorization_token": "the-second-token"}), obj{"url": url, "mount_path": "/workspace/project"})
	equal(t, "with the new token", s.sh(push), "pushed\n")
	equal(t, "the session's resources", r.get(s.path).Get("resources.0").Raw, r.get(resource).Raw)
}

func TestCheckoutsAndTypedFailures(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := r.site()
	site.acceptGitToken("a-good-token")
	public, private := site.repository("public"), site.repository("private")
	first := site.git("public", "git rev-parse main~1")
	s := r.serve().sessionWith(nil, nil, obj{"resources": list{
		repo(public, "", "mount_path", "/workspace/a b/branch", "checkout", obj{"type": "branch", "name": "side"}),
		repo(public+"/", "", "mount_path", "/workspace/commit", "checkout", obj{"type": "commit", "sha": first}),
		repo("https://127.0.0.1"+site.port+"/git/public", "", "mount_path", "loopback"),
		repo(private, "a-bad-token"),
		repo(site.repository("anonymous"), ""),
		repo(site.url("git", "/git/forbidden"), "a-good-token"),
		repo(site.url("git", "/git/Wakeful"), "a-good-token"),
		repo(public, "", "mount_path", "no-branch", "checkout", obj{"type": "branch", "name": "nope"}),
		repo(public, "", "mount_path", "no-commit", "checkout", obj{"type": "commit", "sha": strings.Repeat("a", 40)}),
		repo("https://git."+here+":1/refused", ""),
	}})

	events := s.turn("$ ls -A; cat 'a b/branch/version' commit/version loopback/version")
	equal(t, "the workspace", events.of("agent.tool_result").texts(), []string{"a b\ncommit\nloopback\nside\none\ntwo\n"})
	equal(t, "the errors", strings.Join(events.of("session.error").each("error.type"), " "),
		"repository_authentication_error repository_authentication_error repository_forbidden_error repository_not_found_error "+
			"repository_checkout_error repository_checkout_error repository_clone_error")
	contains(t, events.of("session.error").last().Raw, "--allow-private")
	contains(t, said(events.of("agent.tool_result")), private+" could not be cloned")

	resources := r.all(s.path + "/resources?limit=4")
	equal(t, "the resources", len(resources), 10)
	r.post(s.path+"/resources/"+resources.ids()[3], obj{"authorization_token": "a-good-token"})
	events = s.turn("$ cat private/version")
	equal(t, "with a good token", events.of("agent.tool_result").texts(), []string{"two\n"})
	equal(t, "the errors left", len(events.of("session.error")), 6)
}

func TestTagsShortCommitsAndEmptyOrMovedRepositories(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := r.site()
	site.acceptGitToken("a-good-token")
	public := site.repository("public")
	site.repository("private")
	side := site.git("public", "git tag v1 main~1; git init -q --bare ../empty; git rev-parse --short=7 side")
	site.HandleFunc("/moved/", func(w http.ResponseWriter, req *http.Request) {
		http.Redirect(w, req, strings.Replace(req.RequestURI, "moved", "git", 1), http.StatusMovedPermanently)
	})
	s := r.serve().sessionWith(nil, nil, obj{"resources": list{
		repo(public, "", "mount_path", "tag", "checkout", obj{"type": "branch", "name": "v1"}),
		repo(public, "", "mount_path", "short", "checkout", obj{"type": "commit", "sha": side}),
		repo(site.url("git", "/git/empty"), "a-good-token"),
		repo(site.url("git", "/moved/public"), ""),
		repo(site.url("git", "/moved/private"), "a-good-token"),
	}})

	events := s.turn("$ cat {tag,short,public}/version; ls -A empty")
	equal(t, "the workspace", events.of("agent.tool_result").texts(), []string{"one\nside\ntwo\n.git\n"})
	equal(t, "the errors", events.of("session.error").each("error.type"), []string{"repository_authentication_error"})
	contains(t, events.of("session.error").last().Raw, "follows no redirect")
}

func TestACloneSurvivesTheServerAndTheSandbox(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := r.site()
	url := site.repository("public")
	reached, stall := make(chan struct{}), sync.Once{}
	site.HandleFunc("POST /git/public/git-upload-pack", func(w http.ResponseWriter, req *http.Request) {
		stall.Do(func() {
			close(reached)
			_, _ = io.Copy(io.Discard, req.Body)
			<-req.Context().Done()
		})
		site.serveGit(w, req)
	})
	s := r.serve().sessionWith(nil, nil, obj{"resources": list{repo(url, "", "mount_path", "/workspace")}})
	s.send(message("$ ls -A"))
	s.until(closes)
	<-reached
	r.restart(syscall.SIGKILL)
	s.reconnect()
	equal(t, "the workspace", said(s.untilIdle("end_turn").of("agent.tool_result")), ".git\nversion\n")

	s.sh("echo mine >version")
	s.sh("true") // which waits for the checkpoint
	s.signalGuest(syscall.SIGKILL)
	must(t, os.RemoveAll(s.folder()))
	s.turn("$ true")
	contains(t, s.sh("git diff"), "+mine")
}

func TestBadResourcesAreRefused(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	const url = "https://git.example.com/team/project.git"
	s := r.sessionWith(nil, nil, obj{"resources": list{repo(url, "")}})
	has(t, r.get(s.path).Get("resources.0"), obj{"mount_path": "/workspace/project"})
	create := func(fields obj) obj {
		fields["agent"] = r.get(s.path).Get("agent.id").Str
		fields["environment_id"] = r.environment()
		return fields
	}
	for words, resources := range map[string]list{
		"HTTPS address":        {repo("http://git.example.com/project", "")},
		"of a repository":      {repo("https://git.example.com/a/../b", "")},
		"must be a URL":        {repo("git@git.example.com:team/project", "")},
		"user or password":     {repo("https://me:password@git.example.com/project", "")},
		"control character":    {repo(url, "token\n")},
		"a path in /workspace": {repo(url, "", "mount_path", "/workspace/../etc")},
		"overlaps":             {repo(url, ""), repo(url, "", "mount_path", "project/inner")},
		"git allows":           {repo(url, "", "checkout", obj{"type": "branch", "name": "--upload-pack=x"})},
		"hexadecimal":          {repo(url, "", "checkout", obj{"type": "commit", "sha": "--orphan"})},
	} {
		r.refuses(400, words, "POST /v1/sessions", create(obj{"resources": resources}))
	}
	vault, _ := r.vaultWith()
	r.post("/v1/vaults/"+vault+"/archive", nil)
	r.refuses(400, "archived", "POST /v1/sessions", create(obj{"vault_ids": list{vault}}))
	r.refuses(404, "no vault", "POST /v1/sessions", create(obj{"vault_ids": list{"vlt_1"}}))

	resource := s.path + "/resources/" + r.all(s.path + "/resources").ids()[0]
	r.refuses(404, "no resource", "GET "+resource+"x", nil)
	r.refuses(400, "only its authorization_token", "DELETE "+resource, nil)
	r.post(s.path+"/archive", nil)
	r.refuses(400, "archived", "POST "+resource, obj{"authorization_token": "late"})
}
