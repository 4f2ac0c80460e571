package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/wakeful/wakeful/internal/egress/redact"
	"github.com/wakeful/wakeful/internal/guest/toolspec"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/sandbox"
)

const (
	searchTimeout = 90 * time.Second
	maxResults    = 10
	maxSnippet    = 1000
	maxDate       = 40
)

var errSearchTimeout = errors.New("it took more than 90 seconds")

// A Searcher is a back end for web_search: [SearXNG] or [Anthropic]. It is safe
// for concurrent use.
type Searcher interface {
	// Host returns the HOST:PORT to which its requests go.
	Host() string

	search(ctx context.Context, query string, call Call) ([]hit, error)
	// credentials returns the operator's secrets that its requests carry.
	credentials() []string
}

type hit struct{ title, url, date, snippet string }

// Search runs web_search. Every failure is a result that tells the model the cause.
func Search(ctx context.Context, backEnd Searcher, call Call) sandbox.Result {
	ctx, cancel := context.WithTimeoutCause(ctx, searchTimeout, errSearchTimeout)
	defer cancel()
	placeholders := map[string]string{}
	for _, secret := range backEnd.credentials() {
		placeholders[secret] = "[redacted]"
	}
	maps.Copy(placeholders, call.Secrets)
	secrets := redact.Secrets(placeholders)

	var in struct {
		Query string `json:"query" is:"required,max=2000"`
	}
	if err := wire.Decode(toolspec.Coerce(searchSchema, call.Input), &in); err != nil {
		return failure(fmt.Errorf("invalid input for web_search: %w", err), secrets)
	}
	in.Query = oneLine(in.Query)
	switch {
	case in.Query == "":
		return failure(errors.New("invalid input for web_search: query: must not be blank"), secrets)
	case call.Policy.Limited && len(call.Policy.Hosts) == 0:
		return failure(errors.New("cannot search: the environment's networking is limited and its allowed_hosts is empty, so no result could be shown"), secrets)
	}
	hits, err := backEnd.search(ctx, in.Query, call)
	if err != nil {
		return failure(fmt.Errorf("cannot search: %w", err), secrets)
	}
	return text(list(hits, call, secrets))
}

// list formats the results. It does not repeat the query, because a URL in a tool result may
// count as a URL that the session has been shown.
func list(hits []hit, call Call, secrets *redact.Replacer) string {
	clean := func(s string, limit int) string {
		return shorten(secrets.String(oneLine(secrets.String(strings.ReplaceAll(s, "\x00", "")))), limit)
	}
	lists := listsOf(call.Config)
	seen := map[string]bool{}
	excluded := 0
	var entries []string
	for _, h := range hits {
		u, err := parseURL(secrets.String(h.url))
		if err != nil || seen[u.String()] {
			continue
		}
		seen[u.String()] = true
		if lists.check(u) != nil || !call.Policy.Allows(u.Hostname(), port(u)) {
			excluded++
			continue
		}
		entry := fmt.Sprintf("%d. %s\nURL: %s", len(entries)+1, cmp.Or(clean(h.title, maxTitle), "(no title)"), secrets.String(u.String()))
		if date := clean(h.date, maxDate); date != "" {
			entry += "\nDate: " + date
		}
		entries = append(entries, strings.TrimSpace(entry+"\n"+clean(h.snippet, maxSnippet)))
		if len(entries) == maxResults {
			break
		}
	}
	if len(entries) == 0 {
		entries = []string{"No results."}
	}
	if excluded > 0 {
		entries = append(entries, fmt.Sprintf("[Results left out by this tool's domain lists or the environment's allowed_hosts: %d.]", excluded))
	}
	return strings.ToValidUTF8(strings.Join(entries, "\n\n"), "\uFFFD")
}

// parseBackEnd does not repeat a bad address, which may hold a password.
func parseBackEnd(address string) (*url.URL, bool) {
	u, err := url.Parse(strings.TrimSpace(address))
	return u, err == nil && among(u.Scheme, "http", "https") && u.Hostname() != "" && port(u) != 0
}

func hostPort(u *url.URL) string { return net.JoinHostPort(u.Hostname(), strconv.Itoa(port(u))) }
