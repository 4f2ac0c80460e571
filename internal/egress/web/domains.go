package web

import (
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/session"
)

// A domain is an entry of allowed_domains or blocked_domains.
type domain struct {
	host, path string
	below      *regexp.Regexp // nil without a path
}

func (d domain) String() string { return d.host + d.path }

func (d domain) covers(u *url.URL) bool {
	if !strings.HasSuffix("."+u.Hostname(), "."+d.host) {
		return false
	}
	return d.below == nil || d.below.MatchString(path.Clean("/"+u.Path))
}

type domainLists struct{ allowed, blocked []domain }

func listsOf(c session.ToolConfig) domainLists {
	return domainLists{parseDomains(c.AllowedDomains), parseDomains(c.BlockedDomains)}
}

func parseDomains(entries []string) []domain {
	var domains []domain
	for _, entry := range entries {
		name, below, _ := strings.Cut(entry, "/")
		d := domain{host: name} // an invalid name covers nothing
		if host, ok := canonicalHost(strings.TrimLeft(name, ".")); ok {
			d.host = host
		}
		below = strings.Trim(below, "/")
		if below != "" {
			d.path = "/" + below
			if plain, err := url.PathUnescape(below); err == nil {
				below = plain
			}
			pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(below, "\uFFFD")), `\*`, ".*")
			d.below = regexp.MustCompile("(?is)^/" + pattern + "(/|$)")
		}
		domains = append(domains, d)
	}
	return domains
}

// check says why the lists exclude u, which must come from [resolve], if they do.
func (l domainLists) check(u *url.URL) error {
	covers := func(d domain) bool { return d.covers(u) }
	if i := slices.IndexFunc(l.blocked, covers); i >= 0 {
		return fmt.Errorf("%s: %s is in this tool's blocked_domains", notAllowed, l.blocked[i])
	}
	if len(l.allowed) > 0 && !slices.ContainsFunc(l.allowed, covers) {
		return fmt.Errorf("%s: this tool's allowed_domains are only %s", notAllowed, strings.Join(names(l.allowed), ", "))
	}
	return nil
}

func names(domains []domain) []string {
	var names []string
	for _, d := range domains {
		names = append(names, d.String())
	}
	return names
}
