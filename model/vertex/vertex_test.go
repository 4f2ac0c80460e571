package vertex

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/model"
)

// serve returns settings for a service that is h. The chain ends at the file
// that the environment names, so it never comes to the metadata service.
func serve(t *testing.T, h http.Handler) Config {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "credentials.json")
	save(t, path, standin.VertexCredentials(server.URL))
	t.Setenv("HOME", t.TempDir())
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", path)
	t.Setenv("GCE_METADATA_HOST", server.Listener.Addr().String())
	t.Setenv("GOOGLE_CLOUD_PROJECT", "")
	return Config{Project: "acme", CredentialsFile: path, BaseURL: server.URL}
}

func save(t *testing.T, path string, content []byte) {
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
}

func service() *standin.Vertex {
	return &standin.Vertex{Messages: standin.New(standin.Config{}), Project: "acme", Region: "global", Token: "token-secret"}
}

func open(t *testing.T, cfg Config) model.Provider {
	p, err := New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func ask(t *testing.T, p model.Provider) (*model.Reply, error) {
	return p.Generate(t.Context(), &model.Request{
		Model:    "claude-haiku-4-5@20251001",
		Messages: []model.Message{{Role: model.User, Content: []json.RawMessage{[]byte(`{"type":"text","text":"hi"}`)}}},
	}, nil)
}

func wantReply(t *testing.T, p model.Provider) {
	t.Helper()
	if reply, err := ask(t, p); err != nil || reply.Stop != model.EndTurn || reply.Window != 200_000 {
		t.Fatalf("got %+v, %v", reply, err)
	}
}

func wantError(t *testing.T, p model.Provider, kind model.ErrorKind, text string) {
	t.Helper()
	_, err := ask(t, p)
	if e, ok := errors.AsType[*model.Error](err); !ok || e.Kind != kind || !strings.Contains(e.Message, text) || strings.Contains(e.Message, "-secret") {
		t.Errorf("got %#v, want %s with %q and no secret", err, kind, text)
	}
}

func TestATokenIsFetchedAtFirstUseAndKept(t *testing.T) {
	s := service()
	cfg := serve(t, s)
	cfg.Project = ""
	cfg.CredentialsFile = ""
	t.Setenv("ANTHROPIC_API_KEY", "not-for-google")
	p := open(t, cfg)
	if info, ok := p.Describe("claude-opus-5-6"); !ok || !info.NoInferenceGeo || s.Issued.Load() != 0 {
		t.Errorf("got %+v after %d tokens", info, s.Issued.Load())
	}
	if info, _ := p.Describe("claude-opus-5-5"); info.Fast {
		t.Error("a cloud offers the fast speed")
	}
	wantError(t, p, model.Rejected, "GOOGLE_CLOUD_PROJECT")
	t.Setenv("GOOGLE_CLOUD_PROJECT", "acme")
	wantReply(t, p)
	wantReply(t, p)
	if n := s.Issued.Load(); n != 1 {
		t.Errorf("fetched %d tokens", n)
	}
}

func TestAnExpiredTokenIsRenewedAndAnOutageRetried(t *testing.T) {
	first, second := service(), service()
	first.Lifetime = 1
	second.Token = "new-secret" // within the library's margin
	var current atomic.Pointer[standin.Vertex]
	p := open(t, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s := current.Load(); s != nil {
			s.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})))
	current.Store(first)
	wantReply(t, p)
	current.Store(nil)
	wantError(t, p, model.Unavailable, "status 503")
	current.Store(second)
	wantReply(t, p)
}

func TestBadCredentialsSayWhatToFix(t *testing.T) {
	cfg := serve(t, service())
	p, good := open(t, cfg), standin.VertexCredentials(cfg.BaseURL)
	for content, want := range map[string]string{
		"file-secret":            "not Google's JSON",
		`{"type":"type-secret"}`: "not Google's JSON",
		`{"type":"service_account","private_key":"key-secret","token_uri":"` + cfg.BaseURL + `/token"}`: "the key is unusable",
		string(bytes.Replace(good, []byte("refresh-secret"), []byte("revoked-secret"), 1)):              "invalid_grant",
	} {
		save(t, cfg.CredentialsFile, []byte(content))
		wantError(t, p, model.Rejected, want)
	}
	if err := os.Remove(cfg.CredentialsFile); err != nil {
		t.Fatal(err)
	}
	wantError(t, p, model.Rejected, "no such file")
	wantError(t, open(t, Config{BaseURL: cfg.BaseURL}), model.Rejected, "gcloud auth")
	save(t, cfg.CredentialsFile, good)
	wantReply(t, p)
}

func TestGooglesOwnErrorsAreRead(t *testing.T) {
	issuer, other := service(), service()
	other.Token = "another"
	mux := http.NewServeMux()
	mux.Handle("/token", issuer)
	mux.Handle("/", other)
	wantError(t, open(t, serve(t, mux)), model.Rejected, "invalid authentication credentials: Bearer [key]")

	cfg := serve(t, service())
	cfg.Region = "us-east5"
	wantError(t, open(t, cfg), model.Rejected, "enabled in that region")
}

func TestASilentTokenServiceIsNotWaitedFor(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	cfg := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-release }))
	cfg.ByteTimeout = 20 * time.Millisecond
	wantError(t, open(t, cfg), model.Unavailable, "sent nothing")
}

func TestBadSettingsAreRefused(t *testing.T) {
	for want, cfg := range map[string]Config{
		"region":  {Region: "example.test/"},
		"project": {Project: "a/b"},
		"address": {BaseURL: "http://127.0.0.1/gateway"},
	} {
		if _, err := New(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", want, err)
		}
	}
}
