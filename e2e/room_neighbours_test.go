//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/testing/testsize"
)

func TestByDefaultOneWorkspaceCannotFillTheDiskForAnother(t *testing.T) {
	t.Parallel()
	megabytes := testsize.Pick(32, 400)
	operator := onTinyDisk(t, fmt.Sprint(megabytes, "m")).serve()
	has(t, operator.get("/wakeful/v1/storage"), obj{"quota_bytes": 100 << 30}) // alone, it has no one to harm
	team, _ := operator.newKey(obj{"workspace": "team"})
	has(t, team.get("/wakeful/v1/storage"), obj{"quota_bytes": megabytes << 19, "default_quota": true})

	memories := "/v1/memory_stores/" + team.create("/v1/memory_stores", obj{"name": "m"}) + "/memories"
	note := func(n int) obj { return obj{"path": fmt.Sprint("/", n), "content": strings.Repeat("x", 100_000)} }
	for n := 0; team.usedBytes() < int64(megabytes)<<19; n++ {
		team.post(memories, note(n))
	}
	team.refuses(400, "storage_quota_exceeded", "POST "+memories, note(-1))

	operator.session().stillWorks()
	has(t, operator.post("/wakeful/v1/workspaces/team/storage", obj{"quota_bytes": 1 << 30}), obj{"quota_bytes": 1 << 30})
}

func TestChangesThatNeedNoRoomAddNothingPastTheQuota(t *testing.T) {
	t.Parallel()
	r := start(t)
	repository := obj{"type": "github_repository", "url": "https://git.example/a/b", "authorization_token": "leaked-token"}
	created := r.post("/v1/sessions", obj{"agent": r.agent("a", nil), "environment_id": r.environment(), "resources": list{repository}})
	path := "/v1/sessions/" + created.Get("id").Str
	archive := "/v1/agents/" + r.agent("large", obj{"system": strings.Repeat("x", 90_000)}) + "/archive"
	r.post("/wakeful/v1/workspaces/default/storage", obj{"quota_bytes": 1 << 20})

	for n := range 30 {
		r.post(archive, nil, option.WithHeader("Idempotency-Key", fmt.Sprint(n)))
	}
	if used := r.usedBytes(); used > 2<<20+100_000 {
		t.Errorf("kept replies have brought the workspace to %d bytes", used)
	}
	r.post(path+"/resources/"+created.Get("resources.0.id").Str, obj{"authorization_token": "fresh-token"})
	once := option.WithHeader("Idempotency-Key", "delete")
	equal(t, "a repeated delete", r.do("DELETE "+path, nil, once).Raw, r.do("DELETE "+path, nil, once).Raw)
}

// The API's file allows this route only one type of error for a 503.
func TestASkillsUploadMeetsAnOutage(t *testing.T) {
	t.Parallel()
	r := onSQLite(t)
	pid := r.server.cmd.Process.Pid
	var usual unix.Rlimit
	must(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &usual))
	// That leaves room to spool the upload, and none in the write-ahead log.
	must(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 4096, Max: usual.Max}, nil))
	body, contentType := form([3]string{"files", "small/SKILL.md", "---\nname: small\ndescription: A skill\n---\n"})
	r.refuses(503, "storage is unavailable", "POST /v1/skills", body, contentType)
	must(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &usual, nil))
}
