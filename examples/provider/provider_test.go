//go:build linux

// These tests use only public packages, as those of another module would.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/backend"
	"github.com/wakeful/wakeful/sandbox/sandboxtest"
	"github.com/wakeful/wakeful/session"
)

func TestSuite(t *testing.T) {
	t.Parallel()
	provider := backend.NewProvider(processes{dir: shortDir(t)})
	sandboxtest.Run(t, func(*testing.T) sandbox.Provider { return provider })
}

// counting wraps a provider and its hands, and knows nothing of what they can do.
type counting struct {
	sandbox.Provider
	calls *atomic.Int64
}

func (c counting) Provision(ctx context.Context, spec sandbox.Spec) (sandbox.Hand, error) {
	hand, err := c.Provider.Provision(ctx, spec)
	if err != nil {
		return nil, err
	}
	return countingHand{hand, c.calls}, nil
}

type countingHand struct {
	sandbox.Hand
	calls *atomic.Int64
}

func (h countingHand) Execute(ctx context.Context, call sandbox.Call) (sandbox.Result, error) {
	h.calls.Add(1)
	return h.Hand.Execute(ctx, call)
}

func TestASessionGetsAMountTheProxyAndACheckpoint(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("the sandbox needs curl")
	}
	t.Run("plain", func(t *testing.T) {
		testSession(t, func(p sandbox.Provider) sandbox.Provider { return p })
	})
	t.Run("wrapped", func(t *testing.T) {
		var calls atomic.Int64
		testSession(t, func(p sandbox.Provider) sandbox.Provider { return counting{p, &calls} })
		if calls.Load() != 3 {
			t.Errorf("the wrapper saw %d calls, want 3", calls.Load())
		}
	})
}

func testSession(t *testing.T, wrap func(sandbox.Provider) sandbox.Provider) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "from the site")
	}))
	defer site.Close()
	// Only the proxy knows this name for the server's machine.
	host := strings.Replace(site.Listener.Addr().String(), "127.0.0.1", "host.wakeful.internal", 1)

	cfg, err := config(shortDir(t))
	must(t, err)
	cfg.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	cfg.Network.AllowPrivate = []wakeful.Destination{{Host: host}}
	guests := processes{dir: shortDir(t)}
	cfg.Sandbox = func(context.Context, string) (sandbox.Provider, error) {
		return wrap(backend.NewProvider(guests)), nil
	}
	t.Cleanup(func() { destroyAll(t, guests) })
	server, client := start(t, cfg)
	id := newSession(t, client, "from the upload\n")

	turn(t, client, id, "$ touch first; cat ../state/mnt/session/uploads/*.txt", "from the upload")
	awaitCheckpoint(t, server, id, 1)
	// The proxy's variables must be there, or curl would look the name up itself.
	turn(t, client, id, `$ curl -sS --proxy "${http_proxy:?}" http://`+host+` | tee fetched`, "from the site")
	awaitCheckpoint(t, server, id, 2)
	destroyAll(t, guests)
	turn(t, client, id, "$ cat fetched", "from the site")
}

// start runs a server for the length of a test.
func start(t *testing.T, cfg wakeful.Config) (*wakeful.Server, *anthropic.Client) {
	server, err := wakeful.Open(t.Context(), cfg)
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	served := make(chan error, 1)
	go func() { served <- server.Serve(t.Context(), listener) }()
	t.Cleanup(func() { must(t, <-served) })
	client := anthropic.NewClient(
		option.WithoutEnvironmentDefaults(),
		option.WithBaseURL("http://"+listener.Addr().String()),
		option.WithAPIKey(server.APIKey()))
	return server, &client
}

// newSession returns the id of a session that has one uploaded file.
func newSession(t *testing.T, client *anthropic.Client, content string) string {
	ctx := t.Context()
	file, err := client.Beta.Files.Upload(ctx, anthropic.BetaFileUploadParams{File: anthropic.File(strings.NewReader(content), "note.txt", "text/plain")})
	must(t, err)
	agent, err := client.Beta.Agents.New(ctx, anthropic.BetaAgentNewParams{
		Name:  "agent",
		Model: anthropic.BetaManagedAgentsModelConfigParams{ID: "scripted"},
		Tools: []anthropic.BetaAgentNewParamsToolUnion{{OfAgentToolset20260401: &anthropic.BetaManagedAgentsAgentToolset20260401Params{}}},
	})
	must(t, err)
	environment, err := client.Beta.Environments.New(ctx, anthropic.BetaEnvironmentNewParams{Name: "environment"})
	must(t, err)
	created, err := client.Beta.Sessions.New(ctx, anthropic.BetaSessionNewParams{
		Agent:         anthropic.BetaSessionNewParamsAgentUnion{OfString: anthropic.String(agent.ID)},
		EnvironmentID: environment.ID,
		Resources: []anthropic.BetaSessionNewParamsResourceUnion{
			{OfFile: &anthropic.BetaManagedAgentsFileResourceParams{FileID: file.ID, MountPath: anthropic.String("note.txt")}},
		},
	})
	must(t, err)
	return created.ID
}

// turn sends a message, and checks that a tool's result holds want.
func turn(t *testing.T, client *anthropic.Client, id, message, want string) {
	t.Helper()
	stream := client.Beta.Sessions.Events.StreamEvents(t.Context(), id, anthropic.BetaSessionEventStreamParams{})
	defer stream.Close()
	_, err := client.Beta.Sessions.Events.Send(t.Context(), id, anthropic.BetaSessionEventSendParams{
		Events: []anthropic.BetaManagedAgentsEventParamsUnion{{OfUserMessage: &anthropic.BetaManagedAgentsUserMessageEventParams{
			Content: []anthropic.BetaManagedAgentsUserMessageEventParamsContentUnion{{OfText: &anthropic.BetaManagedAgentsTextBlockParam{Text: message}}},
		}}},
	})
	must(t, err)
	var results strings.Builder
	for stream.Next() && stream.Current().Type != "session.status_idle" {
		if stream.Current().Type == "agent.tool_result" {
			results.WriteString(stream.Current().RawJSON())
		}
	}
	must(t, stream.Err())
	if !strings.Contains(results.String(), want) {
		t.Fatalf("%s gave %s, want %q in it", message, results.String(), want)
	}
}

// awaitCheckpoint returns once the log tells of so many. A checkpoint follows its turn's end.
func awaitCheckpoint(t *testing.T, server *wakeful.Server, id string, count int) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		saved, err := server.Log().Events(t.Context(), id, session.Query{Types: []string{session.CheckpointSaved}})
		must(t, err)
		if len(saved) >= count {
			return
		}
	}
	t.Fatalf("the session has fewer than %d checkpoints", count)
}

func destroyAll(t *testing.T, guests processes) {
	folders, err := os.ReadDir(guests.dir)
	must(t, err)
	for _, folder := range folders {
		must(t, guests.Destroy(context.Background(), folder.Name()))
	}
}

// shortDir is t.TempDir without the test's name, which could make a socket's path too long.
func shortDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "p")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return dir
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
