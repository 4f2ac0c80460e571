package wakeful

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/brain/modelid"
	"github.com/wakeful/wakeful/internal/brain/observe"
	"github.com/wakeful/wakeful/internal/brain/price"
	"github.com/wakeful/wakeful/internal/quota/fair"
	"github.com/wakeful/wakeful/model"
)

// scriptedName is the provider whose models carry its name themselves.
const scriptedName = "scripted"

// efforts lists the API's effort levels, lowest first.
var efforts = []string{"low", "medium", "high", "xhigh", "max"}

// A router presents the providers, aliases and prices of a [Config] as one provider.
type router struct {
	providers map[string]*catalog
	aliases   modelid.Aliases

	prices price.Table
	// aliasPrices is kept apart, so that a price for the alias claude-* does not apply to the real Claude.
	aliasPrices price.Table
}

func newRouter(cfg Config) (r *router, err error) {
	r = &router{providers: map[string]*catalog{}, aliases: maps.Clone(cfg.Aliases), aliasPrices: price.Table{}}
	for name, p := range cfg.Models {
		if p == nil || name != "" && (modelid.Check(name) != nil || strings.ContainsAny(name, "/*")) {
			return nil, fmt.Errorf("the model provider %q is nil, or its name is not ASCII without spaces, / and *", name)
		}
		r.providers[name] = &catalog{Provider: p, name: name, log: cfg.Logger, gate: fair.Gate{Limit: cfg.MaxRequests[name]}}
	}
	for name, limit := range cfg.MaxRequests {
		if limit < 0 || r.providers[name] == nil {
			return nil, fmt.Errorf("the limit on requests to %q is negative, or there is no such provider", name)
		}
	}
	if r.prices, err = priceTable(cfg.Prices); err != nil {
		return nil, err
	}
	for _, alias := range slices.Sorted(maps.Keys(r.aliases)) {
		if err := r.aliases.Check(alias); err != nil {
			return nil, fmt.Errorf("the alias %q: %w", alias, err)
		}
		if own, ok := r.prices[alias]; ok {
			r.aliasPrices[alias] = own
			delete(r.prices, alias)
		}
	}
	return r, nil
}

// A route says which provider serves a model id, and under which name.
type route struct {
	provider model.Provider // nil if there is none
	name     string         // the provider's name
	gate     *fair.Gate
	model    string // the provider's name for the model
	target   string // the id that an alias stands for, or else the id itself
	alias    string // the pattern that matched, if any
}

func (r *router) route(id string) (to route) {
	to.target, to.alias = r.aliases.Resolve(id)
	to.model = to.target
	name, bare, _ := strings.Cut(to.target, "/")
	c := r.providers[name]
	if c == nil {
		c = r.providers[""]
	} else if bare != "" && name != "" && name != scriptedName {
		to.model = bare
	}
	if c != nil {
		to.provider = c.Provider
		to.name = c.name
		to.gate = &c.gate
	}
	return to
}

// prepare returns a request's route, and the request as its provider should get it.
func (r *router) prepare(req *model.Request) (route, *model.Request, error) {
	to := r.route(req.Model)
	if to.provider == nil {
		return to, nil, &model.Error{Kind: model.Rejected, Message: fmt.Sprintf("This server has no provider for the model %q.", to.target)}
	}
	if req.Speed == model.Fast {
		// The session may be an import, or older than the server's aliases.
		if info, _ := to.provider.Describe(to.model); !info.Fast {
			message := fmt.Sprintf("The model %q has no fast speed on this server. Fork the session with a model at the standard speed.", to.target)
			return to, nil, &model.Error{Kind: model.Rejected, Message: message}
		}
	}
	routed := *req
	routed.Model = to.model
	if to.alias != "" && req.Effort != "" {
		info, _ := to.provider.Describe(to.model)
		routed.Effort = effortWithin(req.Effort, info.Efforts)
	}
	return to, &routed, nil
}

