package bedrock

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/model"
)

const region = "eu-west-1"

// isolate leaves the chain only what a test gives it, and returns the path of
// its config file.
func isolate(t *testing.T) string {
	for _, v := range os.Environ() {
		if name, _, _ := strings.Cut(v, "="); strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "ANTHROPIC_") {
			t.Setenv(name, "")
		}
	}
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", filepath.Join(dir, "credentials"))
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(dir, "config"))
	return filepath.Join(dir, "config")
}

func save(t *testing.T, path, content string) {
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T, cfg Config, h http.Handler) model.Provider {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	cfg.BaseURL = server.URL
	p, err := New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func signing(replies ...standin.Reply) *standin.Bedrock {
	return &standin.Bedrock{
		Messages: standin.New(standin.Config{Respond: standin.Sequence(replies...)}),
		Region:   region, KeyID: "AKIDTEST", Secret: "key-secret", SessionToken: "session-secret",
	}
}

func setCredentials(t *testing.T, secret string) {
	t.Setenv("AWS_ACCESS_KEY_ID", "AKIDTEST")
	t.Setenv("AWS_SECRET_ACCESS_KEY", secret)
	t.Setenv("AWS_SESSION_TOKEN", "session-secret")
}

func ask(t *testing.T, p model.Provider) (*model.Reply, error) {
	return p.Generate(t.Context(), &model.Request{
		Model:    "eu.anthropic.claude-haiku-4-5-20251001-v1:0",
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

func TestRequestsAreSignedWithTheEnvironmentsCredentials(t *testing.T) {
	isolate(t)
	t.Setenv("ANTHROPIC_API_KEY", "not-for-aws")
	t.Setenv("AWS_REGION", region)
	setCredentials(t, "key-secret")
	wantReply(t, serve(t, Config{}, signing()))
	wantError(t, serve(t, Config{Region: "us-east-1"}, signing()), model.Rejected, "bedrock:InvokeModelWithResponseStream")
	setCredentials(t, "wrong-secret")
	wantError(t, serve(t, Config{}, signing()), model.Rejected, "Authentication failed for [key]")
}

func TestAProfileIsReadAtEachUseUntilItWorks(t *testing.T) {
	path := isolate(t)
	p := serve(t, Config{Profile: "work"}, signing())
	wantError(t, p, model.Rejected, `no AWS profile "work"`)
	save(t, path, "[profile work]\noutput = json\n")
	wantError(t, p, model.Rejected, "AWS_REGION")
	const profile = "[profile work]\nregion = " + region + "\n"
	save(t, path, profile)
	wantError(t, p, model.Rejected, "the AWS chain has none")
	save(t, path, profile+"credential_process = echo process-secret\n")
	wantError(t, p, model.Rejected, "the AWS chain has none")
	save(t, path, profile+"aws_access_key_id = AKIDTEST\naws_secret_access_key = key-secret\naws_session_token = session-secret\n")
	wantReply(t, p)
}

func TestAConfiguredKeyOutranksTheEnvironments(t *testing.T) {
	isolate(t)
	s := signing()
	s.APIKey = "right-secret"
	t.Setenv("AWS_BEARER_TOKEN_BEDROCK", "wrong-secret")
	wantReply(t, serve(t, Config{Region: region, APIKey: "right-secret\n"}, s))
	wantError(t, serve(t, Config{Region: region}, s), model.Rejected, "Bedrock API key")
	t.Setenv("AWS_BEARER_TOKEN_BEDROCK", "right-secret")
	t.Setenv("AWS_REGION", region)
	wantReply(t, serve(t, Config{}, s))
}

func TestFailuresAreClassified(t *testing.T) {
	isolate(t)
	setCredentials(t, "key-secret")
	for exception, kind := range map[string]model.ErrorKind{
		"throttlingException": model.RateLimited, "validationException": model.Rejected,
		"modelStreamErrorException": model.Unavailable, "serviceUnavailableException": model.Unavailable,
	} {
		s := signing(standin.Reply{Blocks: []standin.Block{standin.Say("a b")}, After: 1, Fault: standin.ErrorEvent})
		s.Exception = exception
		wantError(t, serve(t, Config{Region: region}, s), kind, "")
	}
	for kind, e := range map[model.ErrorKind]*standin.Error{
		model.RateLimited: {Status: 429, Message: "Too many tokens, please wait before trying again."},
		model.Overflow:    {Status: 400, Message: "Input is too long for requested model."},
		model.Rejected:    {Status: 400, Message: "The provided model identifier is invalid."},
		model.Unavailable: {Status: 424, Message: "The model failed."},
	} {
		wantError(t, serve(t, Config{Region: region}, signing(standin.Reply{Error: e})), kind, e.Message)
	}
}

func TestABrokenFrameFailsOnlyTheAttempt(t *testing.T) {
	isolate(t)
	prelude := func(size, headers uint32) []byte {
		b := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, size), headers)
		return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
	}
	for _, body := range [][]byte{
		[]byte("not a frame at all"),
		append(prelude(19, 3), 1, 'a', 99, 0, 0, 0, 0), // an unknown type of header
		prelude(1<<32-1, 0),
		prelude(16, 1<<31),
	} {
		wantError(t, serve(t, Config{Region: region, APIKey: "key"}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/vnd.amazon.eventstream")
			_, _ = w.Write(body)
		})), model.Unavailable, "")
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	for want, cfg := range map[string]Config{
		"region":  {Region: "example.test/"},
		"address": {BaseURL: "nowhere"},
		"API key": {APIKey: "a\nb"},
	} {
		if _, err := New(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", want, err)
		}
	}
}
