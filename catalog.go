package wakeful

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wakeful/wakeful/internal/quota/fair"
	"github.com/wakeful/wakeful/model"
)

// A client waits up to listWait for a provider's list of models, and then gets the
// previous list. The request to the provider goes on for up to listTimeout.
const (
	listWait    = 2 * time.Second
	listTimeout = 30 * time.Second
)

// Models lists all models, with the best default first: those of the unnamed provider,
// then aliases, then those of the named providers, and last the scripted model.
func (r *router) Models(ctx context.Context) ([]model.Info, error) {
	var ready []<-chan struct{}
	for _, c := range r.providers {
		ready = append(ready, c.refresh(ctx))
	}
	for _, done := range ready {
		select {
		case <-done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}

	var named []model.Info
	for _, name := range slices.Sorted(maps.Keys(r.providers)) {
		if name != "" && name != scriptedName {
			named = append(named, r.providers[name].latest()...)
		}
	}
	return r.distinct(slices.Concat(r.providers[""].latest(), r.aliased(named), named, r.providers[scriptedName].latest())), nil
}

// aliased lists each exact alias, and for a pattern the one model that serves it.
func (r *router) aliased(listed []model.Info) (models []model.Info) {
	for _, id := range slices.Sorted(maps.Keys(r.aliases)) {
		if strings.HasSuffix(id, "*") {
			id = r.aliases[id]
		}
		if i := slices.IndexFunc(listed, func(m model.Info) bool { return m.ID == id }); i >= 0 {
			models = append(models, listed[i])
		} else if !strings.HasSuffix(id, "*") {
			info, _ := r.Describe(id)
			models = append(models, info)
		}
	}
	return models
}

// distinct keeps each id once, and shows what really serves it.
func (r *router) distinct(all []model.Info) (models []model.Info) {
	seen := map[string]bool{}
	for _, info := range all {
		if r.route(info.ID).alias != "" {
			info, _ = r.Describe(info.ID)
		}
		if !seen[info.ID] {
			models = append(models, info)
			seen[info.ID] = true
		}
	}
	return models
}

// A catalog is a provider with the models that it listed last.
type catalog struct {
	model.Provider
	name   string
	log    *slog.Logger
	gate   fair.Gate
	mu     sync.Mutex
	models []model.Info
	ready  <-chan struct{} // nil unless the provider is being asked
}

// refresh asks the provider, unless that is under way. The channel closes when
// the answer is in or overdue.
func (c *catalog) refresh(ctx context.Context) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ready == nil {
		ctx := context.WithoutCancel(ctx) // the answer is for other clients too
		wait, answered := context.WithTimeout(ctx, listWait)
		c.ready = wait.Done()
		go func() {
			defer answered()
			c.ask(ctx)
		}()
	}
	return c.ready
}

func (c *catalog) ask(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	models, err := c.Models(ctx)
	if err != nil {
		c.log.Warn("a provider did not list its models", "provider", c.name, "error", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.models = models
	c.ready = nil
}

// latest returns the models under the ids that clients use. A nil catalog has none.
func (c *catalog) latest() []model.Info {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	models := slices.Clone(c.models)
	for i, info := range models {
		if c.name != "" && c.name != scriptedName && info.ID != c.name {
			models[i].ID = c.name + "/" + info.ID
		}
	}
	return models
}
