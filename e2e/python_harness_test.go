//go:build linux

package e2e

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

// A pythonHarness is a script on the package in clients/python, and the rig that it serves.
type pythonHarness struct {
	*rig
	name, script string
	python       string
	harnessKey   string
}

// newPythonHarness starts a server, and makes a key for the harness. It skips unless Python has the modules.
func newPythonHarness(t *testing.T, name, script string, modules ...string) *pythonHarness {
	t.Helper()
	python := cmp.Or(os.Getenv("EXAMPLES_PYTHON"), "python3")
	modules = append(modules, "httpx2")
	// Finding a module is far quicker than importing it.
	const find = "import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))"
	probe := exec.Command(python, slices.Concat([]string{"-c", find}, modules)...)
	probe.Env = []string{"PATH=" + os.Getenv("PATH")}
	if err := probe.Run(); err != nil {
		t.Skipf("%s lacks one of %v (%v): set EXAMPLES_PYTHON to an interpreter that has .ci/requirements.txt", python, modules, err)
	}

	r := newRig(t)
	r.respond = func(req *standin.Request) standin.Reply {
		if req.LastUserText() == "ramble" {
			return standin.Reply{Blocks: []standin.Block{standin.Say("And then")}, Stop: "max_tokens"}
		}
		return standin.Shell(req)
	}
	r.serve()
	client, _ := r.newKey(obj{"role": "harness", "harness": name})
	return &pythonHarness{rig: r, name: name, script: script, python: python, harnessKey: client.key}
}

func pythonExample(t *testing.T, name, file string, modules ...string) *pythonHarness {
	t.Helper()
	return newPythonHarness(t, name, "../clients/python/examples/"+file, modules...)
}

// launch starts a process of the harness, on this checkout's package.
func (h *pythonHarness) launch(args ...string) *process {
	h.t.Helper()
	source, err := filepath.Abs("../clients/python/src")
	must(h.t, err)
	env := []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + h.t.TempDir(), "PYTHONPATH=" + source,
		"WAKEFUL_URL=" + h.checkedURL(), "WAKEFUL_API_KEY=" + h.harnessKey,
	}
	return launch(h.t, h.python, env, slices.Concat([]string{h.script}, args))
}

func (h *pythonHarness) newSession(configs ...obj) *session {
	h.t.Helper()
	return h.sessionWith(obj{"metadata": obj{"wakeful.harness": "remote/" + h.name}, "tools": list{toolset(configs...)}}, nil, nil)
}

// survivesAKill ends one process in the middle of a command, and returns the one that took over.
func (h *pythonHarness) survivesAKill() *process {
	t := h.t
	first := h.launch()
	s := h.newSession()
	s.startGated("; echo after")
	first.signal(os.Kill)

	second := h.launch()
	writeFile(t, s.file("go"), "")
	events := s.untilIdle("end_turn")
	equal(t, "the results", events.of("agent.tool_result").texts(), []string{"before\nafter\n"})
	equal(t, "the answer", events.of("agent.message").texts(), []string{"before\nafter"})
	equal(t, "the runs", readFile(t, s.file("runs")), "ran\n")
	equal(t, "the model's requests", len(h.model.Requests()), 2)

	s.stillWorks()
	remembered := h.lastRequest().Messages
	equal(t, "the messages of both turns", len(remembered), 7)
	contains(t, encode(remembered[0]), "echo after")
	contains(t, encode(remembered[2]), `before\nafter`)
	return second
}

// replaysAfterAConfirmation needs a running process, whose handler the pause cancels inside a call.
func (h *pythonHarness) replaysAfterAConfirmation() {
	asked := len(h.model.Requests())
	s := h.newSession(obj{"name": "bash", "permission_policy": alwaysAsk})
	s.send(message("$ echo ran >> runs; cat runs"))
	s.send(confirmation(s.untilAsked()[0], "allow"))
	equal(h.t, "the answer", s.untilIdle("end_turn").answer(), "ran")
	equal(h.t, "the model's requests", len(h.model.Requests()), asked+2)
}

// failedTurn sends a message, and returns the error that ends its turn.
func (s *session) failedTurn(text string) string {
	s.t.Helper()
	s.send(message(text))
	return s.untilIdle("retries_exhausted").of("session.error").last().Get("error.message").Str
}

func TestThePlainPythonHarness(t *testing.T) {
	t.Parallel()
	h := pythonExample(t, "plain", "plain.py")
	p := h.survivesAKill()
	h.replaysAfterAConfirmation()

	t.Log("The process rides out a restart of the server.")
	asked := len(h.model.Requests())
	s := h.newSession()
	s.startGated("; echo after")
	h.restart(os.Kill)
	s.reconnect()
	writeFile(t, s.file("go"), "")
	equal(t, "the answer", s.untilIdle("end_turn").answer(), "before\nafter")
	equal(t, "the runs", readFile(t, s.file("runs")), "ran\n")
	equal(t, "the model's requests", len(h.model.Requests()), asked+2)

	t.Log("A lost lease cancels the handler, and the wake is replayed.")
	s = h.newSession()
	s.startGated("; echo after")
	h.expireLeases()
	p.await("dropped /sessions/" + s.id)
	writeFile(t, s.file("go"), "")
	equal(t, "the answer", s.untilIdle("end_turn").answer(), "before\nafter")
	equal(t, "the runs", readFile(t, s.file("runs")), "ran\n")

	t.Log("An interrupt ends the command, and its input comes again with the next message.")
	s = h.newSession()
	s.startGated("; echo after")
	s.send(interrupt)
	has(t, s.untilIdle("end_turn").of("agent.tool_result").last(), obj{"is_error": true})
	writeFile(t, s.file("go"), "")
	equal(t, "the answer", s.turn("Go on.").answer(), "before\nafter")

	t.Log("An exception becomes the turn's error.")
	contains(t, h.newSession().failedTurn("ramble"), "RuntimeError: the model stopped with max_tokens")

	equal(t, "the exit status", p.signal(syscall.SIGTERM), 0)
	lacks(t, p.stdout.String()+p.stderr.String(), h.harnessKey)
}

