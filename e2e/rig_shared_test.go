//go:build linux

package e2e

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

// shared is the server of the tests that need only its API. The first of them starts it.
var shared struct {
	sync.Mutex
	home   string
	model  *standin.Server
	server *process
}

// startTenant is start for a test that only calls the API, and runs no command.
// It returns an admin's client of a new workspace on the shared server.
func startTenant(t *testing.T) *rig {
	t.Helper()
	if *onPostgres {
		return start(t) // a schema lasts only as long as one test
	}
	server := sharedServer(t)
	server.await(bannerEnd)
	t.Cleanup(func() {
		server.checkLog()
		checkRefusals(t, shared.model)
	})
	operator := &rig{t: t, data: dataIn(shared.home), http: checkedClient(t)}
	operator.connect(server.url())
	admin, _ := operator.newKey(obj{"workspace": ids.New("test"), "role": "admin"})
	return admin
}

// sharedServer returns the server's process, as one whose failures are this test's.
func sharedServer(t *testing.T) *process {
	t.Helper()
	sandbox := sandboxSetting(t)
	shared.Lock()
	defer shared.Unlock()
	if shared.server == nil {
		shared.home = filepath.Join(programDir, "shared")
		shared.model = standin.New(standin.Config{Key: modelKey, Respond: standin.Sequence()})
		service := httptest.NewServer(shared.model) // which ends with the test binary
		r := &rig{env: baseEnv(shared.home, service.URL, sandbox)}
		shared.server = spawn(t, binary, r.environ(), []string{"serve", "--listen", "127.0.0.1:0"})
	}
	return &process{t: t, child: shared.server.child}
}

func stopSharedServer() {
	if shared.server != nil {
		_ = shared.server.cmd.Process.Signal(os.Kill) // it may have exited already
		<-shared.server.exited
	}
}
