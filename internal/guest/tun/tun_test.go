package tun

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

var ports = Ports{TCP: 40000, DNS: 40001}

// build returns a packet whose checksums are worked out in full.
func build(protocol byte, from, to netip.AddrPort, data []byte) []byte {
	payload := append(make([]byte, 20), data...)
	binary.BigEndian.PutUint16(payload, from.Port())
	binary.BigEndian.PutUint16(payload[2:], to.Port())
	header := slices.Concat([]byte{0x45, 0, 0, 0, 0, 0, 0x40, 0, 64, protocol, 0, 0}, from.Addr().AsSlice(), to.Addr().AsSlice())
	binary.BigEndian.PutUint16(header[ipChecksumAt:], ^fold(sum(header)))
	if protocol == tcp {
		binary.BigEndian.PutUint16(payload[tcpChecksumAt:], ^fold(sum(header[sourceAt:])+tcp+uint32(len(payload))+sum(payload)))
	}
	return append(header, payload...)
}

func checkTCP(t *testing.T, data []byte) packet {
	t.Helper()
	p, ok := parse(data)
	if !ok || fold(sum(p.header)) != 0xffff || fold(sum(p.header[sourceAt:])+tcp+uint32(len(p.payload))+sum(p.payload)) != 0xffff {
		t.Fatalf("the packet is damaged: %x", data)
	}
	return p
}

func TestAConnectionIsRewrittenThereAndBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, port := range []uint16{1, 53, 443, 40000, 65535} {
		for range 200 {
			command := netip.AddrPortFrom(Address, uint16(random.Uint32()))
			host := netip.AddrPortFrom(netip.AddrFrom4([4]byte{byte(1 + random.IntN(100)), byte(random.Uint32()), 0, 1}), port)
			data := binary.BigEndian.AppendUint64(nil, random.Uint64())

			there := checkTCP(t, ports.Route(build(tcp, command, host, data)))
			if got, ok := Destination(there.to(), there.from()); !ok || got != host || there.to().Port() != ports.TCP {
				t.Fatalf("a connection to %v arrives at %v for %v", host, there.to(), got)
			}
			back := checkTCP(t, ports.Route(build(tcp, there.to(), there.from(), data)))
			if back.from() != host || back.to() != command {
				t.Fatalf("the reply to %v → %v is %v → %v", command, host, back.from(), back.to())
			}
		}
	}
}

func TestUDPIsRefusedUnlessItIsDNS(t *testing.T) {
	command := netip.AddrPortFrom(Address, 1234)
	query, _ := parse(ports.Route(build(udp, command, netip.MustParseAddrPort("192.0.2.1:53"), nil)))
	if want := netip.AddrPortFrom(ResolverAddress(), ports.DNS); query.to() != want {
		t.Errorf("a query goes to %v, want %v", query.to(), want)
	}
	refusal, _ := parse(ports.Route(build(udp, command, netip.MustParseAddrPort("192.0.2.1:443"), nil)))
	if refusal.protocol != icmp || refusal.to().Addr() != Address || fold(sum(refusal.payload)) != 0xffff {
		t.Errorf("other UDP gives %+v", refusal)
	}
}

func TestALinkLocalAddressIsLeftToTheProxy(t *testing.T) {
	host := netip.MustParseAddrPort("169.254.1.1:80")
	there := checkTCP(t, ports.Route(build(tcp, netip.AddrPortFrom(Address, 1234), host, nil)))
	if got, _ := Destination(there.to(), there.from()); got != host {
		t.Errorf("the connection is for %v", got)
	}
}

func query(name string, kind dnsmessage.Type) []byte {
	question := dnsmessage.Question{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}
	packed, _ := (&dnsmessage.Message{Questions: []dnsmessage.Question{question}}).Pack()
	return packed
}

// lookUp returns the address of a name, or else the reply's code.
func lookUp(t *testing.T, r *Resolver, name string, kind dnsmessage.Type) string {
	var reply dnsmessage.Message
	if err := reply.Unpack(r.Answer(query(name, kind))); err != nil {
		t.Fatal(err)
	}
	if len(reply.Answers) == 0 {
		return reply.RCode.String()
	}
	return netip.AddrFrom4(reply.Answers[0].Body.(*dnsmessage.AResource).A).String()
}

func TestTheResolver(t *testing.T) {
	r := &Resolver{Hostname: "sandbox"}
	for _, c := range []struct {
		name string
		kind dnsmessage.Type
		want string
	}{
		{"example.com.", dnsmessage.TypeA, "198.19.0.1"},
		{"db.example.com.", dnsmessage.TypeA, "198.19.0.2"},
		{"EXAMPLE.com.", dnsmessage.TypeA, "198.19.0.1"},
		{"example.com.", dnsmessage.TypeAAAA, "RCodeSuccess"},
		{"sandbox.", dnsmessage.TypeA, "127.0.0.1"},
		{"app.localhost.", dnsmessage.TypeA, "127.0.0.1"},
		{"nothing.invalid.", dnsmessage.TypeA, "RCodeNameError"},
		{"a\r\nb.", dnsmessage.TypeA, "RCodeNameError"},
	} {
		if got := lookUp(t, r, c.name, c.kind); got != c.want {
			t.Errorf("%q: got %s, want %s", c.name, got, c.want)
		}
	}
	for i := range 2 * maxNames {
		name := fmt.Sprint("host", i, ".example")
		if got, _ := r.Name(netip.MustParseAddr(lookUp(t, r, name+".", dnsmessage.TypeA))); got != name {
			t.Fatalf("the address of %s stands for %s", name, got)
		}
	}
	if len(r.addresses) != maxNames {
		t.Errorf("it remembers %d names", len(r.addresses))
	}
}

func FuzzRoute(f *testing.F) {
	for _, protocol := range []byte{tcp, udp, icmp} {
		f.Add(build(protocol, netip.AddrPortFrom(Address, 2048), netip.MustParseAddrPort("192.0.2.1:443"), nil))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		out := ports.Route(data)
		if p, ok := parse(out); out != nil && (!ok || p.to().Addr() != Address && !carriers.Contains(p.to().Addr())) {
			t.Errorf("%x is not for the sandbox itself", out)
		}
	})
}

func FuzzAnswer(f *testing.F) {
	f.Add(query("example.com.", dnsmessage.TypeA))
	f.Fuzz(func(t *testing.T, data []byte) {
		var r Resolver
		r.Answer(data)
		if len(r.names) > 0 && !isHostName(r.names[0]) {
			t.Errorf("%q got an address", r.names[0])
		}
	})
}