func TestThePythonPackage(t *testing.T) {
	t.Parallel()
	h := newPythonHarness(t, "edges", "testdata/python_harness.py", "anthropic")

	t.Log("Default keys hold for concurrent calls, a retry and a replay. SIGTERM releases the wake.")
	// The lease outlasts the test's patience. With room for only one wake, the process leaves no
	// claim behind that could take the wake again as it is released.
	first := h.launch("300", "1")
	s := h.newSession()
	s.send(message("replay"))
	first.await("timed out")
	writeFile(t, s.file("go"), "")
	first.await("waiting for a signal")
	equal(t, "the exit status", first.signal(syscall.SIGTERM), 0)
	second := h.launch("6", "2")
	equal(t, "the answer", s.untilIdle("end_turn").answer(), "3 results")
	equal(t, "the runs", slices.Sorted(strings.FieldsSeq(readFile(t, s.file("runs")))), []string{"gated", "other", "same", "same"})
	equal(t, "the memos and events", s.turn("recall").answer(), "['kept'] ['replay', 'recall']")

	t.Log("Anthropic's SDK reaches the model, and nothing else.")
	s = h.newSession()
	contains(t, s.failedTurn("sdk"), "only posts to the wake's model")
	equal(t, "the messages", s.history().of("agent.message").texts(), []string{"heard an echo"})

	t.Log("A handler's mistakes end the turn with an error.")
	contains(t, s.failedTurn("reuse"), "mine")
	contains(t, s.failedTurn("unencodable"), "cannot be kept as a memo", "set")
	contains(t, s.failedTurn("oversized"), "cannot be kept as a memo", "HTTP 4")

	t.Log("A heartbeat notices an interrupt, and a handler that swallows it is cancelled again.")
	s = h.newSession()
	s.send(message("stubborn"))
	s.until("agent.message")
	s.send(interrupt)
	second.await("cancelled again")
	equal(t, "the messages", s.history().of("agent.message").texts(), []string{"listening"})

	t.Log("Two wakes run at once, and a third waits.")
	crowd := []*session{h.newSession(), h.newSession(), h.newSession()}
	for _, s := range crowd[:2] {
		s.send(message("crowd"))
		s.awaitFile("runs")
	}
	crowd[2].send(message("crowd"))
	writeFile(t, crowd[0].file("go"), "")
	lacks(t, crowd[2].until("agent.message").answer(), "3 running")

	t.Log("A key that the server refuses ends the process.")
	h.harnessKey = "wakeful-unknown"
	refused := h.launch("6", "2")
	equal(t, "the exit status", refused.wait(), 1)
	contains(t, refused.stderr.String(), "HTTP 401")
	lacks(t, refused.stderr.String(), "Traceback", h.harnessKey)
}

func TestThePythonPackageHoldsNewEffectsInAReplay(t *testing.T) {
	t.Parallel()
	h := newPythonHarness(t, "edges", "testdata/python_harness.py")
	first := h.launch("300", "2")
	dated, overtaking := h.newSession(), h.newSession()
	dated.send(message("dated"))
	overtaking.send(message("overtaking"))
	dated.awaitFile("runs")
	overtaking.awaitFile("runs")
	equal(t, "the exit status", first.signal(syscall.SIGTERM), 0)
	writeFile(t, dated.file("go"), "")
	writeFile(t, overtaking.file("go"), "")
	h.launch("300", "2")

	t.Log("A prompt that differs ends the turn, before the model can ask for the command again.")
	contains(t, dated.untilIdle("retries_exhausted").of("session.error").last().Get("error.message").Str, "not deterministic")
	equal(t, "the runs", readFile(t, dated.file("runs")), "gated\n")
	equal(t, "the model's requests", len(h.model.Requests()), 1)

	t.Log("A new effect of another branch only waits.")
	equal(t, "the answer", overtaking.untilIdle("end_turn").answer(), "new")
	equal(t, "the runs", readFile(t, overtaking.file("runs")), "gated\n")
}

func TestTheLangGraphExample(t *testing.T) {
	t.Parallel()
	h := pythonExample(t, "langgraph", "with_langgraph.py", "langgraph", "langchain_openai")
	h.survivesAKill()
	h.replaysAfterAConfirmation()
}

func TestTheOpenAIAgentsExample(t *testing.T) {
	t.Parallel()
	h := pythonExample(t, "openai-agents", "with_openai_agents.py", "agents")
	h.survivesAKill()
	h.replaysAfterAConfirmation()
}
