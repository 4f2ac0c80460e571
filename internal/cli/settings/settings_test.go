package settings

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

// load reads settings from a file, variables and flags, and from nothing of
// this machine's.
func load(t *testing.T, file string, env map[string]string, args ...string) (*Settings, error) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "WAKEFUL_") || strings.HasPrefix(name, "ANTHROPIC_") {
			t.Setenv(name, "")
		}
	}
	for name, value := range env {
		t.Setenv(name, value)
	}
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	s := New(flags)
	if err := flags.Parse(append(args, "--config", path)); err != nil {
		return nil, err
	}
	return s, s.Load()
}

func TestFlagsBeatVariablesBeatTheFile(t *testing.T) {
	s, err := load(t,
		"\uFEFFlisten: file\r\nsandbox_grace: 1s\r\nsandbox-memory: 1.5 GiB\r\ndata: state\r\nscript: [a.yaml, /b.yaml]\r\nsandbox-mount: /file\r\n",
		map[string]string{"WAKEFUL_LISTEN": "variable", "WAKEFUL_SANDBOX_GRACE": "2s", "WAKEFUL_SANDBOX_MOUNT": "/a:/b"},
		"--listen", "flag")
	if err != nil {
		t.Fatal(err)
	}
	dir := filepath.Dir(s.ConfigFile)
	if s.Listen != "flag" || s.SandboxGrace != 2*time.Second || s.sandboxMemory != 3<<29 || s.DataDir != filepath.Join(dir, "state") ||
		!slices.Equal(s.sandboxMounts, []string{"/a", "/b"}) || !slices.Equal(s.scripts, []string{filepath.Join(dir, "a.yaml"), "/b.yaml"}) {
		t.Errorf("got %+v", s)
	}
}

func TestTheFileCanNarrowAPrivateDestination(t *testing.T) {
	s, err := load(t, "allow-private:\n  - 10.0.0.0/8\n  - host: wiki:443\n    workspace: research\n    purpose: mcp\n", nil)
	want := destinations{{Host: "10.0.0.0/8"}, {Host: "wiki:443", Workspace: "research", Purpose: "mcp"}}
	if err != nil || !slices.Equal(s.allowPrivate, want) {
		t.Errorf("got %v and %v, want %v", s.allowPrivate, err, want)
	}
}

func TestABadFileIsRefusedWithItsLine(t *testing.T) {
	for file, want := range map[string]string{
		"listen: a\nlisen: b":        `line 2: "lisen" is not a setting`,
		"api-key: a\napi_key: b":     `line 2: "api_key" is set twice`,
		"```yaml\nlisten: a":         "line 1 is a Markdown fence",
		"listen: [a, b]":             `line 1: "listen" must be a single value`,
		"sandbox-grace: 10":          `line 1: "sandbox-grace" cannot be set: "10" is not a valid duration`,
		"sandbox-memory: 1,5GB":      `"1,5GB" is not a valid size`,
		"listen=a":                   "line 1: write each setting as",
		"listen: a\n---\nlisten: b":  "a second document",
		"sandbox: vagrant":           `"vagrant" is not a provider`,
		"anthropic-base-url: a.b:80": "must be a URL",
		"sandbox-env:\n  TZ: UTC":    "must be a list, with lines such as `- NAME=VALUE`",

		"allow-private:\n- *.corp.example":                "line 2 begins with * or [",
		"allow-private:\n- [fd00::5]:443":                 "line 2 begins with * or [",
		"allow-private: [{host: a, workspace: Research}]": "line 1: workspace: must be 1 to 64 of a-z",
		"allow-private: [{host: a, workspace: }]":         "each once and with one value",
		"allow-private: [{host: a, purpos: mcp}]":         "takes host, workspace and purpose",
		"allow-private: [{host: a, purpose: git}]":        `"git" is not a purpose`,
	} {
		if _, err := load(t, file, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}

func TestACollectorsLoginIsRefusedAndNotDropped(t *testing.T) {
	_, err := load(t, "otlp-endpoint: http://user:hunter2@127.0.0.1:4318", nil)
	if err == nil || !strings.Contains(err.Error(), "OTEL_EXPORTER_OTLP_HEADERS") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestSecretsAreNotFlags(t *testing.T) {
	if _, err := load(t, "", nil, "--api-key", "k"); err == nil {
		t.Error("--api-key was accepted")
	}
	const address = "https://user:hunter2@search.example/?engines=wikipedia"
	for _, name := range []string{"web-search", "anthropic-base-url", "openai-base-url", "url"} {
		_, err := load(t, "", nil, "--"+name, address)
		if err == nil || !strings.Contains(err.Error(), "--"+name+" must not hold a password") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("--%s with a password: got %v", name, err)
		}
	}
	_, inVariable := load(t, "", map[string]string{"WAKEFUL_WEB_SEARCH": address})
	_, inFile := load(t, "web-search: "+address, map[string]string{"WAKEFUL_WEB_SEARCH": ""})
	if inVariable != nil || inFile != nil {
		t.Errorf("a password in the variable: %v; in the file: %v", inVariable, inFile)
	}
}

func FuzzSettingsFile(f *testing.F) {
	f.Add("listen: a\nscript:\n  - &x b\n  - *x\nsandbox-memory: 1GiB\n---\n")
	f.Add(modelsFile)
	f.Fuzz(func(t *testing.T, file string) {
		s := New(pflag.NewFlagSet("", pflag.ContinueOnError))
		if err := s.fromYAML([]byte(file), "/dir"); err != nil {
			return
		}
		for _, path := range s.scripts {
			if path != "" && !filepath.IsAbs(path) {
				t.Errorf("%q is not resolved", path)
			}
		}
	})
}
