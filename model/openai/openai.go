// Package openai serves models through OpenAI's Responses API, and through Chat
// Completions as Ollama, vLLM, llama.cpp and gateways speak it.
//
// A request's body depends only on the request, the [Config] and what the server refuses, so
// servers' caches stay valid across restarts. The package bounds each attempt's silences and
// size, and reports each failure as a [*model.Error] that never holds the key. It takes no key
// or address from the environment.
package openai

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/remote"
)

// The values of [Config.API].
const (
	Chat      = "chat"
	Responses = "responses"
)

const (
	defaultBaseURL = "https://api.openai.com/v1"

	defaultByteTimeout = 10 * time.Minute
)

// Config holds a [Provider]'s settings. A zero field takes its default.
type Config struct {
	APIKey  string // a local server needs none
	BaseURL string // by default OpenAI's; "/v1" is added if it has no path
	// API is [Chat] or [Responses]. The default is Responses for OpenAI's own
	// address, and Chat for any other.
	API string
	// Headers are added to every request, and replace any of the same name. No error
	// shows their values.
	Headers http.Header

	// Window is the context window in tokens, for when the server does not say.
	Window int
	// MaxOutputTokens limits a reply. By default it may fill the window.
	MaxOutputTokens int

	// ByteTimeout ends an attempt that receives nothing at all for this long. The default
	// is 10 minutes, since a local server is silent while it loads a model and reads a long prompt.
	ByteTimeout time.Duration
	// ContentTimeout ends an attempt that receives only pings for this long. The default
	// is 30 minutes.
	ContentTimeout time.Duration
}

// A Provider is a [model.Provider] and a [model.Encoder] for one server.
type Provider struct {
	address
	cfg      Config
	learned  remote.Memo[quirkCounts]
	api      api
	client   *http.Client
	windows  windows
	unusable error // why no request can be made with cfg
}

var (
	_ model.Provider = (*Provider)(nil)
	_ model.Encoder  = (*Provider)(nil)
)

// An api is one of the two ways to ask for a reply.
type api struct {
	path   string
	encode func(*prompt, dialect) any
	parser func(*assembler) parser
}

// A parser takes the data of a stream's events, each of them valid JSON.
type parser interface {
	add(data []byte) error
	end(marked bool) // marked says that the stream closed with [DONE]
}

var apis = map[string]api{
	Chat:      {"chat/completions", encodeChat, newChatParser},
	Responses: {"responses", encodeResponses, newResponsesParser},
}

// New returns a provider. With neither a key nor an address it lists no models,
// and its errors say what to set.
func New(cfg Config) *Provider {
	cfg.APIKey = strings.TrimSpace(cfg.APIKey)
	cfg.BaseURL = cmp.Or(strings.TrimSpace(cfg.BaseURL), defaultBaseURL)
	cfg.ByteTimeout = cmp.Or(cfg.ByteTimeout, defaultByteTimeout)
	cfg.Headers = cfg.Headers.Clone()
	p := &Provider{cfg: cfg, client: remote.NewClient(), address: parseAddress(cfg.BaseURL)}
	p.cfg.API = cmp.Or(cfg.API, p.namedAPI)
	if p.official {
		p.cfg.API = cmp.Or(p.cfg.API, Responses)
	}
	p.cfg.API = cmp.Or(p.cfg.API, Chat)
	p.api = apis[p.cfg.API]
	p.unusable = p.check()
	return p
}

func (p *Provider) check() error {
	switch cfg := p.cfg; {
	case p.api.path == "":
		return remote.Failure(model.Rejected, "the provider's API is %q: it must be %q or %q", cfg.API, Chat, Responses)
	case !remote.ValidURL(cfg.BaseURL):
		return remote.Failure(model.Rejected, "the model service's address is not an http:// or https:// URL: %s", fixURL)
	case !remote.ValidKey(cfg.APIKey):
		return remote.Failure(model.Rejected, "the model key holds a line break or another stray character: %s", fixKey)
	case p.official && cfg.APIKey == "":
		return remote.Failure(model.Rejected, "no OpenAI key is set: set WAKEFUL_OPENAI_API_KEY for the server, "+
			"or WAKEFUL_OPENAI_BASE_URL for a local model, and restart it")
	case cfg.Window < 0 || cfg.MaxOutputTokens < 0:
		return remote.Failure(model.Rejected, "the provider's window and output limit must not be negative")
	}
	if err := remote.CheckHeaders(p.cfg.Headers); err != nil {
		return remote.Failure(model.Rejected, "%v: correct the provider's headers", err)
	}
	return nil
}

