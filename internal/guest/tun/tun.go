// Package tun lets programs that know nothing of the proxy connect as if the sandbox had
// a network.
//
// The sandbox's default route leads to a TUN device, which only the guest reads. No packet
// ever leaves the sandbox. The guest rewrites each TCP packet's destination to a listener of
// its own and writes the packet back, so the kernel does all the work of TCP. DNS queries
// go to the guest's resolver in the same way. Anything else is refused.
//
// The rewriting keeps no state, because it only moves the destination into other fields:
//
//	from a command:   Address:port → host:hostPort
//	to the listener:  host:port    → carrier(hostPort):listener's port
//
// A carrier is a local address whose last two bytes are a port. Replies are rewritten in reverse.
package tun

import (
	"encoding/binary"
	"net/netip"
)

// Both ranges are reserved and never routed: 198.18.0.0/15 by RFC 2544, 240.0.0.0/4 by RFC 1112.
var (
	// Address is the sandbox's own.
	Address = netip.MustParseAddr("198.18.0.1")
	// Nameserver belongs in resolv.conf, though a query to any address is answered.
	Nameserver = netip.MustParseAddr("198.18.0.2")
	// Names holds the addresses that the resolver gives out.
	Names = netip.MustParsePrefix("198.19.0.0/16")

	// Twice as many as there are ports, so that no carrier is the broadcast address.
	carriers = netip.MustParsePrefix("240.0.0.0/15")
)

// FD is the descriptor under which a sandbox's set-up leaves the device to the guest.
const FD = 110

// MTU is the largest packet. Each packet costs two system calls, so it is as large as can be.
const MTU = 65535

const dnsPort = 53

// Carrier returns the local address that stands for a destination port.
func Carrier(port uint16) netip.Addr {
	addr := carriers.Addr().As4()
	binary.BigEndian.PutUint16(addr[2:], port)
	return netip.AddrFrom4(addr)
}

// ResolverAddress is where the guest's resolver must listen, on a port of its choice.
func ResolverAddress() netip.Addr { return Carrier(dnsPort) }

// Destination returns where a command meant to connect, given the two ends of the
// connection that the listener has accepted.
func Destination(local, remote netip.AddrPort) (_ netip.AddrPort, ok bool) {
	return netip.AddrPortFrom(remote.Addr(), carried(local.Addr())), carriers.Contains(local.Addr())
}

func carried(carrier netip.Addr) uint16 {
	addr := carrier.As16()
	return binary.BigEndian.Uint16(addr[14:])
}

// Ports are those on which the guest listens.
type Ports struct{ TCP, DNS uint16 }

// IP's numbers for protocols.
const (
	icmp = 1
	tcp  = 6
	udp  = 17
)

const ipHeader = 20

// Route returns the packet to write back for one that was read, or nil. It may change its argument.
func (p Ports) Route(data []byte) []byte {
	pk, ok := parse(data)
	if !ok {
		return nil
	}
	listener := p.TCP
	if pk.protocol == udp {
		listener = p.DNS
	}
	from := pk.from()
	to := pk.to()
	switch {
	case carriers.Contains(from.Addr()) && from.Port() == listener && pk.protocol != icmp:
		pk.rewrite(netip.AddrPortFrom(to.Addr(), carried(from.Addr())), netip.AddrPortFrom(Address, to.Port()))
	case from.Addr() != Address || !isUnicast(to.Addr()):
		return nil
	case pk.protocol == tcp, pk.protocol == udp && to.Port() == dnsPort:
		pk.rewrite(netip.AddrPortFrom(to.Addr(), from.Port()), netip.AddrPortFrom(Carrier(to.Port()), listener))
	default:
		return pk.refusal()
	}
	return data
}

// isUnicast includes link-local addresses. The proxy refuses those at once, whereas a dropped
// packet would keep its sender waiting for minutes.
func isUnicast(addr netip.Addr) bool { return addr.IsGlobalUnicast() || addr.IsLinkLocalUnicast() }

// Path is the file through which Linux creates the device.
const Path = "/dev/net/tun"
