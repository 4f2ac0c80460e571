package tun

import (
	"net/netip"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	// maxNames is how many names a resolver remembers. Past that, the oldest one's address is given out again.
	maxNames = 16384

	timeToLive = 60 // seconds
)

// A Resolver answers a sandbox's DNS queries without asking anyone. Each name gets an address
// that stands only for that name. The server looks the name up later, when a command connects
// to that address and the policy allows it. So a query can carry nothing out of the sandbox.
type Resolver struct {
	Hostname string // the sandbox's own

	mu        sync.Mutex
	names     []string // by the number in their address
	addresses map[string]int
	next      int
}

// Name returns the name that an address stands for.
func (r *Resolver) Name(addr netip.Addr) (name string, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	number := int(carried(addr)) - 1
	if !Names.Contains(addr) || number < 0 || number >= len(r.names) {
		return "", false
	}
	return r.names[number], true
}

func (r *Resolver) addressOf(name string) [4]byte {
	if name == r.Hostname || name == "localhost" || strings.HasSuffix(name, ".localhost") {
		return [4]byte{127, 0, 0, 1}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	number, known := r.addresses[name]
	if !known {
		number = r.add(name)
	}
	addr := Names.Addr().As4()
	addr[2] = byte((number + 1) >> 8)
	addr[3] = byte(number + 1)
	return addr
}

func (r *Resolver) add(name string) (number int) {
	number = r.next
	r.next = (r.next + 1) % maxNames
	if r.addresses == nil {
		r.addresses = map[string]int{}
	}
	if number == len(r.names) {
		r.names = append(r.names, "")
	}
	delete(r.addresses, r.names[number])
	r.names[number] = name
	r.addresses[name] = number
	return number
}

// Answer returns the reply to a query, or nil if it is no query. A name has one IPv4
// address, and no record of any other type.
func (r *Resolver) Answer(query []byte) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	question, err := parser.Question()
	if err != nil {
		return nil
	}
	reply := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: header.ID, Response: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true},
		Questions: []dnsmessage.Question{question},
	}
	name := strings.TrimSuffix(question.Name.String(), ".")
	switch {
	case !isHostName(name):
		reply.RCode = dnsmessage.RCodeNameError
	case question.Type == dnsmessage.TypeA:
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: timeToLive},
			Body:   &dnsmessage.AResource{A: r.addressOf(strings.ToLower(name))},
		}}
	}
	packed, _ := reply.Pack() // a name that cannot be written again gets no reply
	return packed
}

// isHostName also keeps anything but a name out of the request that the proxy is sent.
func isHostName(name string) bool {
	isForeign := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_' && r != '.'
	}
	lastLabel := strings.ToLower(name[strings.LastIndexByte(name, '.')+1:])
	return name != "" && !strings.ContainsFunc(name, isForeign) && lastLabel != "invalid" && lastLabel != "arpa"
}