// Encode implements [model.Encoder]. It gives the body that is sent first: if
// the server refuses that for a known quirk, Generate sends an amended one.
func (p *Provider) Encode(req *model.Request) ([]byte, error) {
	if p.api.path == "" {
		return nil, p.unusable
	}
	pr, err := translate(req, p.cfg.API)
	if err != nil {
		return nil, err
	}
	return marshal(p.api.encode(pr, p.dialect(req, quirkCounts{})))
}

// Generate implements [model.Provider].
func (p *Provider) Generate(ctx context.Context, req *model.Request, onDelta func(model.Delta)) (*model.Reply, error) {
	if p.unusable != nil {
		return nil, p.unusable
	}
	pr, err := translate(req, p.cfg.API)
	if err != nil {
		return nil, p.publish(err)
	}
	attempt, w := remote.Watch(ctx, p.cfg.ByteTimeout, p.cfg.ContentTimeout)
	defer w.Stop()

	splitter := remote.NewSplitter(req, onDelta)
	a := newAssembler(pr, splitter.Add)
	reply, err := p.stream(attempt, w, pr, a)
	if c, ok := errors.AsType[*serviceError](err); ok && unparsed.MatchString(c.codes+" "+c.message) {
		// The model is at fault, so waiting would not help as it does with a server's error.
		problem := remote.Failure(model.Unavailable, "the model wrote a call that its server cannot parse: %s", c.message)
		a.stop = model.Malformed
		a.problem = p.publish(problem).Message
		reply, err = a.reply()
	}
	switch {
	case err == nil:
		splitter.Finish(reply)
		p.measure(ctx, pr, reply)
		return reply, nil
	case ctx.Err() != nil:
		return nil, remote.Interrupted(ctx, a.usage)
	case attempt.Err() != nil:
		err = context.Cause(attempt)
	}
	if c, ok := errors.AsType[*serviceError](err); ok {
		err = c.classify(pr)
	}
	failure := p.publish(err)
	failure.Usage = a.usage
	p.windows.recordStated(req.Model, failure.Window)
	return nil, failure
}

func (p *Provider) publish(err error) *model.Error {
	secrets := remote.HeaderSecrets(p.cfg.Headers)
	if len(p.cfg.APIKey) >= remote.LeastSecret {
		secrets = append(secrets, p.cfg.APIKey)
	}
	return remote.Publish(err, secrets...)
}

// stream asks for a reply and feeds the response's events to a.
func (p *Provider) stream(ctx context.Context, w *remote.Watchdog, pr *prompt, a *assembler) (*model.Reply, error) {
	body, err := p.open(ctx, w, pr)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	// Only now has Ollama loaded the model, and settled its window.
	p.windows.refresh(pr.Model, p.findWindow)

	if err := a.read(body, p.api.parser(a), func() {
		w.SawContent()
		w.AllowSilence(a.writesCall())
	}); err != nil {
		return nil, err
	}
	reply, err := a.reply()
	if err == nil {
		w.Drain(body)
	}
	return reply, err
}

// open returns the stream of a request that the server has accepted. It amends the request and
// sends it again for as long as a row of [quirks] matches the refusal.
func (p *Provider) open(ctx context.Context, w *remote.Watchdog, pr *prompt) (io.ReadCloser, error) {
	known := p.learned.Get(pr.Request)
	d := p.dialect(pr.Request, known)
	stream, err := remote.Resend(
		func() ([]byte, error) { return marshal(p.api.encode(pr, d)) },
		func(body []byte) (io.ReadCloser, error) { return p.post(ctx, w, body) },
		d.amend)
	if err == nil && d.learned != known {
		p.learned.Set(pr.Request, d.learned)
	}
	return stream, err
}

func (p *Provider) post(ctx context.Context, w *remote.Watchdog, body []byte) (io.ReadCloser, error) {
	res, err := p.send(ctx, http.MethodPost, p.base.JoinPath(p.api.path), body)
	if err != nil {
		return nil, err
	}
	res.Body = w.Guard(res.Body)
	if err := checkResponse(res); err != nil {
		res.Body.Close()
		if c, ok := errors.AsType[*serviceError](err); ok {
			c.requestBytes = len(body)
		}
		return nil, err
	}
	return res.Body, nil
}

func (p *Provider) send(ctx context.Context, method string, to *url.URL, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, to.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", "wakeful")
	// llama.cpp closes a connection after a stream, unannounced. This header is not sent, but
	// lets net/http retry on another connection when a reused one dies with no answer.
	req.Header["Idempotency-Key"] = nil
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	p.authorize(req.Header, p.cfg.APIKey)
	for name, values := range p.cfg.Headers {
		req.Header[http.CanonicalHeaderKey(name)] = values
	}
	return p.client.Do(req)
}
