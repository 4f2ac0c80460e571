//go:build linux

package e2e

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/wakeful/wakeful/internal/testing/apispec"
	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/testing/storetest"
	"github.com/wakeful/wakeful/sandbox/local"
)

const (
	modelKey = "sk-ant-stand-in"
	claude   = "claude-opus-5-6" // its thinking is signed over the whole prompt
)

// A rig is one installation of Wakeful: a home, a data directory, a model
// service and, once it serves, a server and a client.
type rig struct {
	t          *testing.T
	home, data string
	env        map[string]string // all that the binary gets; an empty value is left out
	firstStart bool              // the server gets no data directory with a migrated database, and makes its own

	model      *standin.Server
	respond    func(*standin.Request) standin.Reply
	generating atomic.Int32 // requests that are open at the stand-in

	server   *process
	flags    []string
	url, key string
	http     *http.Client // checks against the OpenAPI file, and sends no key
	sdk      anthropic.Client
}

// start returns a rig that is serving. Its model gives these replies, and after
// them runs a message's "$ " lines and answers with their output.
func start(t *testing.T, replies ...standin.Reply) *rig {
	t.Helper()
	return newRig(t, replies...).serve()
}

// newRig returns a rig whose env and respond can be changed before it serves.
func newRig(t *testing.T, replies ...standin.Reply) *rig {
	t.Helper()
	sandbox := sandboxSetting(t)
	r := &rig{t: t, home: t.TempDir(), respond: standin.Sequence(replies...)}
	r.data = dataIn(r.home)
	r.model = standin.New(standin.Config{Key: modelKey, Respond: func(req *standin.Request) standin.Reply { return r.respond(req) }})
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.generating.Add(1)
		defer r.generating.Add(-1)
		r.model.ServeHTTP(w, req)
	}))
	r.env = baseEnv(r.home, service.URL, sandbox)
	r.http = checkedClient(t)
	if *onPostgres {
		r.env["WAKEFUL_DATABASE"] = storetest.Postgres(t)
	}
	t.Cleanup(func() {
		service.Close()
		checkRefusals(t, r.model)
		r.destroySandboxes()
	})
	return r
}

func dataIn(home string) string { return filepath.Join(home, ".local", "share", "wakeful") }

func baseEnv(home, modelURL, sandbox string) map[string]string {
	return map[string]string{
		"HOME": home, "PATH": os.Getenv("PATH"),
		"GOGC":                       "400", // most processes then end before their first collection
		"GORACE":                     "atexit_sleep_ms=0",
		"WAKEFUL_ANTHROPIC_API_KEY":  modelKey,
		"WAKEFUL_ANTHROPIC_BASE_URL": modelURL,
		"WAKEFUL_DOCKER_HOST":        "unix://" + filepath.Join(home, "no-engine"), // never this machine's own
		"WAKEFUL_SANDBOX":            sandbox,
		"WAKEFUL_SANDBOX_GRACE":      "1m", // in case the tests are killed
	}
}

func checkedClient(t *testing.T) *http.Client {
	return &http.Client{Timeout: patience, Transport: &apispec.Transport{
		Spec: spec, Report: func(err error) { t.Error(err) },
		// A kept connection would be a dead one after a restart.
		Base: &http.Transport{DisableKeepAlives: true, ExpectContinueTimeout: patience},
	}}
}

func checkRefusals(t *testing.T, model *standin.Server) {
	for _, refusal := range model.Refusals() {
		t.Error("the model service refused a request:", refusal)
	}
}

// wakeful runs the binary in the rig's environment.
func (r *rig) wakeful(args ...string) *process {
	r.t.Helper()
	return launch(r.t, binary, r.environ(), args)
}

func (r *rig) environ() (env []string) {
	for name, value := range r.env {
		if value != "" {
			env = append(env, name+"="+value)
		}
	}
	return env
}

var bannerURL = regexp.MustCompile(`ANTHROPIC_BASE_URL=(\S+)`)

