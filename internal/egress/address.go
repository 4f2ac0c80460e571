package egress

import "net/netip"

// specialRanges lists the addresses that are not on the public internet. The first match names
// an address's kind.
var specialRanges = []struct {
	kind     string
	prefixes []netip.Prefix
}{
	{"a cloud metadata", prefixes("169.254.169.254/32", "168.63.129.16/32", "100.100.100.200/32", "fd00:ec2::254/128")},
	{"a loopback", prefixes("127.0.0.0/8", "::1/128")},
	{"an unspecified", prefixes("0.0.0.0/8", "::/128")},
	{"a private", prefixes("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")},
	{"a link-local", prefixes("169.254.0.0/16", "fe80::/10")},
	{"a multicast", prefixes("224.0.0.0/4", "ff00::/8")},
	{"a reserved", prefixes(
		"192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "240.0.0.0/4",
		"::/3", "4000::/2", "8000::/1", // all but global unicast
		"2001::/23", "2001:db8::/32", "3fff::/20", // the first holds Teredo
	)},
}

var (
	nat64     = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour = netip.MustParsePrefix("2002::/16")
)

func prefixes(cidrs ...string) (parsed []netip.Prefix) {
	for _, cidr := range cidrs {
		parsed = append(parsed, netip.MustParsePrefix(cidr))
	}
	return parsed
}

// kindOf returns "" for a public address, and else words such as "a private".
func kindOf(addr netip.Addr) string {
	addr = unwrap(addr)
	if !addr.IsValid() {
		return "an invalid"
	}
	for _, class := range specialRanges {
		for _, prefix := range class.prefixes {
			if prefix.Contains(addr) {
				return class.kind
			}
		}
	}
	return ""
}

// unwrap returns the IPv4 address that an IPv6 address leads to, if it does.
func unwrap(addr netip.Addr) netip.Addr {
	addr = addr.WithZone("") // no prefix contains an address with a zone
	switch b := addr.As16(); {
	case nat64.Contains(addr):
		return netip.AddrFrom4([4]byte(b[12:]))
	case sixToFour.Contains(addr):
		return netip.AddrFrom4([4]byte(b[2:6]))
	}
	return addr.Unmap()
}
