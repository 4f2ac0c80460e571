package egress

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
)

// A sighting is a request as its host saw it.
type sighting struct {
	*http.Request
	body string
}

func (r *rig) watch(port string) <-chan sighting {
	seen := make(chan sighting, 16)
	r.serve(port, func(_ http.ResponseWriter, req *http.Request) {
		seen <- sighting{req, string(must(io.ReadAll(req.Body)))}
	})
	return seen
}

func basic(login string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(login)) }

func TestSecretsGoOnlyToTheirHostsAndLocations(t *testing.T) {
	r := newRig(t, Config{AllowPrivate: []Exception{{Host: "10.0.0.0/8"}}})
	r.names["inside.api.test"] = []string{"10.0.0.1"}
	r.names["half.api.test"] = []string{"10.0.0.1", public}
	seen := map[string]<-chan sighting{"https": r.watch("443"), "http": r.watch("80")}
	for _, c := range []struct {
		origin                       string
		header, body, inHead, inBody bool
	}{
		{"https://a.api.test", true, true, true, true},
		{"https://A.api.test.", true, false, true, false},
		{"https://a.api.test", false, true, false, true},
		{"https://api.test", true, true, false, false},
		{"http://a.api.test", true, true, false, false},
		{"http://half.api.test", true, true, false, false},
		{"http://inside.api.test", true, true, true, true},
	} {
		grant := secretFor("*.api.test")
		grant.Secrets[0].Header = c.header
		grant.Secrets[0].Body = c.body
		r.set(grant)
		uri := "/" + placeholder + "?k=" + placeholder
		req := request("POST", c.origin+uri, "k="+placeholder, "Content-Type", formType, "X-Key", "k "+placeholder, "Authorization", basic("me:"+placeholder))
		if got := do(r.client(), req); got.StatusCode != http.StatusOK {
			t.Fatalf("%+v: got %s", c, got)
		}
		value := map[bool]string{true: secret, false: placeholder}
		body := "k=" + url.QueryEscape(value[c.inBody])
		s := <-seen[req.URL.Scheme]
		got := fmt.Sprintln(s.RequestURI, s.Header.Get("X-Key"), s.Header.Get("Authorization"), s.body, s.ContentLength)
		want := fmt.Sprintln(uri, "k "+value[c.inHead], basic("me:"+value[c.inHead]), body, len(body))
		if got != want {
			t.Errorf("%+v: the host saw\n%swant\n%s", c, got, want)
		}
		if records := take(r, &r.records); len(records) != 1 || records[0].Caller != caller || (len(records[0].Credentials) == 1) != (c.inHead || c.inBody) {
			t.Errorf("%+v: recorded %+v", c, records)
		}
	}
}

func TestBodiesAreEscapedToSuit(t *testing.T) {
	r := newRig(t, Config{})
	r.set(secretFor("api.test"))
	seen := r.watch("443")
	post := func(kind, body string) sighting {
		t.Helper()
		if got := do(r.client(), request("POST", "https://api.test/", body, "Content-Type", kind, "Expect", "100-continue")); got.StatusCode != http.StatusOK {
			t.Fatal(got)
		}
		return <-seen
	}
	for _, kind := range []string{"application/json; charset=utf-8", "application/vnd.api+json", formType} {
		var got struct{ Key string }
		if s := post(kind, `{"key":"`+placeholder+`"}`); json.Unmarshal([]byte(s.body), &got) != nil || got.Key != secret {
			t.Errorf("%s: the host saw %s", kind, s.body)
		}
	}
	if s := post(formType, "a=1&key="+placeholder); must(url.ParseQuery(s.body)).Get("key") != secret {
		t.Errorf("the host saw %s", s.body)
	}
	if s := post("application/grpc", placeholder); s.body != placeholder {
		t.Errorf("a framed body became %s", s.body)
	}
	take(r, &r.records)
	post(formType, "text=see+"+placeholder)
	fields := func(value string) string { return strings.Repeat("k="+url.QueryEscape(value)+"&", 8000) }
	if s := post(formType, fields(placeholder)); s.body != fields(secret) || s.ContentLength != -1 {
		t.Errorf("a long body arrived wrong, with length %d", s.ContentLength)
	}
	r.wantAudit("POST api.test:443/ []", "POST api.test:443/ [cred]")
}