// bannerEnd is the last line of a server's banner.
const bannerEnd = "export ANTHROPIC_API_KEY="

func (p *process) url() string { return bannerURL.FindStringSubmatch(p.stdout.String())[1] }

// serve starts the server, on the port of the last one if there was one.
func (r *rig) serve(flags ...string) *rig {
	r.t.Helper()
	address := "127.0.0.1:0"
	if r.url != "" {
		address = strings.TrimPrefix(r.url, "http://")
	}
	if !r.firstStart && r.env["WAKEFUL_DATABASE"] == "" && !exists(r.data) {
		storetest.Migrated(r.t, r.data)
	}
	r.flags = flags
	r.server = r.wakeful(slices.Concat([]string{"serve", "--listen", address}, flags)...)
	r.server.await(bannerEnd)
	return r.connect(r.server.url())
}

// serveExample is serve for one of the examples that embed Wakeful.
func (r *rig) serveExample(name, address string) {
	r.t.Helper()
	r.server = launch(r.t, exampleProgram(r.t, name), r.environ(), []string{"-data", r.data, "-listen", address})
	r.server.await("with the key in")
	r.connect(regexp.MustCompile(`http://[\d.:]+`).FindString(r.server.stdout.String()))
}

func (r *rig) connect(url string) *rig {
	r.t.Helper()
	r.url = url
	r.key = r.env["WAKEFUL_API_KEY"]
	if r.key == "" {
		r.key = strings.TrimSpace(readFile(r.t, filepath.Join(r.data, "api-key")))
	}
	r.sdk = anthropic.NewClient(option.WithoutEnvironmentDefaults(),
		option.WithBaseURL(r.url), option.WithAPIKey(r.key), option.WithHTTPClient(r.http), option.WithMaxRetries(0))
	return r
}

// restart ends the server with a signal and starts another in its place.
func (r *rig) restart(sig os.Signal) {
	r.t.Helper()
	r.server.signal(sig)
	r.serve(r.flags...)
}

// awaitRequests waits until the stand-in has accepted n requests.
func (r *rig) awaitRequests(n int) {
	r.t.Helper()
	eventually(r.t, "the model's requests", func() bool { return len(r.model.Requests()) >= n })
}

func (r *rig) lastRequest() *standin.Request {
	r.t.Helper()
	requests := r.model.Requests()
	if len(requests) == 0 {
		r.t.Fatal("the model has had no request")
	}
	return requests[len(requests)-1]
}

// sandboxes returns the folders of the sandboxes that exist.
func (r *rig) sandboxes() []string {
	locks, _ := filepath.Glob(filepath.Join(r.data, "sandboxes", "*", "lock"))
	for i, lock := range locks {
		locks[i] = filepath.Dir(lock)
	}
	return locks
}

// destroySandboxes ends what outlives the server by design.
func (r *rig) destroySandboxes() {
	folders := r.sandboxes()
	if len(folders) == 0 {
		return
	}
	ctx := context.WithoutCancel(r.t.Context())
	provider, err := local.New(ctx, local.Config{Dir: filepath.Dir(folders[0]), Unisolated: true})
	must(r.t, err)
	for _, folder := range folders {
		if name := filepath.Base(folder); strings.HasPrefix(name, "layer-") {
			must(r.t, provider.RemoveLayer(ctx, name[len("layer-"):strings.LastIndex(name, "-")]))
		} else {
			must(r.t, provider.Destroy(ctx, name))
		}
	}
}

// held returns reply with a gate after its first word, and what opens the gate.
func held(reply standin.Reply) (_ standin.Reply, release func()) {
	gate := make(chan struct{})
	reply.After = 1
	reply.Gate = gate
	return reply, sync.OnceFunc(func() { close(gate) })
}

func says(text string) standin.Reply { return standin.Answer(standin.Say(text)) }

// calls returns a reply that makes one call.
func calls(tool string, input obj) standin.Reply {
	return standin.Answer(standin.Call(tool, encode(input)))
}
