package previews

import (
	"maps"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
)

// A rewriter makes a request look as if it came from a browser inside the sandbox, so that a
// development server's checks of Host and Origin pass with no settings. It also keeps the
// response from affecting anything but the preview's own origin.
type rewriter struct {
	*visit
	inside string // the server's host and port, as the sandbox sees them
}

func (r rewriter) request(p *httputil.ProxyRequest) {
	out := p.Out
	out.URL.Scheme = "http"
	out.URL.Host = r.inside
	out.URL.RawQuery = r.query
	out.Host = r.inside
	if !r.isWebSocket() { // a tunnel of another kind could get past a proxy in front of this server
		out.Header.Del("Upgrade")
		out.Header.Del("Connection")
	}
	if strings.Contains(out.Header.Get("Referer"), tokenParameter+"=") {
		out.Header.Del("Referer")
	}
	replaceOrigin(out.Header, "Origin", r.origin, "http://"+r.inside)
	replaceOrigin(out.Header, "Referer", r.origin, "http://"+r.inside)
	removeOwnCookies(out.Header)
}

// removeOwnCookies works on the text, because net/http drops cookies that browsers accept.
func removeOwnCookies(h http.Header) {
	cookies := strings.Split(strings.Join(h.Values("Cookie"), "; "), ";")
	cookies = slices.DeleteFunc(cookies, isOwnCookie)
	h.Del("Cookie")
	if rest := strings.TrimSpace(strings.Join(cookies, ";")); rest != "" {
		h.Set("Cookie", rest)
	}
}

func isOwnCookie(pair string) bool {
	name, _, _ := strings.Cut(pair, "=")
	name = strings.TrimSpace(name)
	return name == plainCookie || name == secureCookie
}

// droppedHeaders reach beyond one origin, outlast the preview, or instruct a proxy in front
// of this server. An entry that ends in a hyphen is a prefix.
var droppedHeaders = []string{
	"Alt-Svc", "Clear-Site-Data", "Nel", "Report-To", "Strict-Transport-Security",
	"Cdn-Cache-Control", "Surrogate-Control", "X-Accel-", "X-Reproxy-", "X-Sendfile",
}

func (r rewriter) response(res *http.Response) error {
	h := res.Header
	maps.DeleteFunc(h, func(name string, _ []string) bool {
		return slices.ContainsFunc(droppedHeaders, func(dropped string) bool {
			return name == dropped || strings.HasSuffix(dropped, "-") && strings.HasPrefix(name, dropped)
		})
	})
	confineCookies(h)
	_, port, _ := strings.Cut(r.inside, ":")
	for _, host := range []string{"localhost", "127.0.0.1", "[::1]", "0.0.0.0"} {
		replaceOrigin(h, "Location", "http://"+host+":"+port, r.origin)
	}
	keepPrivate(h)
	h.Set("Cross-Origin-Opener-Policy", "same-origin") // no handle on the page that opened it
	h.Set("Origin-Agent-Cluster", "?1")                // no document.domain
	if h.Get("Referrer-Policy") == "" {
		h.Set("Referrer-Policy", "same-origin")
	}
	return nil
}

// confineCookies keeps the cookies that a response sets to the preview's own host.
func confineCookies(h http.Header) {
	cookies := h.Values("Set-Cookie")
	h.Del("Set-Cookie")
	for _, cookie := range cookies {
		parts := strings.Split(cookie, ";")
		if isOwnCookie(parts[0]) {
			continue
		}
		attributes := slices.DeleteFunc(parts[1:], func(attribute string) bool {
			name, _, _ := strings.Cut(attribute, "=")
			return strings.EqualFold(strings.TrimSpace(name), "domain")
		})
		h.Add("Set-Cookie", strings.Join(parts[:1+len(attributes)], ";"))
	}
}

// keepPrivate stops a shared cache from serving a response to people without the token.
func keepPrivate(h http.Header) {
	directives := []string{"private"}
	for directive := range strings.SplitSeq(strings.Join(h.Values("Cache-Control"), ","), ",") {
		directive = strings.TrimSpace(directive)
		name, _, _ := strings.Cut(strings.ToLower(directive), "=")
		if !slices.Contains([]string{"", "public", "private", "s-maxage"}, name) {
			directives = append(directives, directive)
		}
	}
	h.Set("Cache-Control", strings.Join(directives, ", "))
}

// replaceOrigin changes the origin of the URL in a header, if it is from.
func replaceOrigin(h http.Header, name, from, to string) {
	rest, found := strings.CutPrefix(h.Get(name), from)
	if found && (rest == "" || strings.ContainsAny(rest[:1], "/?#")) {
		h.Set(name, to+rest)
	}
}
