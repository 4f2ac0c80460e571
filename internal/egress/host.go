package egress

import (
	"errors"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

const maxHost = 253

var (
	// Underscores and hyphens in any place are common in real names.
	idnaMapping = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false))

	// Resolvers and proxies read 127.1, 0x7f000001 and 0177.0.0.1 as addresses.
	numericLabel = regexp.MustCompile(`^([0-9]+|0x[0-9a-f]*)$`)

	errNotHost = errors.New("is not a host name or an address")
	errNumeric = errors.New("is not an address in the usual form, such as 192.0.2.1")
	errPort    = errors.New("has a port that is not between 1 and 65535")
)

// canonical returns the one spelling of a host that is checked, looked up and dialled.
func canonical(host string) (string, error) {
	if len(host) > 4*maxHost || !utf8.ValidString(host) {
		return "", errNotHost
	}
	if strings.ContainsFunc(host, func(r rune) bool { return r >= utf8.RuneSelf }) {
		var err error
		if host, err = idnaMapping.ToASCII(host); err != nil {
			return "", errNotHost
		}
	}
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	if addr, err := netip.ParseAddr(host); err == nil && addr.Zone() == "" {
		return addr.Unmap().String(), nil
	}
	labels := strings.Split(host, ".")
	if len(host) > maxHost || slices.ContainsFunc(labels, badLabel) {
		return "", errNotHost
	}
	if last := labels[len(labels)-1]; last[0] <= '9' && numericLabel.MatchString(last) {
		return "", errNumeric
	}
	return host, nil
}

func badLabel(label string) bool {
	return label == "" || len(label) > 63 || strings.ContainsFunc(label, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '_'
	})
}

// A target is a canonical host and a port.
type target struct {
	host string
	port int
}

func (t target) String() string { return net.JoinHostPort(t.host, strconv.Itoa(t.port)) }

// authority leaves the scheme's own port out, as a Host header does.
func (t target) authority(scheme string) string {
	return strings.TrimSuffix(t.String(), ":"+strconv.Itoa(defaultPorts[scheme]))
}

var defaultPorts = map[string]int{"http": 80, "https": 443}

// parseTarget reads HOST[:PORT]. On failure it returns a *Refusal, and a target that is only
// fit for the audit.
func parseTarget(authority string, defaultPort int) (target, error) {
	host, port, err := splitPort(authority)
	if port == 0 {
		port = defaultPort
	}
	if err == nil {
		host, err = canonical(host)
	}
	if err == nil && port == 0 {
		err = errors.New("needs a port")
	}
	if err != nil {
		shown := printable(authority, maxHost)
		return target{shown, port}, refuse("the destination %s %v", shown, err)
	}
	return target{host, port}, nil
}

func targetOf(u *url.URL) (target, error) {
	port, known := defaultPorts[u.Scheme]
	t, err := parseTarget(u.Host, port)
	if !known {
		return t, refuse("the scheme %s is not supported: use http or https", printable(u.Scheme, 32))
	}
	return t, err
}

// splitPort returns port 0 if there is none.
func splitPort(s string) (host string, port int, err error) {
	host, digits, err := net.SplitHostPort(s)
	if err != nil {
		if strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]") {
			s = s[1 : len(s)-1]
		}
		return s, 0, nil
	}
	n, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || n == 0 {
		return "", 0, errPort
	}
	return host, int(n), nil
}

// printable makes untrusted text safe for a status line or a table.
func printable(s string, limit int) string {
	quoted := strconv.QuoteToASCII(s[:min(len(s), limit)])
	return quoted[1 : len(quoted)-1]
}
