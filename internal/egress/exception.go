package egress

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// An Exception is a private destination that the operator allows.
type Exception struct {
	Host    string  // NAME, *.NAME, an address or a CIDR, each with an optional :PORT
	Tenant  string  // empty for any
	Purpose Purpose // empty for any
}

// Check reports what is wrong with an exception.
func (e Exception) Check() error {
	_, err := e.parse()
	return err
}

// A rule is a parsed Exception. It has a prefix or a host pattern.
type rule struct {
	Exception
	pattern
	prefix netip.Prefix
}

func (e Exception) parse() (rule, error) {
	r := rule{Exception: e}
	if !slices.Contains([]Purpose{"", Sandbox, MCP, Fetch, Search, Webhook}, e.Purpose) {
		return r, fmt.Errorf("%q is not a purpose: use %s, %s, %s, %s or %s", e.Purpose, Sandbox, MCP, Fetch, Search, Webhook)
	}
	if err := r.parseHost(); err != nil {
		return r, fmt.Errorf("%q %w: write NAME, *.NAME, an address or a CIDR, with an optional :PORT", e.Host, err)
	}
	return r, nil
}

func (r *rule) parseHost() (err error) {
	if !strings.Contains(r.Host, "/") {
		r.pattern, err = parsePattern(r.Host)
		if addr, notAddr := netip.ParseAddr(r.host); notAddr == nil {
			r.prefix = netip.PrefixFrom(addr, addr.BitLen())
		}
		return err
	}
	var cidr string
	if cidr, r.port, err = splitPort(r.Host); err == nil {
		r.prefix, err = netip.ParsePrefix(cidr)
	}
	if err != nil {
		return errors.New("is not a range such as 10.0.0.0/8")
	}
	return nil
}

func (r rule) appliesTo(c Caller) bool {
	return (r.Tenant == "" || r.Tenant == c.Tenant) && (r.Purpose == "" || r.Purpose == c.Purpose)
}

// appliesToTarget reports whether the rule matches a target, by its name or by its address.
func (r rule) appliesToTarget(t target, addr netip.Addr) bool {
	if !r.prefix.IsValid() {
		return r.matches(t)
	}
	return r.onPort(t.port) && (r.prefix.Contains(addr) || r.prefix.Contains(unwrap(addr)))
}
