//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/tidwall/gjson"
)

// demo runs the command among settings that would break it if it read them. It
// returns what checks that nothing is left, once the count is under way.
func demo(t *testing.T, flags ...string) (_ *process, leavesNothing func()) {
	t.Helper()
	r, temp := newRig(t), t.TempDir()
	r.env["TMPDIR"] = temp
	r.env["WAKEFUL_SANDBOX_MEMORY"] = "none at all"
	writeFile(t, filepath.Join(r.home, ".config", "wakeful", "config.yaml"), "no-such-setting: 1")
	p := r.wakeful(append([]string{"demo"}, flags...)...)
	t.Cleanup(func() { p.signal(os.Interrupt) })

	p.await("  1 2 ")
	locks, _ := filepath.Glob(filepath.Join(temp, "*", "data", "sandboxes", "sbx*", "lock"))
	equal(t, "the sandboxes", len(locks), 1)
	hand := int(gjson.Get(readFile(t, locks[0]), "PID").Int())
	return p, func() {
		t.Helper()
		equal(t, "the sandbox is alive", isAlive(hand), false)
		for _, server := range regexp.MustCompile(`as process (\d+)`).FindAllStringSubmatch(p.stdout.String(), -1) {
			pid, _ := strconv.Atoi(server[1])
			equal(t, "a server is alive", isAlive(pid), false)
		}
		files, _ := filepath.Glob(filepath.Join(temp, "*"))
		equal(t, "the files left", files, nil)
		equal(t, "the user's data directory exists", exists(r.data), false)
	}
}

func TestTheDemo(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	p, leavesNothing := demo(t)
	status := p.wait()
	contains(t, p.stdout.String(), "Sandbox local", ": killed.", "A new server", "10 11 12 13 14 15 16 17 18 19 20",
		"✓ The command ran once", "✓ Its whole output", "✓ The shell's variable", "✓ Its background job")
	equal(t, "the exit status", status, 0)
	leavesNothing()
}

func TestCtrlCEndsTheDemoCleanly(t *testing.T) {
	t.Parallel()
	for name, at := range map[string]string{"with a server": "  1 2 ", "with none": "No server is running"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, leavesNothing := demo(t, "--sandbox", "none")
			p.await(at)
			equal(t, "the exit status", p.signal(os.Interrupt), 1)
			equal(t, "the complaint", p.stderr.String(), "wakeful: interrupted\n")
			leavesNothing()
		})
	}
}

func TestTheDemoPassesOnWhyItsServerDoesNotStart(t *testing.T) {
	t.Parallel()
	r, temp := newRig(t), t.TempDir()
	r.env["TMPDIR"] = temp
	p, server := r.wakeful("demo", "--sandbox", "cardboard"), r.wakeful("serve", "--sandbox", "cardboard")
	equal(t, "the exit statuses", list{p.wait(), server.wait()}, list{1, 1})
	equal(t, "the complaint", p.stderr.String(), server.stderr.String())
	files, _ := filepath.Glob(filepath.Join(temp, "*"))
	equal(t, "the files left", files, nil)
}
