package claude

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/format/messages"
	"github.com/wakeful/wakeful/model/internal/remote"
)

const (
	lookupTimeout  = 2 * time.Second
	maxLookupBytes = 64 << 10
	maxLookups     = 1024 // a gateway may answer to any id
)

// windows holds what the service has said of each model's window.
type windows struct {
	mu      sync.Mutex
	byModel map[string]*windowLookup
}

type windowLookup struct {
	done   chan struct{}
	tokens int // 0 if the service did not say
}

// window returns a model's context window, or 0. It is called once a reply has
// streamed, so that asking the service delays no token.
func (p *Provider) window(ctx context.Context, id string) int {
	known, _ := lookup(id)
	fallback := cmp.Or(p.cfg.Window, known.input)
	if l := p.lookUpWindow(id); l != nil {
		select {
		case <-l.done:
			return cmp.Or(l.tokens, fallback)
		case <-ctx.Done():
		}
	}
	return fallback
}

// lookUpWindow returns a model's lookup, and starts it the first time. It returns nil if no
// lookup is to be made.
func (p *Provider) lookUpWindow(id string) *windowLookup {
	w := &p.windows
	w.mu.Lock()
	defer w.mu.Unlock()
	if l := w.byModel[id]; l != nil || p.cloud != nil || len(w.byModel) >= maxLookups {
		return l
	}
	if w.byModel == nil {
		w.byModel = map[string]*windowLookup{}
	}
	l := &windowLookup{done: make(chan struct{})}
	w.byModel[id] = l
	// Not under the caller's context, since every later session gets this answer.
	go func() {
		defer close(l.done)
		l.tokens = p.askWindow(id)
	}()
	return l
}

// askWindow returns 0 after any failure, since many gateways lack the route.
func (p *Provider) askWindow(id string) int {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, messages.URL(p.cfg.BaseURL, "v1/models/"+url.PathEscape(id)), nil)
	if err != nil {
		return 0
	}
	req.Header = p.header()
	res, err := p.client.Do(req)
	if err != nil {
		return 0
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		return 0
	}
	body, _ := io.ReadAll(io.LimitReader(res.Body, maxLookupBytes)) // its start may be enough
	return plausibleWindow(gjson.GetBytes(body, "max_input_tokens").Int())
}

func plausibleWindow(tokens int64) int {
	if tokens <= 0 || tokens >= remote.MaxWindow {
		return 0
	}
	return int(tokens)
}
