// Package claude speaks the Messages API for the packages anthropic, bedrock and
// vertex, and keeps the promises that the first of them makes. Being internal, it
// keeps the SDK's types out of their signatures.
package claude

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/ssestream"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/remote"
)

const defaultBaseURL = "https://api.anthropic.com"

// Config is as in package anthropic.
type Config struct {
	APIKey, BaseURL, Name       string
	Window                      int
	ByteTimeout, ContentTimeout time.Duration
}

// A Provider is a [model.Provider] for the Messages API.
type Provider struct {
	cfg      Config
	client   sdk.Client
	unusable error // why no request can be made with cfg
	advice   advice
	windows  windows
	cloud    *cloudAccess // nil unless it is from [NewOn]
}

var (
	_ model.Provider = (*Provider)(nil)
	_ model.Encoder  = (*Provider)(nil)
)

// New returns a provider for Anthropic's own service, or a gateway like it.
func New(cfg Config) *Provider {
	cfg.APIKey = strings.TrimSpace(cfg.APIKey)
	// Gateways often give their address with the "/v1" that the SDK adds.
	base := strings.TrimSuffix(strings.TrimRight(strings.TrimSpace(cfg.BaseURL), "/"), "/v1")
	cfg.BaseURL = cmp.Or(base, defaultBaseURL)

	fix := adviceFor(cfg.Name)
	return &Provider{cfg: cfg, unusable: cfg.check(fix), advice: fix, client: sdk.NewClient(
		option.WithoutEnvironmentDefaults(),
		option.WithAPIKey(cfg.APIKey),
		option.WithBaseURL(cfg.BaseURL),
		option.WithMaxRetries(0),
		option.WithHTTPClient(remote.NewClient()),
	)}
}

func (cfg Config) check(fix advice) error {
	if cfg.APIKey == "" && cfg.Name != "" {
		return remote.Failure(model.Rejected, "no model key is set: %s", fix.key)
	}
	if cfg.APIKey == "" {
		return remote.Failure(model.Rejected, "no model key is set: set WAKEFUL_ANTHROPIC_API_KEY (or ANTHROPIC_API_KEY) "+
			"for the server and restart it, name another provider's model as PROVIDER/MODEL, or use the model `scripted`, which needs no key")
	}
	if !remote.ValidKey(cfg.APIKey) {
		return remote.Failure(model.Rejected, "the model key holds a line break or another stray character: %s", fix.key)
	}
	if !remote.ValidURL(cfg.BaseURL) {
		return remote.Failure(model.Rejected, "the model service's address is not an http:// or https:// URL: %s", fix.url)
	}
	return nil
}

// Generate implements [model.Provider].
func (p *Provider) Generate(ctx context.Context, req *model.Request, onDelta func(model.Delta)) (*model.Reply, error) {
	if p.unusable != nil {
		return nil, p.unusable
	}
	body, err := encode(req)
	if err != nil {
		return nil, remote.Failure(model.Rejected, "cannot encode the model request: %v", err)
	}
	attempt, w := remote.Watch(ctx, p.cfg.ByteTimeout, p.cfg.ContentTimeout)
	defer w.Stop()

	var reply *model.Reply
	a := newAssembler(req.Messages, p.advice, onDelta)
	access, err := p.authorize(attempt)
	if err == nil {
		reply, err = p.stream(attempt, w, access, body, a)
	}
	switch {
	case err == nil:
		remote.CheckMarkup(req, reply)
		reply.Window = p.window(ctx, req.Model)
		return reply, nil
	case ctx.Err() != nil:
		return nil, remote.Interrupted(ctx, a.usage)
	case attempt.Err() != nil:
		err = context.Cause(attempt)
	}
	failure := remote.Publish(err, access.Secrets...)
	failure.Usage = a.usage
	return nil, failure
}

// stream sends body and feeds the response's events to a.
func (p *Provider) stream(ctx context.Context, w *remote.Watchdog, access Access, body []byte, a *assembler) (*model.Reply, error) {
	// Last, and so next to the wire: the SDK would read an error's body, and a
	// cloud's adapter a frame, without bound.
	guard := option.WithMiddleware(func(req *http.Request, next option.MiddlewareNext) (*http.Response, error) {
		res, err := next(req)
		if err != nil {
			return nil, err
		}
		res.Body = w.Guard(res.Body)
		if err := p.advice.checkResponse(res); err != nil {
			return nil, errors.Join(err, res.Body.Close())
		}
		return res, nil
	})
	var res *http.Response
	err := p.client.Post(ctx, "v1/messages", nil, &res,
		append(slices.Clip(access.Options), option.WithRequestBody("application/json", body), guard)...)
	if err != nil {
		return nil, err
	}
	events := ssestream.NewDecoder(res)
	defer events.Close()

	for !a.done && events.Next() {
		progress, err := a.add(events.Event().Data)
		if err != nil {
			return nil, err
		}
		if progress {
			w.SawContent()
		}
	}
	if err := events.Err(); err != nil {
		return nil, err
	}
	reply, err := a.reply()
	if err == nil {
		w.Drain(res.Body)
	}
	return reply, err
}
