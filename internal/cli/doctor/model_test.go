package doctor

import (
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/settings"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/testing/standin/compat"
	"github.com/wakeful/wakeful/internal/testing/standin/patient"
)

const (
	doctorKey  = "sk-the-key-of-the-model"
	localModel = "openai/" + compat.Model
)

type faults = map[patient.Step]standin.Reply

func saying(text string) standin.Reply { return standin.Answer(standin.Say(text)) }

// A checkupCase is a model service with some fault, and what the doctor must make of it.
type checkupCase struct {
	name   string
	model  string // localModel by default
	faults faults
	compat compat.Config
	prices map[string]wakeful.Price
	wrap   func(http.Handler) http.Handler
	heard  chan<- *standin.Request // gets each request, if it is set

	want  string // the steps that are not ok, each as CHECK:STATUS
	words string
}

// rewriting stands for a gateway that changes what a service sends.
func rewriting(pattern, replacement string) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			sent := httptest.NewRecorder()
			next.ServeHTTP(sent, r)
			w.Header().Set("Content-Type", sent.Header().Get("Content-Type"))
			w.WriteHeader(sent.Code)
			_, _ = w.Write(regexp.MustCompile(pattern).ReplaceAll(sent.Body.Bytes(), []byte(replacement)))
		})
	}
}

var checkupCases = []checkupCase{
	{name: "the largest minimum for a cache", model: "claude-haiku-4-5", words: "at list price, or less with a cache; it stops at $0."},
	{name: "a small local server", compat: compat.Config{Window: 4096}, words: "which are free"},
	{name: "no price", prices: map[string]wakeful.Price{}, want: "cost:warning", words: "at an unknown price"},

	{name: "a key that is echoed", faults: faults{patient.Answer: standin.Fail(401, "Bad key "+doctorKey)}, want: "models:failed", words: "not tried"},
	{name: "a service that is down", faults: faults{patient.Answer: standin.Fail(500, "down")}, want: "models:failed", words: "its service is up"},
	{name: "a rate limit", faults: faults{patient.Answer: standin.Fail(429, "slow down")}, want: "models:failed", words: "rate limit"},
	{name: "a server that cuts prompts", compat: compat.Config{Window: 1024, Cuts: true}, want: "models:failed", words: "OLLAMA_CONTEXT_LENGTH"},
	{name: "too small a window", compat: compat.Config{Window: 2048}, want: "models:failed", words: "larger context window"},
	{name: "no tools", faults: faults{patient.Answer: standin.Fail(400, "local-1 does not support tools")}, want: "models:failed", words: "--jinja"},
	{name: "an endless answer", faults: faults{patient.Answer: saying(strings.Repeat(strings.Repeat("x", 999)+" ", 20))}, want: "models:failed", words: "stopped after 16 KiB"},
	{name: "one piece", faults: faults{patient.Answer: saying("1,2,3")}, want: "models:warning", words: "all at once"},

	{name: "no call", faults: faults{patient.Call: saying("I cannot."), patient.CallAgain: saying("No.")}, want: "tools:failed", words: "--jinja"},
	{name: "lost arguments", faults: faults{patient.Call: standin.Answer(standin.Call("lookup", "{}"))}, want: "tools:failed", words: "wrong input"},
	{name: "an unused result", faults: faults{patient.UseResult: saying("Done.")}, want: "tools:failed", words: "lacks the result"},
	{
		name: "endless calls", faults: faults{patient.UseResult: standin.Answer(standin.Call("lookup", `{"name":"door"}`))},
		want: "tools:failed compaction:failed", words: "stopped after 15 requests",
	},

	{name: "no cache", wrap: rewriting(`"cached_tokens":\d+`, `"cached_tokens":0`), want: "cache:warning", words: "has none"},
	{name: "no usage", wrap: rewriting(`"usage"`, `"other"`), want: "cache:warning", words: "no token counts"},
	{
		name: "Claude with no cache", model: "claude-opus-5-6", wrap: rewriting(`"cache_read_input_tokens":(\d+)`, `"cache_read_input_tokens":0,"input_tokens":$1`),
		want: "cache:failed", words: "cache_control",
	},

	{name: "no vision", faults: faults{patient.Image: standin.Fail(500, "image input is not supported")}, want: "image:warning", words: "takes no images"},
	{name: "a dropped image", faults: faults{patient.Image: saying("Red and blue.")}, want: "image:warning", words: "did not see"},
	{name: "Claude with no image", model: "claude-opus-5-6", faults: faults{patient.Image: saying("Which image?")}, want: "image:failed", words: "gateway"},
	{name: "a crash on an image", faults: faults{patient.Image: standin.Fail(404, "gone")}, want: "image:failed", words: "gone"},

	{name: "a refused summary", faults: faults{patient.Summary: standin.Fail(404, "gone")}, want: "compaction:failed", words: "long sessions will fail"},
	{name: "no summary", faults: faults{patient.Summary: standin.Answer(standin.Call("lookup", "{}"))}, want: "compaction:failed", words: "wrote no summary"},
	{name: "a refusal after it", faults: faults{patient.GoOn: standin.Fail(404, "gone")}, want: "compaction:failed", words: "long sessions will fail"},
	{name: "a poor summary", faults: faults{patient.Summary: saying("We talked.")}, want: "compaction:warning", words: "lost an earlier result"},
}

