package wakeful

import (
	"net/http"
	"net/url"

	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/egress/externaltools"
	"github.com/wakeful/wakeful/internal/egress/web"
)

// Network configures outbound traffic, for sandboxes and for the requests that the
// server makes on a user's behalf. The zero Network allows public addresses only.
type Network struct {
	// AllowPrivate lists the private and loopback destinations that are allowed.
	AllowPrivate []Destination

	// Proxy returns the corporate proxy for a URL, or nil to go direct.
	Proxy func(*url.URL) (*url.URL, error)

	// Roots holds certificates, as PEM, for the server and its sandboxes to
	// trust beside the system's.
	Roots []byte

	// PackageHosts are allowed by allow_package_managers, beside those that the
	// package managers in a new sandbox are set to use.
	PackageHosts []string
}

// A Destination is a private one that may be reached.
type Destination struct {
	Host      string // NAME, *.NAME, an address or a CIDR, each with an optional :PORT
	Workspace string // empty for any
	Purpose   string // sandbox, mcp, web_fetch, web_search or webhook; empty for any
}

// Search chooses the back end of web_search. With the zero Search, the tool is
// not offered.
type Search struct {
	SearXNG string // an instance's URL

	// AnthropicKey chooses Anthropic's search instead, at AnthropicURL if that is set.
	AnthropicKey, AnthropicURL string
	// AnthropicHeaders are added to its requests, such as anthropic-workspace-id.
	AnthropicHeaders http.Header
}

func (s Search) open() (web.Searcher, error) {
	switch {
	case s.SearXNG != "":
		return web.SearXNG(s.SearXNG)
	case s.AnthropicKey != "":
		return web.Anthropic(s.AnthropicKey, s.AnthropicURL, s.AnthropicHeaders)
	}
	return nil, nil
}

func openEgress(cfg Config, parts externaltools.Config) (*externaltools.Runner, error) {
	n := cfg.Network
	parts.Roots = n.Roots
	parts.PackageHosts = n.PackageHosts
	parts.Egress.Upstream = n.Proxy
	allow := func(e egress.Exception) { parts.Egress.AllowPrivate = append(parts.Egress.AllowPrivate, e) }
	for _, d := range n.AllowPrivate {
		allow(egress.Exception{Host: d.Host, Tenant: d.Workspace, Purpose: egress.Purpose(d.Purpose)})
	}
	backEnd, err := cfg.Search.open()
	if err != nil {
		return nil, err
	}
	parts.Search = backEnd
	if backEnd != nil { // the operator has chosen it
		allow(egress.Exception{Host: backEnd.Host(), Purpose: egress.Search})
	}
	return externaltools.New(parts)
}
