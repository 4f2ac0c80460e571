//go:build linux

package e2e

import (
	"context"
	"log/slog"
	"path/filepath"
	"sync"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/lib/environments"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
)

func TestAModelSeesATerminalAndAnOperatorTheBytes(t *testing.T) {
	t.Parallel()
	s := start(t).session()
	const bar = `printf '\e[32m10%%\r100%%\e[0m\n'`
	const raw = "\x1b[32m10%\r100%\x1b[0m\n"
	contains(t, s.sh(bar), "100%\n[Shown as a terminal would show it. The raw output is in ")
	equal(t, "the operator's output", s.operate("main", bar), raw)
}

func TestLooseInputsMeanTheSameToTheSDKsWorker(t *testing.T) {
	t.Parallel()
	r := team(t).serve()
	s, environment, key := r.hosted(obj{"tools": list{toolset()}})
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "file"), "one\nTwo\nthree\n")
	defer r.startSDKWorker(environment, key.key, dir)()
	use := func(tool string, input obj) string {
		s.send(message(call(tool, input)))
		return s.untilDone().answer()
	}

	line := use("read", obj{"file_path": "file", "offset": "2", "limit": 1})
	contains(t, line, "Two")
	lacks(t, line, "one", "three")
	contains(t, use("grep", obj{"pattern": "two", "-i": true}), `does not take "ignore_case"`)
	contains(t, use("bash", obj{"command": "echo $((6 * 7))", "timeout_ms": "50000", "description": "Multiply"}), "42")
}

// startSDKWorker runs the Go SDK's worker in this process, on a folder.
func (r *rig) startSDKWorker(environment, key, dir string) (stop func()) {
	client := anthropic.NewClient(option.WithoutEnvironmentDefaults(), option.WithBaseURL(r.url), option.WithHTTPClient(r.http))
	worker := environments.NewEnvironmentWorker(client, environments.EnvironmentWorkerOptions{
		EnvironmentID: environment, EnvironmentKey: key, Workdir: dir, Logger: slog.New(slog.DiscardHandler),
	})
	ctx, cancel := context.WithCancel(context.Background())
	var working sync.WaitGroup
	working.Go(func() { _ = worker.Run(ctx) })
	return func() {
		cancel()
		working.Wait()
	}
}
