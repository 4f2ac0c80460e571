package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// own is the server making a request itself.
func (r *rig) own(c Caller, p Policy) *http.Client {
	return &http.Client{Transport: r.gateway.Transport(c, p), Timeout: patience}
}

func refused(got reply) bool {
	_, ok := errors.AsType[*Refusal](got.err)
	return ok
}

func TestSpecialAddressesAreNeverDialled(t *testing.T) {
	r := newRig(t, Config{})
	c := r.own(caller, Policy{})
	for kind, addresses := range map[string]string{
		"loopback":    "127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::",
		"private":     "10.0.0.1 172.31.255.255 192.168.0.1 100.64.0.1 fd12::1 ::ffff:a00:1",
		"link-local":  "169.254.170.2 fe80::1",
		"metadata":    "169.254.169.254 168.63.129.16 100.100.100.200 fd00:ec2::254 64:ff9b::a9fe:a9fe",
		"unspecified": "0.0.0.0 0.1.2.3 ::",
		"multicast":   "224.0.0.1 ff02::1",
		"reserved":    "255.255.255.255 192.0.0.192 198.18.0.1 ::7f00:1 ::ffff:0:7f00:1 64:ff9b:1::1 2001::1 fec0::1 2001:db8::1",
	} {
		for i, addr := range strings.Fields(addresses) {
			name := fmt.Sprintf("%s%d.test", kind, i)
			r.names[name] = []string{addr}
			for _, host := range []string{addr, name} {
				if got := get(c, "http://"+net.JoinHostPort(host, "80")); !refused(got) || !strings.Contains(got.String(), kind+" address") {
					t.Errorf("%s as %s: got %s, want it refused as %s", addr, host, got, kind)
				}
			}
		}
	}
	take(r, &r.lookups)
	for host := range strings.FieldsSeq("2130706433 127.1 0x7f.1 0177.0.0.1 0X7F000001 127.0.0.01 127.0.0.1. １２７。０。０。１ [fe80::1%25eth0] LOCALHOST. a.host.wakeful.internal a..b .") {
		if got := get(c, "http://"+host); !refused(got) {
			t.Errorf("%s: got %s", host, got)
		}
	}
	if len(r.dials)+len(r.lookups) > 0 {
		t.Errorf("dialled %v and looked up %v", r.dials, r.lookups)
	}
}

func TestEmbeddedAddressesAreJudgedAsTheirIPv4(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := [4]byte(rapid.SliceOfN(rapid.Byte(), 4, 4).Draw(t, "address"))
		for _, form := range []string{"::ffff:%x:%x", "64:ff9b::%x:%x", "2002:%x:%x::1"} {
			addr := netip.MustParseAddr(fmt.Sprintf(form, b[:2], b[2:]))
			if got, want := kindOf(addr), kindOf(netip.AddrFrom4(b)); got != want {
				t.Fatalf("%s is %q, want %q", addr, got, want)
			}
		}
	})
}

func TestOnlyJudgedAddressesAreDialled(t *testing.T) {
	r := newRig(t, Config{})
	r.names["mixed.test"] = []string{"10.0.0.1", public, "::1", "2606:4700::1"}
	r.want(get(r.own(caller, Policy{}), "http://MIXED.test./"), 0, "connection refused")
	slices.Sort(r.dials)
	if got, want := fmt.Sprint(r.lookups, r.dials), "[mixed.test] ["+public+":80 [2606:4700::1]:80]"; got != want {
		t.Errorf("looked up and dialled %s, want %s", got, want)
	}
}

func TestADeadAddressIsOvertaken(t *testing.T) {
	g := must(New(Config{Dial: func(ctx context.Context, _, address string) (net.Conn, error) {
		if address != public+":80" {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		conn, _ := net.Pipe()
		return conn, nil
	}}))
	conn, err := g.dialFirst(t.Context(), []netip.Addr{netip.MustParseAddr("2606:4700::1"), netip.MustParseAddr(public)}, 80)
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
}

func TestExceptions(t *testing.T) {
	for _, c := range []struct{ exception, allowed, refused string }{
		{"db.test", "db.test:80 DB.test.:81", "10.0.0.5:80 a.db.test:80"},
		{"db.test:80", "db.test:80", "db.test:81"},
		{"*.db.test", "a.db.test:80", "db.test:80"},
		{"10.0.0.5", "db.test:80 10.0.0.5:81 [::ffff:10.0.0.5]:80", "10.0.0.6:80"},
		{"10.0.0.0/24:80", "db.test:80 10.0.0.6:80", "10.0.1.1:80 db.test:81"},
		{"fd00::/8", "[fd00::1]:80", "[fc00::1]:80"},
		{"[::1]:80", "[::1]:80", "[::1]:81 127.0.0.1:80"},
		{"127.0.0.1:80", "localhost:80 host.wakeful.internal:80 a.host.wakeful.internal:80", "localhost:81 127.0.0.2:80"},
		{"host.wakeful.internal", "host.wakeful.internal:80", "127.0.0.1:80"},
	} {
		t.Run(c.exception, func(t *testing.T) {
			r := newRig(t, Config{AllowPrivate: []Exception{{Host: c.exception}}})
			r.names["db.test"] = []string{"10.0.0.5"}
			r.names["a.db.test"] = []string{"10.0.0.5"}
			r.serve("80", hello)
			r.serve("81", hello)
			for host := range strings.FieldsSeq(c.allowed) {
				r.want(get(r.own(caller, Policy{}), "http://"+host), 200, "hello")
			}
			for host := range strings.FieldsSeq(c.refused) {
				r.want(get(r.own(caller, Policy{}), "http://"+host), 0, "--allow-private")
			}
		})
	}
	for _, e := range []Exception{{}, {Host: "*"}, {Host: "http://a.test"}, {Host: "a.test:0"}, {Host: "10.0.0.0/33"}, {Host: "127.1"}, {Host: "*.10.0.0.1"}, {Host: "a", Purpose: "mail"}} {
		if _, err := New(Config{AllowPrivate: []Exception{e}}); err == nil || e.Check() == nil {
			t.Errorf("%+v was accepted", e)
		}
	}
}

func TestAWebhookIsPlainOnlyToANamedHost(t *testing.T) {
	r := newRig(t, Config{AllowPrivate: []Exception{{Host: "ours.test", Purpose: Webhook}, {Host: "db.test", Purpose: Sandbox}}})
	r.names["ours.test"] = []string{"10.0.0.5"}
	r.names["db.test"] = []string{"10.0.0.6"}
	r.serve("80", hello)
	r.serve("443", hello)
	hook := Caller{Tenant: "w1", Purpose: Webhook}
	for address, why := range map[string]string{
		"http://theirs.test": "needs an https URL", "http://" + public: "needs an https URL", "http://db.test": "private address", "https://169.254.169.254": "metadata address",
	} {
		r.want(get(r.own(hook, Policy{}), address), 0, why)
		if err := r.gateway.Check(t.Context(), hook, must(url.Parse(address))); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("checking %s: %v", address, err)
		}
	}
	r.want(get(r.own(hook, Policy{}), "https://db.test"), 0, "private address")
	if len(r.dials) > 0 {
		t.Errorf("dialled %v", r.dials)
	}
	r.want(get(r.own(hook, Policy{}), "http://ours.test"), 200, "hello")
	r.want(get(r.own(hook, Policy{}), "https://theirs.test"), 200, "hello")
}

