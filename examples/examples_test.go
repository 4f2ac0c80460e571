// Package examples_test runs each example as a user would, against a real server.
package examples_test

import (
	"cmp"
	"context"
	"flag"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/testing/testbin"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/anthropic"
	"github.com/wakeful/wakeful/model/scripted"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/local"
)

func TestMain(m *testing.M) {
	// One at a time, these would get little of a machine that the end-to-end tests keep busy.
	_ = flag.Set("test.parallel", "8")
	m.Run()
}

func TestGo(t *testing.T) {
	t.Parallel()
	program, err := testbin.Build(t.Context(), t.TempDir(), "examples/go")
	must(t, err)
	testExample(t, program)
}

func TestTypeScript(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("typescript/node_modules/@anthropic-ai/sdk"); err != nil {
		t.Skip("the TypeScript SDK is not installed: run `npm ci` in examples/typescript")
	}
	testExample(t, "npm", "--prefix=typescript", "--silent", "--no-update-notifier", "start", "--")
}

func TestPython(t *testing.T) {
	t.Parallel()
	python := cmp.Or(os.Getenv("EXAMPLES_PYTHON"), "python3")
	if _, err := run(t, nil, python, "-c", "import anthropic"); err != nil {
		t.Skipf("%s cannot import the Python SDK (%v): set EXAMPLES_PYTHON to an interpreter that can", python, err)
	}
	testExample(t, python, "python/main.py")
}

func testExample(t *testing.T, command ...string) {
	const defaultWork = `\[bash\] .*hello.txt.*\n\[bash\] .*"wc -w hello.txt".*\nHello from /workspace\n+3 hello.txt\n$`
	for _, tc := range []struct {
		name   string
		claude func(*standin.Request) standin.Reply // nil for a server with no model key
		args   []string
		want   string
		fails  bool
	}{
		{name: "with no model key", want: `^session sesn_\w+, model scripted\n` + defaultWork},
		{name: "with a model key", claude: standin.Shell, want: `^session sesn_\w+, model claude-\S+\n` + defaultWork},
		{
			name: "with a model and a task", claude: standin.Shell,
			args: []string{"--model", "claude-haiku-4-5", "$ expr 40 + 2"},
			want: `model claude-haiku-4-5\n\[bash\] .*"expr 40 \+ 2".*\n42\n$`,
		},
		{
			name: "when the model fails", claude: standin.Sequence(standin.Fail(http.StatusBadRequest, "not today")),
			want: `error: .*not today`, fails: true,
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			output, err := run(t, serve(t, tc.claude), slices.Concat(command, tc.args)...)
			if (err != nil) != tc.fails || !regexp.MustCompile(tc.want).MatchString(output) {
				t.Errorf("ended with %v and printed\n%s\nwant failure %t and %s", err, output, tc.fails, tc.want)
			}
		})
	}

	t.Run("with no base URL", func(t *testing.T) {
		t.Parallel()
		// Should the guard break, having no key and this proxy keep the SDK at home.
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			t.Errorf("the example tried to reach %s", r.Host)
			w.WriteHeader(http.StatusForbidden)
		}))
		defer proxy.Close()
		output, err := run(t, []string{"HTTPS_PROXY=" + proxy.URL}, command...)
		if err == nil || !regexp.MustCompile(`^[Ss]et ANTHROPIC_BASE_URL .*\n$`).MatchString(output) {
			t.Errorf("ended with %v and printed\n%s\nwant a refusal", err, output)
		}
	})
}

// run runs a command that sees none of this machine's keys or settings.
func run(t *testing.T, env []string, command ...string) (string, error) {
	// This only ends a hang. Beside the end-to-end tests on two cores, Python's imports alone can take a minute.
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	home := t.TempDir()
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + home}, env...)
	cmd.WaitDelay = 10 * time.Second
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// serve starts a server for the length of a test, and returns the variables
// that point an SDK at it.
func serve(t *testing.T, claude func(*standin.Request) standin.Reply) []string {
	keyless, err := scripted.New(scripted.Config{})
	must(t, err)
	models := map[string]model.Provider{"scripted": keyless}
	if claude != nil {
		standIn := httptest.NewServer(standin.New(standin.Config{Respond: claude}))
		t.Cleanup(standIn.Close)
		models[""] = anthropic.New(anthropic.Config{APIKey: "stand-in", BaseURL: standIn.URL})
	}
	server, err := wakeful.Open(t.Context(), wakeful.Config{
		DataDir: t.TempDir(), Models: models, Sandbox: sandboxes(t), Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	})
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	served := make(chan error, 1)
	go func() { served <- server.Serve(t.Context(), listener) }()
	t.Cleanup(func() { must(t, <-served) })
	return []string{"ANTHROPIC_BASE_URL=http://" + listener.Addr().String(), "ANTHROPIC_API_KEY=" + server.APIKey()}
}

// sandboxes opens isolated sandboxes that end with the test.
func sandboxes(t *testing.T) func(context.Context, string) (sandbox.Provider, error) {
	probe := exec.Command("unshare", "--user", "--map-root-user", "--mount", "--pid", "--net", "--fork", "--mount-proc", "true")
	if output, err := probe.CombinedOutput(); err != nil {
		t.Skipf("the sandbox needs user namespaces: %v: %s", err, output)
	}
	return func(ctx context.Context, dir string) (sandbox.Provider, error) {
		provider, err := local.New(ctx, local.Config{Dir: dir})
		if err != nil {
			return nil, err
		}
		t.Cleanup(func() {
			folders, err := fs.Glob(os.DirFS(dir), "sbx_*")
			must(t, err)
			for _, folder := range folders {
				must(t, provider.Destroy(context.Background(), folder))
			}
		})
		return provider, nil
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
