package previews

import (
	"cmp"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
)

// IDPrefix begins a preview's id. The id is also the first label of its host name, with a
// hyphen for the underscore.
const IDPrefix = "prev"

var (
	previewHost = regexp.MustCompile(`^` + IDPrefix + `-([0-9a-z]{24})\.`)
	domainName  = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$`)
)

// idOfHost goes by the first label alone. So an origin that has held a hostile page never
// serves the console, even on a node with another domain.
func idOfHost(host string) (id string, isPreview bool) {
	match := previewHost.FindStringSubmatch(strings.ToLower(host))
	if match == nil {
		return "", false
	}
	return IDPrefix + "_" + match[1], true
}

// A Domain is where previews have their host names. The zero value is localhost, all of whose
// subdomains browsers resolve by themselves.
type Domain struct {
	scheme string
	host   string // with any port
}

// ParseDomain reads a domain, which may have a scheme and a port. The default scheme is https.
func ParseDomain(text string) (Domain, error) {
	if text == "" {
		return Domain{}, nil
	}
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	invalid := errors.New("must be a domain name whose subdomains all lead to this server, such as previews.example.net or http://previews.test:7420")
	u, err := url.Parse(strings.ToLower(strings.TrimSuffix(text, "/")))
	if err != nil {
		return Domain{}, invalid
	}
	_, notAddress := netip.ParseAddr(u.Hostname())
	isOrigin := u.String() == "https://"+u.Host || u.String() == "http://"+u.Host
	if !isOrigin || notAddress == nil || !domainName.MatchString(u.Hostname()) {
		return Domain{}, invalid
	}
	return Domain{scheme: u.Scheme, host: u.Host}, nil
}

// For returns the domain of the previews that a request to the API creates. It reports false
// if none is set and the client is on another machine, where localhost is not this server.
func (d Domain) For(r *http.Request) (Domain, bool) {
	if d != (Domain{}) {
		return d, true
	}
	asked := url.URL{Host: strings.ToLower(r.Host)}
	name := asked.Hostname()
	address, _ := netip.ParseAddr(name)
	if !address.IsLoopback() && !address.IsUnspecified() && !strings.HasSuffix("."+name, ".localhost") {
		return d, false
	}
	return Domain{scheme: d.schemeOf(r), host: strings.TrimSuffix("localhost:"+asked.Port(), ":")}, true
}

// schemeOf returns the scheme by which a client sent a request, which a proxy may have decrypted.
func (d Domain) schemeOf(r *http.Request) string {
	if r.TLS != nil {
		return cmp.Or(d.scheme, "https")
	}
	return cmp.Or(d.scheme, "http")
}

// URL returns the link that opens a preview. The domain must be a result of [Domain.For].
func (d Domain) URL(id, token string) string {
	return d.scheme + "://" + strings.Replace(id, "_", "-", 1) + "." + d.host + "/?" + tokenParameter + "=" + token
}