func TestDoctorHoldsAConversation(t *testing.T) {
	t.Parallel()
	for _, c := range checkupCases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			findings, output := c.run(t)
			var amiss, checks []string
			for _, f := range findings {
				checks = append(checks, f.Check)
				if f.Status != passed {
					amiss = append(amiss, f.Check+":"+f.Status)
				}
				if (f.Status == passed) != (f.Fix == "") {
					t.Errorf("%s is %s, with the fix %q", f.Check, f.Status, f.Fix)
				}
			}
			wantChecks := []string{"cost", "models", "tools", "cache", "image", "compaction", "cost"}
			if c.want == "models:failed" {
				wantChecks = []string{"cost", "models", "cost"}
			}
			if !slices.Equal(checks, wantChecks) || strings.Join(amiss, " ") != c.want || !strings.Contains(output, c.words) || strings.Contains(output, doctorKey) {
				t.Errorf("want %q, with %q and no key, but the doctor says:\n%s", c.want, c.words, output)
			}
		})
	}
}

func TestDoctorCompactsAsALongSessionDoes(t *testing.T) {
	t.Parallel()
	for _, id := range []string{localModel, "claude-opus-5-6"} {
		requests := make(chan *standin.Request, 2*maxTrialRequests)
		checkupCase{model: id, heard: requests}.run(t)
		if len(requests) != 7 {
			t.Fatalf("%s got %d requests", id, len(requests))
		}
		for range 5 {
			<-requests
		}
		summary, next := <-requests, <-requests
		// A transcript would be one message, with no replies.
		if patient.StepOf(summary) != patient.Summary || summary.Step() == 0 {
			t.Errorf("%s was not asked for a summary in place", id)
		}
		if len(next.LastResults()) != 1 {
			t.Errorf("the request after %s's summary ends on no result", id)
		}
	}
}

func TestDoctorStopsAtItsBudget(t *testing.T) {
	t.Parallel()
	c := checkupCase{
		prices: map[string]wakeful.Price{localModel: {Input: 1, Output: 100}},
		wrap:   rewriting(`"completion_tokens":\d+`, `"completion_tokens":10000`),
	}
	_, output := c.run(t)
	// The first reply of each session costs a dollar, and no other is asked for.
	if !strings.Contains(output, "reached its budget") || !strings.Contains(output, "$2.00 at list price") {
		t.Errorf("the doctor says:\n%s", output)
	}
}

func (c checkupCase) run(t *testing.T) (findings []finding, output string) {
	id := cmp.Or(c.model, localModel)
	c.compat.Key = doctorKey
	c.compat.Respond = func(req *standin.Request) standin.Reply {
		if c.heard != nil {
			c.heard <- req
		}
		return patient.Respond(c.faults)(req)
	}
	var handler http.Handler = compat.New(c.compat)
	if id != localModel {
		handler = standin.New(standin.Config{Key: doctorKey, Respond: c.compat.Respond})
	}
	if c.wrap != nil {
		handler = c.wrap(handler)
	}
	service := httptest.NewServer(handler)
	defer service.Close()

	s := &settings.Settings{}
	s.AnthropicAPIKey = doctorKey
	s.AnthropicBaseURL = service.URL
	s.OpenAIAPIKey = doctorKey
	s.OpenAIBaseURL = service.URL
	s.Prices = c.prices
	if c.prices == nil {
		s.Prices = map[string]wakeful.Price{localModel: {}}
	}
	providers, err := s.OpenModels()
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	d := &doctor{Client: &client.Client{Settings: s, Printer: terminal.Printer{Stdout: &out, Stderr: io.Discard}}}
	if err := d.checkModelAlone(t.Context(), providers, id); err != nil {
		t.Fatal(err)
	}
	return d.findings, out.String()
}
