package tun

import (
	"encoding/binary"
	"net/netip"
	"slices"
)

// A packet is an IPv4 packet of TCP, UDP or ICMP.
type packet struct {
	protocol        byte
	header, payload []byte
}

// Where the fields are in an IPv4 header.
const (
	fragmentAt    = 6
	protocolAt    = 9
	ipChecksumAt  = 10
	sourceAt      = 12
	destinationAt = 16
)

// Where the checksum is in each protocol's header.
const (
	icmpChecksumAt = 2
	udpChecksumAt  = 6
	tcpChecksumAt  = 16
)

// parse refuses IPv6 and fragments.
func parse(data []byte) (_ packet, ok bool) {
	if len(data) < ipHeader || data[0]>>4 != 4 {
		return packet{}, false
	}
	headerSize := 4 * int(data[0]&0x0f)
	isFragment := binary.BigEndian.Uint16(data[fragmentAt:])&0x3fff != 0
	if headerSize < ipHeader || headerSize > len(data) || isFragment {
		return packet{}, false
	}
	p := packet{protocol: data[protocolAt], header: data[:headerSize], payload: data[headerSize:]}
	switch p.protocol {
	case tcp:
		return p, len(p.payload) >= 20
	case udp, icmp:
		return p, len(p.payload) >= 8
	}
	return packet{}, false
}

func (p packet) from() netip.AddrPort { return endpoint(p.header[sourceAt:], p.payload) }

func (p packet) to() netip.AddrPort { return endpoint(p.header[destinationAt:], p.payload[2:]) }

func endpoint(address, port []byte) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(address)), binary.BigEndian.Uint16(port))
}

// rewrite changes the two ends of a TCP or UDP packet. It adjusts the checksums for the
// difference (RFC 1624), so it never reads the data.
func (p packet) rewrite(from, to netip.AddrPort) {
	addresses := p.header[sourceAt : destinationAt+4]
	ports := p.payload[:4]
	oldAddresses := sum(addresses)
	oldPorts := sum(ports)
	source := from.Addr().As4()
	destination := to.Addr().As4()
	copy(addresses, source[:])
	copy(addresses[4:], destination[:])
	binary.BigEndian.PutUint16(ports, from.Port())
	binary.BigEndian.PutUint16(ports[2:], to.Port())

	adjust(p.header[ipChecksumAt:], oldAddresses, sum(addresses))
	if p.protocol == udp {
		clear(p.payload[udpChecksumAt : udpChecksumAt+2]) // which in UDP means that there is none
		return
	}
	adjust(p.payload[tcpChecksumAt:], oldAddresses+oldPorts, sum(addresses)+sum(ports))
}

// refusal returns the ICMP error that makes the packet's sender fail at once, with "no route to host".
func (p packet) refusal() []byte {
	const echo, unreachable, prohibited = 8, 3, 13
	if p.protocol == icmp && p.payload[0] != echo {
		return nil // an error is never answered with another
	}
	message := slices.Concat([]byte{unreachable, prohibited, 0, 0, 0, 0, 0, 0}, p.header, p.payload[:8])
	binary.BigEndian.PutUint16(message[icmpChecksumAt:], ^fold(sum(message)))

	header := []byte{0x45, 0, 0, 0, 0, 0, 0, 0, 64, icmp, 0, 0}
	header = slices.Concat(header, p.to().Addr().AsSlice(), p.from().Addr().AsSlice())
	binary.BigEndian.PutUint16(header[2:], uint16(len(header)+len(message)))
	binary.BigEndian.PutUint16(header[ipChecksumAt:], ^fold(sum(header)))
	return append(header, message...)
}

// sum adds up the 16-bit words of an even number of bytes.
func sum(data []byte) (total uint32) {
	for word := range slices.Chunk(data, 2) {
		total += uint32(binary.BigEndian.Uint16(word))
	}
	return total
}

// fold turns a sum into the one's complement sum that IP's checksums use.
func fold(total uint32) uint16 {
	for total > 0xffff {
		total = total>>16 + total&0xffff
	}
	return uint16(total)
}

func adjust(checksum []byte, removed, added uint32) {
	total := uint32(^binary.BigEndian.Uint16(checksum)) + uint32(^fold(removed)) + added
	binary.BigEndian.PutUint16(checksum, ^fold(total))
}
