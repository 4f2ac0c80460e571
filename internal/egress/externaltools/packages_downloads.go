package externaltools

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/wire"
)

// Limits on asking a cargo index where its crates are.
const (
	maxIndexConfig  = 64 << 10
	indexTimeout    = 5 * time.Second
	indexAnswerLife = time.Hour
	indexRetryPause = time.Minute
)

// downloadSource tells the proxy where a sandbox's registries keep their files.
func (r *Runner) downloadSource(ctx context.Context, tenant string, found registries) egress.DownloadSource {
	return func(_ context.Context, host string) (bases []*url.URL) {
		candidates := slices.Clone(found.goProxies)
		for _, config := range found.cargoConfigs {
			known, _ := r.packages.indexes.LoadOrStore([2]string{tenant, config}, new(indexAnswer))
			answer := known.(*indexAnswer)
			// Cargo goes to the index first. The server contacts no index that nobody uses.
			if strings.EqualFold(endpoint(config), host) {
				r.askIndex(ctx, tenant, config, answer)
			}
			if base := answer.base.Load(); base != nil {
				candidates = append(candidates, *base)
			}
		}
		for _, candidate := range candidates {
			if base, err := url.Parse(candidate); err == nil && strings.EqualFold(endpoint(candidate), host) {
				bases = append(bases, base)
			}
		}
		return bases
	}
}

// An indexAnswer is what a cargo index last told one tenant. Tenants differ in the private
// addresses that they may reach.
type indexAnswer struct {
	base atomic.Pointer[string] // the start of its crates' URLs

	mu      sync.Mutex // held while asking
	expires time.Time
}

// askIndex renews an answer that has expired. The server asks for itself, so that no sandbox
// has a part in the answer.
func (r *Runner) askIndex(ctx context.Context, tenant, config string, answer *indexAnswer) {
	answer.mu.Lock()
	defer answer.mu.Unlock()
	if time.Now().Before(answer.expires) {
		return
	}
	// The tenant's other sandboxes share the answer, so the end of this one must not count as a failure.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), indexTimeout)
	defer cancel()
	text, err := r.Download(ctx, egress.Caller{Tenant: tenant, Purpose: egress.Sandbox}, wire.Networking{}, config, maxIndexConfig)
	if err != nil {
		answer.expires = time.Now().Add(indexRetryPause)
		r.Log.Warn("cannot ask a cargo index where its crates are; name that host with --package-host", "index", endpoint(config), "error", err)
		return
	}
	answer.base.Store(new(baseOfTemplate(gjson.GetBytes(text, "dl").Str)))
	answer.expires = time.Now().Add(indexAnswerLife)
}

// baseOfTemplate returns the fixed folder of a cargo download template, or "" if even its host varies.
func baseOfTemplate(template string) string {
	fixed, _, varies := strings.Cut(template, "{")
	if !varies {
		fixed = strings.TrimSuffix(fixed, "/") + "/"
	}
	base, err := url.Parse(fixed[:strings.LastIndex(fixed, "/")+1])
	if err != nil || base.Host == "" || base.RawQuery != "" {
		return ""
	}
	return base.String()
}
