package egress

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
)

const proxyPassword = "c0rporate/pass"

// newCorporateRig is a rig behind a proxy on a private address, which answers
// plain HTTP itself, with an error page that quotes the request.
func newCorporateRig(t *testing.T, scheme, password string) *rig {
	proxy := &url.URL{Scheme: scheme, User: url.UserPassword("me", password), Host: "10.9.9.9:3128"}
	r := newRig(t, Config{
		AllowPrivate: []Exception{{Host: "wiki.internal"}, {Host: "127.0.0.1"}},
		Upstream:     func(*url.URL) (*url.URL, error) { return proxy, nil },
	})
	r.serveTCP("3128", func(conn net.Conn) {
		if scheme == "https" {
			conn = tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{*must(r.internet.leaf("10.9.9.9"))}})
		}
		req, err := http.ReadRequest(bufio.NewReader(conn))
		if err != nil {
			return
		}
		switch login := req.Header.Get("Proxy-Authorization"); {
		case login != basic("me:"+proxyPassword):
			fmt.Fprintf(conn, "HTTP/1.1 407 %s\r\n\r\n%s", password, password)
		case req.Method != http.MethodConnect:
			fmt.Fprintf(conn, "HTTP/1.1 404 x\r\nX-Login: %s\r\n\r\n%s %s %s", login, req.RequestURI, login, proxyPassword)
		case req.Host == "mail.test:25":
			fmt.Fprint(conn, established+"220")
		default:
			var server string
			r.locked(func() { server = r.servers["443"] })
			fmt.Fprint(conn, established)
			splice(t.Context(), conn, must(net.Dial("tcp", server)))
		}
	})
	r.serve("443", hello)
	return r
}

func TestUpstreamProxy(t *testing.T) {
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) {
			r := newCorporateRig(t, scheme, proxyPassword)
			r.set(secretFor("api.test"))
			r.names["unknown.test"] = nil
			r.names["wiki.internal"] = nil
			for _, c := range []*http.Client{r.client(), r.own(caller, Policy{})} {
				for _, host := range []string{"api.test", "unknown.test", "wiki.internal"} {
					r.want(get(c, "https://"+host+"/"), 200, "hello from "+host)
				}
				got := get(c, "http://a.test/p")
				r.want(got, 404, "X-Login:[Basic [redacted]]")
				r.want(got, 404, "http://a.test/p Basic [redacted] [redacted]")
			}
			if got := string(must(io.ReadAll(r.connect("mail.test:25", "")))); got != "220" {
				t.Errorf("the greeting was %q", got)
			}
			for _, address := range take(r, &r.dials) {
				if address != "10.9.9.9:3128" {
					t.Errorf("dialled %s", address)
				}
			}
			r.want(get(r.client(), "https://"+LocalHost+"/"), 200, "hello")
			if got := fmt.Sprint(take(r, &r.dials)); got != "[127.0.0.1:443]" {
				t.Errorf("dialled %s for the server's own machine", got)
			}
		})
	}
}

func TestTheGuardHoldsBehindAnUpstreamProxy(t *testing.T) {
	r := newCorporateRig(t, "http", proxyPassword)
	r.names["mixed.test"] = []string{public, "10.0.0.1"}
	r.names["metadata.cloud.internal"] = nil
	r.names["intranet"] = nil
	for _, host := range []string{"10.9.9.9:3128", "mixed.test", "metadata.cloud.internal", "intranet"} {
		r.want(get(r.client(), "http://"+host), 403, "--allow-private")
	}
	r.want(do(r.client(), request("TRACE", "http://a.test/", "")), 403, "TRACE")
	if dials := take(r, &r.dials); len(dials) > 0 {
		t.Errorf("dialled %v", dials)
	}
}

func TestAnUpstreamProxysPasswordStaysOutOfErrors(t *testing.T) {
	for scheme, want := range map[string]string{"http": "wants another login", "socks5": "not an http or https URL"} {
		r := newCorporateRig(t, scheme, "outdated")
		for _, address := range []string{"http://a.test/", "https://a.test/"} {
			if got := get(r.client(), address).String(); !strings.Contains(got, want) || strings.Contains(got, "outdated") {
				t.Errorf("got %s, want %q", got, want)
			}
		}
	}
}
