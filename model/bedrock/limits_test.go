package bedrock

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/modeltest"
)

// counting returns a provider, its service, and how many requests that has had.
func counting(t *testing.T) (model.Provider, *standin.Server, *atomic.Int32) {
	isolate(t)
	messages := standin.New(standin.Config{})
	service := &standin.Bedrock{Messages: messages, APIKey: "bedrock-key"}
	var requests atomic.Int32
	return serve(t, Config{Region: region, APIKey: service.APIKey}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		service.ServeHTTP(w, r)
	})), messages, &requests
}

func TestEagerInputIsDroppedWhereItIsRefused(t *testing.T) {
	for id, isTaken := range map[string]bool{"us.anthropic.claude-opus-5-6-v1": true, "us.anthropic.claude-haiku-4-5-v1:0": false} {
		p, messages, requests := counting(t)
		req := modeltest.Ask(id, "$ ls")
		req.Tools[0].EagerInput = true
		modeltest.Step(t, p, req)
		modeltest.Step(t, p, req)
		sent := strings.Contains(string(messages.Requests()[1].Body), `"eager_input_streaming":true`)
		if want := map[bool]int32{true: 2, false: 3}[isTaken]; sent != isTaken || requests.Load() != want {
			t.Errorf("%s: it was sent: %t, in %d requests", id, sent, requests.Load())
		}
	}
}

func TestMediaOverBedrocksLimitsAreNamedUnsent(t *testing.T) {
	image := func(size int) model.Block {
		return model.Block{Type: model.Image, Source: &model.Source{Type: "base64", MediaType: "image/png", Data: strings.Repeat("A", size)}}
	}
	p, _, requests := counting(t)
	failure := func(kind model.ErrorKind, messages ...model.Message) string {
		_, err := p.Generate(t.Context(), &model.Request{Model: "claude-opus-5-6", Messages: messages}, nil)
		return fmt.Sprint(modeltest.WantError(t, err, kind, "").Paths)
	}
	if got := failure(model.BadMedia, modeltest.Message(model.User, image(8), modeltest.Result("a", image(6<<20)))); got != "[[0 1 0]]" {
		t.Errorf("an image over 5 MB: got %s", got)
	}
	two := modeltest.Message(model.User, image(5<<20), image(5<<20))
	if got := failure(model.BadMedia, two, modeltest.Message(model.Assistant, model.TextBlock("Seen.")), two); got != "[[0 0] [0 1]]" {
		t.Errorf("a request over 20 MB: got %s", got)
	}
	failure(model.Overflow, modeltest.Message(model.User, model.TextBlock(strings.Repeat("a", 20<<20))))
	if requests.Load() != 0 {
		t.Errorf("sent %d requests", requests.Load())
	}
}
