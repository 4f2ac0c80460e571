package web

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

const maxURL = 8192

// Real hosts have underscores and runs of hyphens, which idna.Lookup refuses.
var hostNames = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))

// resolve returns ref, relative to base, as a URL that may be requested. Its host has one
// spelling, so that the name which the domain lists check is the name that is dialled. Errors
// do not repeat ref.
func resolve(base *url.URL, ref string) (*url.URL, error) {
	if len(ref) > maxURL {
		return nil, errLongURL
	}
	u, err := base.Parse(strings.TrimSpace(ref))
	switch {
	case err != nil:
		return nil, errors.New("it is not a valid URL")
	case u.Scheme != "http" && u.Scheme != "https" || u.Host == "":
		return nil, errors.New("it must begin with http:// or https:// and a host")
	case u.User != nil:
		return nil, errors.New("it must not hold a user name or password")
	case port(u) == 0:
		return nil, errors.New("its port must be from 1 to 65535")
	}
	host, ok := canonicalHost(u.Hostname())
	if !ok {
		return nil, errors.New("its host is not a valid name or address")
	}
	u.Host = strings.TrimSuffix(net.JoinHostPort(host, u.Port()), ":")
	u.RawQuery = escapeQuery(u.RawQuery)
	if len(u.String()) > maxURL {
		return nil, errLongURL
	}
	return u, nil
}

var errLongURL = fmt.Errorf("it is over the limit of %d bytes for a URL", maxURL)

func parseURL(s string) (*url.URL, error) { return resolve(&url.URL{}, s) }

// port returns 0 if u's port is out of range.
func port(u *url.URL) int {
	switch {
	case u.Port() != "":
		if n, err := strconv.ParseUint(u.Port(), 10, 16); err == nil {
			return int(n)
		}
		return 0
	case u.Scheme == "https":
		return 443
	}
	return 80
}

func canonicalHost(host string) (string, bool) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.Unmap().String(), addr.Zone() == ""
	}
	if !utf8.ValidString(host) || len(host) > 1024 { // Punycode takes quadratic time
		return "", false
	}
	host, err := hostNames.ToASCII(host)
	host = strings.TrimRight(host, ".")
	stray := strings.Trim(host, "abcdefghijklmnopqrstuvwxyz0123456789.-_") != ""
	return host, err == nil && !stray && len(host) <= 253 && !slices.Contains(strings.Split(host, "."), "")
}

// escapeQuery escapes what a browser would, and net/url does not.
func escapeQuery(query string) string {
	var b strings.Builder
	for _, c := range []byte(query) {
		if c <= ' ' || c > '~' || c == '"' || c == '<' || c == '>' {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}
