package scripts

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/brain/scripts/interpreter"
	"github.com/wakeful/wakeful/internal/wire/script"
)

func TestAProcessIsConfined(t *testing.T) {
	t.Parallel()
	// Unlike Go's own files, a duplicate stays open across exec.
	file, err := os.Create(filepath.Join(t.TempDir(), "inherited"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	inherited, err := syscall.Dup(int(file.Fd()))
	if err != nil {
		t.Fatal(err)
	}
	defer syscall.Close(inherited)

	s := open(t, NewPool(), "")
	evaluate(t, s, counter("s", 0))
	dir := fmt.Sprint("/proc/", idlePID(s, "s"))
	read := func(name string) string {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	if read("environ") != "" {
		t.Error("the process has an environment")
	}
	if target, _ := os.Readlink(fmt.Sprint(dir, "/fd/", inherited)); target == file.Name() {
		t.Error("the process has the server's file")
	}
	if limits := read("limits"); !regexp.MustCompile(`Max open files +0 +0`).MatchString(limits) {
		t.Errorf("the process can open files:\n%s", limits)
	}
	if nice, _ := strconv.Atoi(strings.Fields(read("stat"))[18]); nice < 10 {
		t.Errorf("the process has the niceness %d", nice)
	}
}

func TestALoopingProcessDiesWithItsParent(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	output, childOutput, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	var orders strings.Builder
	start := interpreter.Start{Kind: script.Tools, Source: `await tools.a(); for (;;);`, Limits: defaultLimits.process}
	start.Limits.StepCPU = time.Minute // no less than the deadline below
	for _, message := range []any{start, interpreter.Order{Logged: true}, interpreter.Order{Request: 1}} {
		if err := json.NewEncoder(&orders).Encode(message); err != nil {
			t.Fatal(err)
		}
	}
	// The shell stands in for the server. Its second command keeps it from replacing itself.
	parent := exec.CommandContext(t.Context(), "bash", "-c", `"$0" "$1"; true`, self, interpreter.Command)
	parent.Env = []string{}
	parent.Stdin = strings.NewReader(orders.String())
	parent.Stdout = childOutput
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	childOutput.Close()
	_ = output.SetReadDeadline(time.Now().Add(time.Minute))
	reports := bufio.NewScanner(output)
	if !reports.Scan() {
		t.Errorf("the first step has no report: %v", reports.Err())
	}
	_ = parent.Process.Kill()
	_ = parent.Wait()
	if reports.Scan() || reports.Err() != nil {
		t.Errorf("the process did not exit: %q, %v", reports.Text(), reports.Err())
	}
}
