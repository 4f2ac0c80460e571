// Package claude is the client of the Messages API that the packages anthropic,
// bedrock and vertex share. The documentation of package anthropic says what it
// guarantees.
//
// A [Provider] encodes a request (request.go), sends it (send.go), and builds the
// reply from the stream of events (assembler.go). If the service refuses a
// request's tools, the provider amends them and remembers that as the model's
// dialect (dialect.go). A [Cloud] supplies the address, the credentials and the
// framing of a service other than Anthropic's own.
package claude

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/wakeful/wakeful/internal/format/messages"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/remote"
)

// Config is as in package anthropic.
type Config struct {
	APIKey, BaseURL, Name       string
	WorkspaceID                 string
	Headers                     http.Header
	MaxOutputTokens, Window     int
	ByteTimeout, ContentTimeout time.Duration
}

// A Provider is a [model.Provider] for the Messages API.
type Provider struct {
	cfg      Config
	client   *http.Client
	unusable error // why no request can be made with cfg
	advice   advice
	windows  windows
	limits   remote.Limits
	learned  remote.Memo[dialect]
	cloud    *cloudAccess // nil unless it is from [NewOn]
}

var (
	_ model.Provider = (*Provider)(nil)
	_ model.Encoder  = (*Provider)(nil)
)

// New returns a provider for Anthropic's own service, or a gateway like it.
func New(cfg Config) *Provider {
	cfg.APIKey = strings.TrimSpace(cfg.APIKey)
	cfg.BaseURL = cmp.Or(messages.TrimBaseURL(cfg.BaseURL), messages.DefaultBaseURL)
	cfg.WorkspaceID = strings.TrimSpace(cfg.WorkspaceID)

	fix := adviceFor(cfg.Name)
	return &Provider{cfg: cfg, unusable: cfg.check(fix), advice: fix, client: remote.NewClient()}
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
	if !remote.ValidKey(cfg.WorkspaceID) {
		return remote.Failure(model.Rejected, "the workspace id holds a line break or another stray character: %s", fix.workspace)
	}
	return cfg.checkShared()
}

// checkShared checks the settings that a cloud has too.
func (cfg Config) checkShared() error {
	if cfg.MaxOutputTokens < 0 {
		return remote.Failure(model.Rejected, "the provider's output limit must not be negative")
	}
	if err := remote.CheckHeaders(cfg.Headers); err != nil {
		return remote.Failure(model.Rejected, "%v: correct the provider's headers", err)
	}
	return nil
}

// Generate implements [model.Provider].
func (p *Provider) Generate(ctx context.Context, req *model.Request, onDelta func(model.Delta)) (*model.Reply, error) {
	if p.unusable != nil {
		return nil, p.unusable
	}
	attempt, w := remote.Watch(ctx, p.cfg.ByteTimeout, p.cfg.ContentTimeout)
	defer w.Stop()

	var reply *model.Reply
	splitter := remote.NewSplitter(req, onDelta)
	a := newAssembler(req.Messages, p.advice, splitter.Add)
	access, err := p.authorize(attempt)
	if err == nil {
		reply, err = p.stream(attempt, w, access, req, a)
	}
	switch {
	case err == nil:
		splitter.Finish(reply)
		reply.Window = p.window(ctx, req.Model)
		return reply, nil
	case ctx.Err() != nil:
		return nil, remote.Interrupted(ctx, a.usage)
	case attempt.Err() != nil:
		err = context.Cause(attempt)
	}
	failure := remote.Publish(err, append(remote.HeaderSecrets(p.cfg.Headers), access.Secrets...)...)
	failure.Usage = a.usage
	return nil, failure
}

// open returns the response to a request that the service has accepted. It amends
// the request's tools and sends it again for as long as that may cure a refusal.
func (p *Provider) open(ctx context.Context, w *remote.Watchdog, access Access, req *model.Request) (*http.Response, error) {
	known := p.learned.Get(req)
	d := known
	size := 0
	send := func(body []byte) (*http.Response, error) {
		size = len(body)
		if failure := p.limits.Check(req, size); failure != nil {
			return nil, failure
		}
		return p.post(ctx, w, access, req, body)
	}
	encode := func() ([]byte, error) {
		body, err := p.encode(req, d)
		if err != nil {
			return nil, remote.Failure(model.Rejected, "cannot encode the model request: %v", err)
		}
		return body, nil
	}
	res, err := remote.Resend(encode, send, d.amend)
	if c, ok := errors.AsType[*refusalError](err); ok {
		return nil, c.explain(req, size)
	}
	if err == nil && d != known {
		p.learned.Set(req, d)
	}
	return res, err
}

// stream asks for a reply and feeds the response's events to a.
func (p *Provider) stream(ctx context.Context, w *remote.Watchdog, access Access, req *model.Request, a *assembler) (*model.Reply, error) {
	res, err := p.open(ctx, w, access, req)
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()

	for data, err := range p.events(res) {
		if err != nil {
			return nil, err
		}
		progress, err := a.add(data)
		if err != nil {
			return nil, err
		}
		if progress {
			w.SawContent()
		}
		w.AllowSilence(a.inCall)
		if a.done {
			break
		}
	}
	reply, err := a.reply()
	if err == nil {
		w.Drain(res.Body)
	}
	return reply, err
}
