package scripted

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/model"
)

const (
	introduction = "This is the scripted model, which is no AI. It runs each line that starts with \"$ \" " +
		"as a shell command and answers with the output: try \"$ uname -a\". For a real model, " +
		"set WAKEFUL_ANTHROPIC_API_KEY for the server and give the agent a Claude model."
	noBash = "This agent has no bash tool, so the scripted model cannot run commands. " +
		"Add the standard toolset to the agent's tools, with bash enabled."
)

// A shell is the responder that runs the user's "$ " lines, one per reply.
type shell struct {
	tools    []model.Tool
	commands []string // received and not yet run
	outputs  []string // received and not yet reported
}

func (s *shell) onUserText(text string) {
	for line := range strings.Lines(text) {
		if command, ok := strings.CutPrefix(strings.TrimSpace(line), "$ "); ok {
			s.commands = append(s.commands, strings.TrimSpace(command))
		}
	}
}

func (s *shell) onResult(output string) { s.outputs = append(s.outputs, output) }

func (s *shell) interrupt() {
	s.commands = nil
	s.outputs = nil
}

func (s *shell) save(at *position) {
	at.Waiting = s.commands
	at.Outputs = len(s.outputs) > 0
}

func (s *shell) restore(at *position) {
	if at == nil {
		return
	}
	s.commands = at.Waiting
	if at.Outputs {
		s.outputs = []string{outputGone}
	}
}

func (s *shell) next() []step {
	var answer string
	tool, hasShell := s.shellTool()
	switch {
	case len(s.commands) == 0 && len(s.outputs) == 0:
		answer = introduction
	case len(s.commands) == 0:
		answer = cmp.Or(strings.TrimRight(strings.Join(s.outputs, "\n"), " \t\r\n"), "(no output)")
	case !hasShell:
		answer = noBash
	default:
		command := s.commands[0]
		s.commands = s.commands[1:]
		return []step{{calls: []call{tool.call(command)}}}
	}
	s.commands = nil
	s.outputs = nil
	return []step{{say: answer}}
}

// A shellTool is a tool that runs the command in one field of its input.
type shellTool struct{ name, field string }

// scriptTool takes the place of all others in a session with async tools.
var scriptTool = shellTool{"run_script", "script"}

// shellTools are the standard one, which is OpenCode's too, those of Claude Code and Codex, and scriptTool.
var shellTools = []shellTool{{"bash", "command"}, {"Bash", "command"}, {"exec_command", "cmd"}, scriptTool}

func (s *shell) shellTool() (_ shellTool, found bool) {
	for _, tool := range shellTools {
		if slices.ContainsFunc(s.tools, func(t model.Tool) bool { return t.Name == tool.name }) {
			return tool, true
		}
	}
	return shellTool{}, false
}

func (t shellTool) call(command string) call {
	if t == scriptTool {
		command = "console.log(await tools.bash({command: " + quote(command) + "}))"
	}
	return call{tool: t.name, input: json.RawMessage(`{"` + t.field + `":` + quote(command) + `}`)}
}

func bash(command string) call { return shellTools[0].call(command) }

// quote returns s as a JSON string, with < > and & left readable.
func quote(s string) string {
	var b strings.Builder
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(s) // any string can be encoded
	return strings.TrimSuffix(b.String(), "\n")
}
