package egress

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Package registries send downloads to storage hosts, which other customers share. Allowing
// such a host would let an agent upload to a bucket of its own. So the proxy follows a
// registry's redirect itself, and the sandbox never gets access to the host.

const maxDownloadRedirects = 5

// A DownloadSource returns the URLs below which a host, given as HOST:PORT, serves a package
// registry's files. A sandbox may GET those whatever the policy.
type DownloadSource func(ctx context.Context, host string) []*url.URL

// plainPath matches the paths of modules and crates. It has no room for an encoded address.
var plainPath = regexp.MustCompile(`^(/([\w.~@!+-]|%21|%2[Bb])+)+$`)

// downloadHeaders are all that a download may carry. Others, such as X-Forwarded-Host, could
// steer a registry's redirect.
var downloadHeaders = []string{"Accept", "Accept-Encoding", "Authorization", "If-Modified-Since", "If-None-Match", "Range", "User-Agent"}

func (g *Grant) downloadsAt(ctx context.Context, t target) []*url.URL {
	if g.Downloads == nil {
		return nil
	}
	return g.Downloads(ctx, t.String())
}

// admitDownload reports whether the request is for a registry's file, and if so drops the
// headers that it may not carry.
func (x *exchange) admitDownload(grant *Grant) bool {
	r := x.out
	if r.Method != http.MethodGet || r.ContentLength != 0 || r.URL.RawQuery != "" || r.URL.ForceQuery {
		return false
	}
	if !plainPath.MatchString(r.URL.EscapedPath()) || path.Clean(r.URL.Path) != r.URL.Path {
		return false
	}
	covers := func(base *url.URL) bool {
		return base.Scheme == r.URL.Scheme && strings.HasPrefix(r.URL.Path, base.Path)
	}
	if !slices.ContainsFunc(grant.downloadsAt(r.Context(), x.target), covers) {
		return false
	}
	if !grant.Allows(x.target.host, x.target.port) {
		r.Header.Del("Authorization") // a storage host could log the request to the agent's own account
	} else if hasOtherCredential(r.Header, grant.secretsAt(x.target)) {
		return false // it stays an ordinary request, which needs that header
	}
	for name := range r.Header {
		if !slices.Contains(downloadHeaders, name) {
			r.Header.Del(name)
		}
	}
	r.Host = x.target.authority(r.URL.Scheme)
	return true
}

// hasOtherCredential reports whether a placeholder is in a header that a download would lose.
func hasOtherCredential(h http.Header, secrets []Secret) bool {
	for name, values := range h {
		holds := func(s Secret) bool { return strings.Contains(strings.Join(values, " "), s.Placeholder) }
		if !slices.Contains(downloadHeaders, name) && slices.ContainsFunc(secrets, holds) {
			return true
		}
	}
	return false
}

// followDownload follows a registry's redirects to hosts that the sandbox may not reach, and
// returns the last response. Each hop passes the address guard and the audit, and carries
// nothing of the sandbox's request.
func (p *proxy) followDownload(x *exchange, resp *http.Response) (*http.Response, error) {
	if x.download == nil {
		return resp, nil
	}
	from := &url.URL{Scheme: x.out.URL.Scheme, Host: x.target.String(), Path: x.out.URL.Path}
	for hops := 0; isRedirect(resp); hops++ {
		to, err := from.Parse(resp.Header.Get("Location"))
		if err != nil {
			return resp, nil //nolint:nilerr // the client will say what is wrong with it
		}
		t, err := targetOf(to)
		if hops == 0 && (err != nil || x.download.Allows(t.host, t.port)) {
			return resp, nil //nolint:nilerr // the client follows it, or says what is wrong with it
		}
		resp.Body.Close()
		if err == nil {
			err = x.checkRedirect(to, t, hops)
		}
		if err != nil {
			// The path is left out, since the registry may have put a secret there.
			t.host = x.redactor.String(t.host)
			return nil, p.audit(x.in.Context(), newRecord(p.client.Caller, http.MethodGet, t, &url.URL{}), err)
		}
		req := (&http.Request{Method: http.MethodGet, URL: to, Header: http.Header{"User-Agent": {"Wakeful"}}}).WithContext(x.in.Context())
		if resp, err = p.Transport(p.client.Caller, Policy{}).RoundTrip(req); err != nil {
			return nil, err
		}
		resp.Header.Del("Set-Cookie") // the client would take it for the registry's
		from = to
	}
	return resp, nil
}

func isRedirect(resp *http.Response) bool {
	return slices.Contains([]int{
		http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect,
	}, resp.StatusCode) && resp.Header.Get("Location") != ""
}

func (x *exchange) checkRedirect(to *url.URL, t target, hops int) error {
	var reason string
	switch {
	case x.redactor.String(to.String()) != to.String():
		return refuse("%s redirected a download to an address that holds a credential: add that host to the environment's allowed_hosts", x.target)
	case hops == maxDownloadRedirects:
		reason = fmt.Sprintf("after %d other redirects", hops)
	case to.Scheme != "https" && x.out.URL.Scheme == "https":
		reason = "without TLS"
	case x.names(t.host):
		reason = "which the request itself named"
	default:
		return nil
	}
	return refuse("%s redirected a download to %s, %s: add the host to the environment's allowed_hosts", x.target, t, reason)
}

// names reports whether the sandbox may have chosen a host, as it could with a registry that
// redirects to wherever a module's path says.
func (x *exchange) names(host string) bool {
	texts := []string{strings.ReplaceAll(x.in.URL.Path, "!", "")} // which marks a capital letter for Go
	for _, name := range downloadHeaders {
		texts = append(texts, x.in.Header[name]...)
	}
	return strings.Contains(strings.ToLower(strings.Join(texts, " ")), host)
}