// generate waits until the provider's limit on requests allows one more, and sends it.
func (to route) generate(ctx context.Context, req *model.Request, onDelta func(model.Delta)) (_ *model.Reply, err error) {
	observe.Provider(ctx, cmp.Or(to.name, "anthropic"))
	pass, err := to.gate.Enter(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { // also if the provider panics
		if failure, ok := errors.AsType[*model.Error](err); ok && failure.Kind == model.RateLimited {
			pass.Refused(failure.RetryAfter)
		} else {
			pass.Done()
		}
	}()
	return to.provider.Generate(ctx, req, onDelta)
}

// waiting returns how many requests are queued for a provider's limit.
func (r *router) waiting() (n int) {
	for _, c := range r.providers {
		n += c.gate.Waiting()
	}
	return n
}

// effortWithin returns the highest supported effort that is not above the one wanted.
func effortWithin(wanted string, supported []string) string {
	for i := slices.Index(efforts, wanted); i >= 0; i-- {
		if slices.Contains(supported, efforts[i]) {
			return efforts[i]
		}
	}
	return ""
}

func (r *router) Generate(ctx context.Context, req *model.Request, onDelta func(model.Delta)) (*model.Reply, error) {
	to, routed, err := r.prepare(req)
	if err != nil {
		return nil, err
	}
	reply, err := to.generate(ctx, routed, onDelta)
	if err != nil && ctx.Err() != nil { // report an interrupt as one, whatever error the provider gave
		return nil, errors.Join(ctx.Err(), r.pricedFailure(req, err))
	}
	if err != nil {
		return nil, r.pricedFailure(req, err)
	}
	if reply == nil || reply.Cost != nil {
		return reply, nil
	}
	priced := *reply // copied, because a provider may return the same reply to several callers
	priced.Cost = r.cost(req, price.Billable(routed, reply))
	return &priced, nil
}

// pricedFailure adds the cost of the tokens that a failed attempt reported.
func (r *router) pricedFailure(req *model.Request, err error) error {
	failure, ok := errors.AsType[*model.Error](err)
	if !ok || failure.Usage == (model.Usage{}) || failure.Cost != nil {
		return err
	}
	priced := *failure
	priced.Cost = r.cost(req, failure.Usage)
	return &priced
}

// cost returns nil if the model has no price. If the service did not say at which speed it
// ran, the speed that was asked for is paid for.
func (r *router) cost(req *model.Request, usage model.Usage) *int64 {
	usage.Speed = cmp.Or(usage.Speed, req.Speed)
	rates, ok := r.price(req.Model)
	if !ok {
		return nil
	}
	cost, ok := rates.Cost(usage)
	if !ok {
		return nil
	}
	return &cost
}

// Encode fails with [errors.ErrUnsupported] unless the model's provider is a
// [model.Encoder].
func (r *router) Encode(req *model.Request) ([]byte, error) {
	to, routed, err := r.prepare(req)
	if err != nil {
		return nil, err
	}
	if encoder, ok := to.provider.(model.Encoder); ok {
		return encoder.Encode(routed)
	}
	return nil, fmt.Errorf("the provider of %q cannot show what it sends: %w", req.Model, errors.ErrUnsupported)
}

func (r *router) Describe(id string) (info model.Info, known bool) {
	to := r.route(id)
	if to.provider != nil {
		info, known = to.provider.Describe(to.model)
	}
	info.ID = id
	if to.alias != "" {
		info.DisplayName = "Alias of " + to.target
		info.Efforts = slices.Clone(efforts)
	}
	return info, known
}

// price never gives an alias the list price of the model that it is named after.
func (r *router) price(id string) (price.Price, bool) {
	to := r.route(id)
	if own, ok := r.prices[id]; ok {
		return own, true
	}
	if own, ok := r.aliasPrices[to.alias]; ok {
		return own, true
	}
	return r.prices.Find(to.target)
}

func (r *router) priced(id string) bool {
	_, ok := r.price(id)
	return ok
}