func TestAnExceptionsConnectionsAreNotLent(t *testing.T) {
	r := newRig(t, Config{AllowPrivate: []Exception{{Host: "10.0.0.5", Tenant: "w1", Purpose: MCP}}})
	r.serve("80", hello)
	r.names["db.test"] = []string{"10.0.0.5"}
	r.want(get(r.own(Caller{Tenant: "w1", Purpose: MCP}, Policy{}), "http://db.test/"), 200, "hello")
	others := []Caller{{Tenant: "w2", Purpose: MCP}, {Tenant: "w1", Purpose: Fetch}}
	for _, c := range others {
		r.want(get(r.own(c, Policy{}), "http://db.test/"), 0, "private address")
	}
	// The name now passes the guard, while the private connection is still open.
	r.gateway.dnsCache.remember("db.test", []netip.Addr{netip.MustParseAddr(public)})
	r.want(get(r.own(others[0], Policy{}), "http://db.test/"), 200, "hello")
	if got, want := fmt.Sprint(take(r, &r.dials)), "[10.0.0.5:80 "+public+":80]"; got != want {
		t.Errorf("dialled %s, want %s", got, want)
	}
}

func TestEachHopIsJudgedAndRecorded(t *testing.T) {
	r := newRig(t, Config{})
	r.serve("443", func(w http.ResponseWriter, req *http.Request) {
		http.Redirect(w, req, req.FormValue("to"), http.StatusFound)
	})
	c := r.own(caller, limited("a.test", "10.0.0.1"))
	for _, to := range []string{"b.test", "10.0.0.1"} {
		req := request("GET", "https://a.test/p?to=http://"+to+"/", "")
		if got := do(c, req.WithContext(WithCredential(t.Context(), "cred"))); !refused(got) {
			t.Errorf("got %s", got)
		}
		r.wantAudit("GET a.test:443/p [cred]", "GET "+to+":80/ [] refused")
	}
}

func TestPolicy(t *testing.T) {
	p := limited("Example.com.", "*.wild.test", "port.test:8443", "bücher.test", "a_b.test", "192.0.2.1")
	for want, hosts := range map[bool]string{
		true:  "example.com EXAMPLE.COM. a.wild.test a.b.wild.test xn--bcher-kva.test BÜCHER.test a_b.test 192.0.2.1",
		false: "a.example.com example.com.evil.test example.com.. wild.test awild.test .wild.test a/.wild.test port.test 192.0.2.01",
	} {
		for host := range strings.FieldsSeq(hosts) {
			if p.Allows(host, 443) != want {
				t.Errorf("Allows(%s) is not %v", host, want)
			}
		}
	}
	for want, patterns := range map[bool]string{
		true:  "example.com *.com *.wild.test *.a.wild.test a.wild.test *.test port.test port.test:8443",
		false: "*.example.com wild.test port.test:443 other.test a/b",
	} {
		for pattern := range strings.FieldsSeq(patterns) {
			if p.Overlaps(pattern) != want {
				t.Errorf("Overlaps(%s) is not %v", pattern, want)
			}
		}
	}
}

func FuzzParseTarget(f *testing.F) {
	for _, s := range []string{"a.test:1", "[::ffff:1.2.3.4]", "0x7f.1", "Bücher。test.", "a\r\nb", "[fe80::1%a]:2"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		got, err := parseTarget(s, 80)
		if strings.ContainsFunc(fmt.Sprint(got, err), func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Fatalf("unprintable: %q, %q", got, err)
		}
		if again, againErr := parseTarget(got.String(), 0); err == nil && (againErr != nil || again != got) {
			t.Fatalf("%q became %q and then %q, %v", s, got, again, againErr)
		}
	})
}
