package mcpjson

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/wakeful/wakeful/internal/wire"
)

func fileWith(server string) []byte { return []byte(`{"mcpServers": {"s": ` + server + `}}`) }

var samples = []struct{ server, want string }{
	{`{"command": "npx", "args": ["-y", "@playwright/mcp@latest"]}`, "stdio:npx -y @playwright/mcp@latest"},
	{`{"type": "stdio", "command": "a b", "args": ["", "$HOME; x"], "env": {}}`, `stdio:'a b' '' '$HOME; x'`},
	{`{"command": "x", "env": {"A": "${B:-c}/d"}}`, `stdio:env A="${B:-c}"/d x`},
	{`{"command": "x", "env": {"API_KEY": "s3cr3t"}}`, `stdio:env API_KEY="${API_KEY?is in no vault}" x API_KEY looks like a secret`},
	{`{"command": "x", "args": ["\u001b[2J\n\u202e"]}`, `stdio:x $'\x1b[2J\x0a\xe2\x80\xae'`},
	{`{"command": "x", "timeout": 5}`, `stdio:x the field "timeout" has no effect`},
	{`{"type": "http", "url": "${BASE:-https://example.com}/mcp", "headers": {"Authorization": "Bearer s3cr3t"}}`, "https://example.com/mcp its token comes from a vault"},
	{`{"type": "http", "url": "https://example.com/${SECRET}"}`, "no variable of yours is read"},
	{`{"type": "http", "url": "stdio:rm -r ."}`, "must begin with https://"},
	{`{"command": "x", "args": "-y"}`, "args must be a list of strings"},
	{`{"command": "x", "args": ["\u0000"]}`, "NUL"},
	{`{"command": "A=b x"}`, "must be only a program"},
	{`{"command": "x", "disabled": true}`, "it is disabled"},
	{`{}`, "it has no command"},
	{"{\n\"command\": \"x\",\n}", "line 3: invalid character"},
}

func describe(data []byte) string {
	servers, err := Parse(data)
	switch {
	case err != nil:
		return err.Error()
	case servers[0].Problem != nil:
		return servers[0].Problem.Error()
	}
	return strings.Join(append([]string{servers[0].URL}, servers[0].Notes...), " ")
}

func TestParse(t *testing.T) {
	t.Parallel()
	for _, sample := range samples {
		if got := describe(fileWith(sample.server)); !strings.Contains(got, sample.want) || strings.Contains(got, "s3cr3t") {
			t.Errorf("%s gives %s, want %s", sample.server, got, sample.want)
		}
	}
	if got := describe(append([]byte("\uFEFF"), fileWith(`{"command": "x"}`)...)); got != "stdio:x" {
		t.Errorf("a file with a byte order mark gives %s", got)
	}
}

func TestBashGivesAServerTheArgumentsOfTheFile(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("there is no bash")
	}
	const awkward = "a 'b' \"c\" \\ `d` $(e) $F * ~ ) # é\t!"
	args := []string{awkward, "${SET}", "x${UNSET:-" + awkward + "}y", "${SET:-a b}", "${UNSET:-}", "${UNSET:-a)b}", "${CLAUDE_PROJECT_DIR}x"}
	want := []string{awkward, "* 'set'", "x" + awkward + "y", "* 'set'", "", "a)b", "/x", ""}
	servers, err := Parse(fileWith(string(wire.JSON(map[string]any{"command": "printf", "args": append([]string{`%s\0`}, args...)}))))
	if err != nil {
		t.Fatal(err)
	}
	command, _ := servers[0].Command()
	bash := exec.CommandContext(t.Context(), "bash", "-c", command)
	bash.Dir = "/"
	bash.Env = []string{"SET=* 'set'"}
	output, err := bash.CombinedOutput()
	if got := strings.Split(string(output), "\x00"); err != nil || !slices.Equal(got, want) {
		t.Errorf("%s ends with %v and gives %q, want %q", command, err, got, want)
	}
}

func FuzzParse(f *testing.F) {
	for _, sample := range samples {
		f.Add(fileWith(sample.server))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		servers, _ := Parse(data)
		for _, server := range servers {
			if (server.Problem == nil) == (server.URL == "") {
				t.Errorf("a server has the URL %q and the problem %v", server.URL, server.Problem)
			}
			if strings.ContainsFunc(server.URL, func(r rune) bool { return !unicode.IsPrint(r) }) {
				t.Errorf("a user could not see all of %q", server.URL)
			}
		}
	})
}