func TestNamesMustAgree(t *testing.T) {
	r := newRig(t, Config{})
	r.set(secretFor("api.test", "evil.test"))
	for _, c := range [][2]string{
		{"api.test", "GET / HTTP/1.1\r\nHost: evil.test"},
		{"api.test", "GET / HTTP/1.1\r\nHost: api.test:444"},
		{"api.test", "GET https://evil.test/ HTTP/1.1\r\nHost: api.test"},
		{"api.test", "CONNECT api.test:443 HTTP/1.1\r\nHost: api.test"},
		{"api.test", "trace / HTTP/1.1\r\nHost: api.test"},
		{"evil.test", "GET / HTTP/1.1\r\nHost: api.test"},
	} {
		conn := tls.Client(r.connect("api.test:443", ""), &tls.Config{ServerName: c[0], InsecureSkipVerify: true})
		fmt.Fprintf(conn, "%s\r\nX-Key: %s\r\n\r\n", c[1], placeholder)
		if line := must(bufio.NewReader(conn).ReadString('\n')); !strings.HasPrefix(line, "HTTP/1.1 403 Wakeful") {
			t.Errorf("%q: got %q", c, line)
		}
	}
	if got := string(must(io.ReadAll(r.connect("api.test:443", "SSH-2.0\r\n")))); !strings.Contains(got, "only HTTP and HTTPS") {
		t.Errorf("got %q", got)
	}
	if dials := take(r, &r.dials); len(dials) > 0 {
		t.Errorf("dialled %v", dials)
	}
}

func TestAnUnverifiedHostGetsNothing(t *testing.T) {
	r := newRig(t, Config{})
	r.set(secretFor("impostor.test"))
	r.serve("443", func(http.ResponseWriter, *http.Request) { t.Error("the request arrived") })
	r.want(get(r.client(), "https://impostor.test/", "X-Key", placeholder), 502, "certificate does not verify")
}

func TestARedirectCarriesOnlyThePlaceholder(t *testing.T) {
	r := newRig(t, Config{})
	r.set(secretFor("api.test"))
	r.serve("443", func(w http.ResponseWriter, req *http.Request) {
		http.Redirect(w, req, "https://other.test:8443/?k="+url.QueryEscape(req.Header.Get("X-Key")), http.StatusTemporaryRedirect)
	})
	seen := r.watch("8443")
	r.want(get(r.client(), "https://api.test/", "X-Key", placeholder), 200, "")
	if s := <-seen; s.Header.Get("X-Key") != placeholder || s.URL.RawQuery != "k="+placeholder {
		t.Errorf("the other host saw %s with %v", s.URL, s.Header)
	}
}

// Node's fetch tunnels plain HTTP, and some clients send https URLs untunnelled.
func TestUnusualWaysToAsk(t *testing.T) {
	r := newRig(t, Config{AllowPrivate: []Exception{{Host: "127.0.0.1:80"}}})
	r.set(secretFor("api.test", LocalHost))
	plain, secure := r.watch("80"), r.watch("443")
	rest := " HTTP/1.1\r\nHost: " + LocalHost + "\r\nX-Key: " + placeholder + "\r\n\r\n"
	r.connect(LocalHost+":80", "GET /"+rest)
	r.raw("GET https://api.test/" + rest)
	for host, s := range map[string]sighting{LocalHost: <-plain, "api.test": <-secure} {
		if s.Host != host || s.Header.Get("X-Key") != secret {
			t.Errorf("%s saw %s with %v", host, s.Host, s.Header)
		}
	}
}

func TestHeadersThatCannotHoldTheSecret(t *testing.T) {
	r := newRig(t, Config{})
	for value, want := range map[string]string{"line\r\nX-Evil: 1": "line break", strings.Repeat("long", 1024): "too large"} {
		grant := secretFor("api.test")
		grant.Secrets[0].Value = value
		r.set(grant)
		r.want(get(r.client(), "https://api.test/", "X-Key", strings.Repeat(placeholder, 100)), 403, want)
	}
}

func TestCertificatesSuitStrictClients(t *testing.T) {
	a := must(ParseAuthority(must(NewAuthority())))
	root := a.root.Leaf
	if !root.IsCA || root.KeyUsage&x509.KeyUsageCertSign == 0 || len(root.SubjectKeyId) == 0 || strings.Contains(string(a.Certificate()), "KEY") {
		t.Errorf("the root is %+v", root)
	}
	for i := range maxLeaves + 1 {
		host := []string{fmt.Sprintf("h%d.test", i), fmt.Sprintf("2001:db8::%x", i+1)}[i%2]
		leaf := must(a.leaf(host))
		if _, err := leaf.Leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: trust(a)}); err != nil || len(leaf.Leaf.AuthorityKeyId) == 0 {
			t.Fatalf("%s: %v, with authority key id %x", host, err, leaf.Leaf.AuthorityKeyId)
		}
		if must(a.leaf(host)) != leaf || len(a.leaves) > maxLeaves {
			t.Fatalf("the cache missed, or holds too many: %d", len(a.leaves))
		}
	}
	if _, err := ParseAuthority(string(a.Certificate())); err == nil {
		t.Error("an authority with no key was accepted")
	}
}
