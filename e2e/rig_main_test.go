//go:build linux

package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/cli"
	"github.com/wakeful/wakeful/internal/testing/apispec"
	"github.com/wakeful/wakeful/internal/testing/testbin"
	"github.com/wakeful/wakeful/sandbox/local"
)

var (
	onPostgres = flag.Bool("postgres", false, "run every server on the PostgreSQL that WAKEFUL_TEST_POSTGRES names")
	noSandbox  = flag.Bool("no-sandbox", false, "if this machine cannot isolate a sandbox, run commands on the host and do not skip")

	binary      string
	programDir  string // holds the binary and the examples
	spec        *apispec.Spec
	noIsolation error // why this machine cannot isolate a sandbox, if it cannot
)

func TestMain(m *testing.M) {
	if given := os.Getenv(sdkWorkerVariable); given != "" {
		panic(runSDKWorker(items(gjson.Parse(given).Array()).each("@this")))
	}
	runtime.KeepAlive(cli.Main) // so that a change to the binary voids cached results
	// The tests mostly wait, so more can run at once than there are cores.
	_ = flag.Set("test.parallel", "12")
	debug.SetGCPercent(300)
	flag.Parse()

	var err error
	programDir, err = os.MkdirTemp("", "wakeful-e2e")
	if err == nil {
		defer os.RemoveAll(programDir)
		err = prepare(context.Background())
	}
	if err != nil {
		panic(err)
	}
	defer stopSharedServer()
	m.Run()
}

func prepare(ctx context.Context) (err error) {
	_, noIsolation = local.New(ctx, local.Config{Dir: filepath.Join(programDir, "probe")})
	if noIsolation != nil && !*noSandbox {
		fmt.Fprintln(os.Stderr, "The end-to-end tests will be skipped:", noIsolation)
	}
	binary, err = testbin.Build(ctx, programDir, "cmd/wakeful")
	if err != nil {
		return err
	}
	spec, err = apispec.Load(ctx)
	return err
}

var examples sync.Map // what builds each one once, by its name

// exampleProgram returns the path of a program under examples/.
func exampleProgram(t *testing.T, name string) string {
	t.Helper()
	build, _ := examples.LoadOrStore(name, sync.OnceValues(func() (string, error) {
		return testbin.Build(context.Background(), programDir, "examples/"+name)
	}))
	program, err := build.(func() (string, error))()
	must(t, err)
	return program
}

// needIsolation skips a test that makes no sense with -no-sandbox.
func needIsolation(t *testing.T) {
	t.Helper()
	if noIsolation != nil {
		t.Skip("this machine cannot isolate a sandbox:", noIsolation)
	}
}

// sandboxSetting returns WAKEFUL_SANDBOX for a rig. Commands run on the host only if that was asked for.
func sandboxSetting(t *testing.T) string {
	t.Helper()
	if noIsolation == nil {
		return ""
	}
	if !*noSandbox {
		t.Skipf("this machine cannot isolate a sandbox: %v\nTo run the tests' commands on the host instead: go test ./e2e -no-sandbox", noIsolation)
	}
	return "none"
}
