package wakeful

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wakeful/wakeful/internal/brain/price"
	"github.com/wakeful/wakeful/model"
)

// A fake says who it is and what it was asked for.
type fake struct {
	name    string
	efforts []string
	cost    *int64
	list    func(context.Context) ([]model.Info, error)
}

func (f fake) Generate(_ context.Context, req *model.Request, _ func(model.Delta)) (*model.Reply, error) {
	text := strings.TrimSpace(f.name + " " + req.Model + " " + req.Effort)
	return &model.Reply{Content: []model.Block{model.TextBlock(text)}, Usage: model.Usage{Input: 1}, Cost: f.cost}, nil
}

func (f fake) Models(ctx context.Context) ([]model.Info, error) { return f.list(ctx) }

func (f fake) Describe(id string) (model.Info, bool) {
	return model.Info{ID: id, Efforts: f.efforts}, true
}

type encoding struct{ fake }

func (encoding) Encode(req *model.Request) ([]byte, error) { return []byte(req.Model), nil }

func routerOf(t *testing.T, cfg Config) *router {
	t.Helper()
	cfg.Logger = slog.New(slog.DiscardHandler)
	r, err := newRouter(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestWhoServesAnIDAndAtWhatPrice(t *testing.T) {
	const unpriced = -1
	r := routerOf(t, Config{
		Models: map[string]model.Provider{
			"": fake{name: "default"}, "scripted": fake{name: "scripted"}, "local": fake{name: "local"},
			"cloud": fake{name: "cloud", efforts: []string{"low", "high"}}, "billed": fake{name: "billed", cost: new(int64(77))},
		},
		Aliases: map[string]string{
			"claude-opus-*": "local/big", "claude-opus-5": "cloud/claude-haiku-4-5", "claude-sonnet-*": "cloud/us.anthropic.claude-sonnet-*",
			"claude-fable-*": "cloud/other", "claude-haiku-5-*": "claude-haiku-5-5", "fast": "local/small", "my-*": "local/small",
		},
		Prices: map[string]Price{"local/*": {}, "fast": {Input: 7}, "my-*": {Input: 8}, "my-own": {Input: 9}},
	})
	for id, want := range map[string]struct {
		served string
		cost   int64
	}{
		"claude-haiku-4-5": {"default claude-haiku-4-5 max", 1000},
		"vendor/model":     {"default vendor/model max", unpriced},
		"scripted/demo":    {"scripted scripted/demo max", 0},
		"local":            {"local local max", unpriced},
		"local/org/model":  {"local org/model max", 0},
		"billed/model":     {"billed model max", 77},
		"claude-opus-5-6":  {"local big", 0},
		"claude-opus-5":    {"cloud claude-haiku-4-5 high", 1000},
		"claude-sonnet-5":  {"cloud us.anthropic.claude-sonnet-5 high", 2000},
		"claude-fable-5":   {"cloud other high", unpriced},
		"claude-haiku-5-9": {"default claude-haiku-5-5", 100},
		"fast":             {"local small", 7000},
		"my-model":         {"local small", 8000},
		"my-own":           {"local small", 9000},
	} {
		req := &model.Request{Model: id, Effort: "max"}
		reply, err := r.Generate(t.Context(), req, nil)
		if err != nil || req.Model != id || req.Effort != "max" {
			t.Fatalf("%s: the error is %v, and the request is now %+v", id, err, req)
		}
		cost := int64(unpriced)
		if reply.Cost != nil {
			cost = *reply.Cost
		}
		if got := reply.Content[0].Text; got != want.served || cost != want.cost {
			t.Errorf("%s: got %q at %d, want %v", id, got, cost, want)
		}
	}
}

func TestAnAliasPriceIsNotThatOfTheModelsItIsNamedAfter(t *testing.T) {
	r := routerOf(t, Config{
		Aliases: map[string]string{"claude-*": "local/big", "claude-opus-*": "cloud/claude-opus-*"},
		Prices:  map[string]Price{"claude-*": {}},
	})
	for id, want := range map[string]price.Rate{"claude-haiku-4-5": 0, "claude-opus-5": 5e6, "cloud/claude-haiku-4-5": 1e6} {
		if got, ok := r.price(id); !ok || got.Input != want {
			t.Errorf("%s: got %+v, %v", id, got, ok)
		}
	}
}

// An uncounted provider reports no usage.
type uncounted struct{ fake }

func (uncounted) Generate(context.Context, *model.Request, func(model.Delta)) (*model.Reply, error) {
	return &model.Reply{Content: []model.Block{model.TextBlock(strings.Repeat("b", 30))}}, nil
}

func TestAReplyWithNoUsageIsNotFree(t *testing.T) {
	r := routerOf(t, Config{Models: map[string]model.Provider{"": uncounted{}}, Prices: map[string]Price{"m": {Input: 1, Output: 1000}}})
	reply, err := r.Generate(t.Context(), &model.Request{Model: "m", System: strings.Repeat("a", 30), Messages: []model.Message{{
		Role: model.User, Content: []json.RawMessage{[]byte(`{"type":"tool_result","content":[{"type":"text","text":"abc"},` +
			`{"type":"image","source":{"type":"base64","data":"` + strings.Repeat("A", 1<<20) + `"}}]}`)},
	}}}, nil)
	const want = (10+1+4000)*1000 + 10*1_000_000
	if err != nil || reply.Cost == nil || *reply.Cost != want || reply.Usage != (model.Usage{}) {
		t.Errorf("got %+v, %v", reply, err)
	}
}

func TestTheRouterEncodesWhereItsProviderDoes(t *testing.T) {
	r := routerOf(t, Config{Models: map[string]model.Provider{"a": encoding{}, "b": fake{}}, Aliases: map[string]string{"m": "a/n"}})
	if body, err := r.Encode(&model.Request{Model: "m"}); err != nil || string(body) != "n" {
		t.Errorf("got %q, %v", body, err)
	}
	if _, err := r.Encode(&model.Request{Model: "b/n"}); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
}

func TestAProviderThatIsDownOrSlowDoesNotHoldUpTheList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lists := func(after time.Duration, id string) model.Provider {
			return fake{list: func(ctx context.Context) ([]model.Info, error) {
				select {
				case <-time.After(after):
					return []model.Info{{ID: id}}, nil
				case <-ctx.Done():
					return nil, ctx.Err()
				}
			}}
		}
		r := routerOf(t, Config{
			Models: map[string]model.Provider{
				"": lists(0, "claude"), "scripted": lists(0, "scripted"), "up": lists(0, "m"),
				"slow": lists(10*time.Second, "m"), "hung": lists(time.Hour, "m"),
				"down": fake{list: func(context.Context) ([]model.Info, error) { return nil, errors.New("refused") }},
			},
			Aliases: map[string]string{"claude": "up/m", "fast": "up/m", "some-*": "down/m", "up-*": "up/*"},
		})
		check := func(wait time.Duration, want ...string) {
			t.Helper()
			began := time.Now()
			models, err := r.Models(t.Context())
			var ids []string
			for _, info := range models {
				ids = append(ids, info.ID)
			}
			if err != nil || time.Since(began) != wait || !slices.Equal(ids, want) {
				t.Errorf("got %v and %v after %v, want %v after %v", ids, err, time.Since(began), want, wait)
			}
		}
		check(listWait, "claude", "fast", "down/m", "up/m", "scripted")
		check(0, "claude", "fast", "down/m", "up/m", "scripted")
		time.Sleep(listTimeout)
		check(listWait, "claude", "fast", "down/m", "slow/m", "up/m", "scripted")
		time.Sleep(listTimeout)
	})
}

func TestBadRoutingIsRefused(t *testing.T) {
	for want, cfg := range map[string]Config{
		"do not chain":      {Aliases: map[string]string{"a": "b", "b": "a"}},
		`the alias "b-*"`:   {Aliases: map[string]string{"a": "b-1", "b-*": "c"}},
		"stands for itself": {Aliases: map[string]string{"a": "a"}},
		"a lone *":          {Aliases: map[string]string{"*": "a"}},
		"only at its end":   {Aliases: map[string]string{"a*b": "c"}},
		"the alias must":    {Aliases: map[string]string{"a": "b*"}},
		"not a model id":    {Prices: map[string]Price{"a b": {}}},
		"-1 is not a price": {Prices: map[string]Price{"a": {CacheRead: new(-1.0)}}},
		`provider "a/b"`:    {Models: map[string]model.Provider{"a/b": fake{}}},
	} {
		if _, err := newRouter(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
