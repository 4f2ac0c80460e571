package egress

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestPlainRequestsPassUnchanged(t *testing.T) {
	r := newRig(t, Config{})
	r.serve("80", func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Keep-Alive", "timeout=1")
		fmt.Fprint(w, req.Host, req.RequestURI, req.Header, string(must(io.ReadAll(req.Body))))
	})
	got := do(r.client(), request("PUT", "http://a.test/x%2Fy//../z?a=1;b=%zz", "text",
		"User-Agent", "", "Range", "bytes=1-", "Connection", "X-Hop", "X-Hop", "1", "Proxy-Authorization", "x"))
	if want := "a.test/x%2Fy//../z?a=1;b=%zzmap[Content-Length:[4] Range:[bytes=1-]]text"; got.body != want || got.Header["Keep-Alive"] != nil {
		t.Errorf("got %s, want %s", got, want)
	}
	r.wantAudit("PUT a.test:80/x%2Fy//../z []")
}

func TestTLSIsOpenedOnlyForHostsWithACredential(t *testing.T) {
	r := newRig(t, Config{})
	r.set(secretFor("api.test", public))
	r.serve("443", hello)
	for host, signer := range map[string]*Authority{"api.test": r.proxy, public: r.proxy, "other.test": r.internet} {
		got := get(r.client(), "https://"+host+"/p?q")
		r.want(got, 200, "hello from "+host+"/p?q")
		if err := got.TLS.PeerCertificates[0].CheckSignatureFrom(signer.root.Leaf); err != nil {
			t.Errorf("%s has the wrong signer: %v", host, err)
		}
		if signer == r.proxy {
			r.wantAudit("GET " + host + ":443/p []")
		} else {
			r.wantAudit("CONNECT " + host + ":443 []")
		}
	}
}

func TestRefusalsSayWhy(t *testing.T) {
	r := newRig(t, Config{})
	r.names["inside.test"] = []string{"10.1.2.3"}
	r.names["gone.test"] = nil
	r.set(&Grant{Policy: limited("inside.test", "gone.test", "closed.test")})
	for _, c := range []struct{ request, status, audit string }{
		{"CONNECT other.test:443", "403 Wakeful proxy: other.test:443 is not allowed by the environment's limited networking", "CONNECT other.test:443 [] refused"},
		{"GET http://other.test/a", "403 Wakeful proxy: other.test:80 is not allowed", "GET other.test:80/a [] refused"},
		{"CONNECT inside.test:22", "403 Wakeful proxy: inside.test is a private address: the server's operator can allow it with --allow-private inside.test:22", "CONNECT inside.test:22 [] refused"},
		{"CONNECT inside.test", "403 Wakeful proxy: the destination inside.test needs a port", "CONNECT inside.test:0 [] refused"},
		{"CONNECT a.test:99999", "403 Wakeful proxy: the destination a.test:99999 has a port that is not", "CONNECT a.test:99999:0 [] refused"},
		{"GET ftp://a.test/", "403 Wakeful proxy: the scheme ftp is not supported", "GET a.test:0/ [] refused"},
		{"GET /", "403 Wakeful proxy: this is a proxy", "GET x:0/ [] refused"},
		{"CONNECT gone.test:443", "502 Wakeful proxy: cannot look up gone.test: no such host\r", "CONNECT gone.test:443 []"},
		{"CONNECT closed.test:1", "502 Wakeful proxy: cannot connect to closed.test:1: connection refused", "CONNECT closed.test:1 []"},
	} {
		_, in := r.raw(c.request + " HTTP/1.1\r\nHost: x\r\n\r\n")
		if got := string(must(io.ReadAll(in))); !strings.HasPrefix(got, "HTTP/1.1 "+c.status) {
			t.Errorf("%s got %q, want %q", c.request, got, c.status)
		}
		r.wantAudit(c.audit)
	}
	if lookups := take(r, &r.lookups); strings.Contains(fmt.Sprint(lookups), "other") {
		t.Errorf("a refused host was looked up: %v", lookups)
	}
}

func TestARefusedUploadGetsItsAnswer(t *testing.T) {
	r := newRig(t, Config{})
	r.set(&Grant{Policy: limited()})
	_, in := r.raw("PUT http://a.test/ HTTP/1.1\r\nHost: a.test\r\nContent-Length: 8000000\r\n\r\n" + strings.Repeat("x", 8e6))
	if line := must(in.ReadString('\n')); !strings.Contains(line, "allowed_hosts") {
		t.Errorf("got %q", line)
	}
}

func TestNothingIsSentWithoutARecordOrAGrant(t *testing.T) {
	r := newRig(t, Config{})
	r.set(secretFor("api.test"))
	r.locked(func() { r.auditErr = errors.New("disk full") })
	r.want(get(r.client(), "https://api.test/", "X-Key", placeholder), 503, "could not record it")
	r.want(get(r.client(), "https://other.test/"), 0, "could not record it")
	r.want(get(r.own(caller, Policy{}), "https://other.test/"), 0, "could not record it")
	r.locked(func() { r.auditErr = &Refusal{Reason: "the audit is full"} })
	r.want(get(r.client(), "https://api.test/"), 403, "the audit is full")
	r.want(get(r.own(caller, Policy{}), "https://other.test/"), 0, "the audit is full")
	r.set(nil)
	r.want(get(r.client(), "http://api.test/"), 503, "could not read this session's networking")
	if dials := take(r, &r.dials); len(dials) > 0 {
		t.Errorf("dialled %v", dials)
	}
}

func TestTunnelsCarryAnyProtocol(t *testing.T) {
	for name, grant := range map[string]*Grant{"plain": {}, "host with a credential": secretFor("db.test")} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Config{})
			r.set(grant)
			count := func(conn net.Conn) { fmt.Fprint(conn, must(io.Copy(io.Discard, conn)), " bytes") }
			r.serveTCP("7", count)
			r.serveTCP("25", func(conn net.Conn) {
				fmt.Fprint(conn, "220")
				count(conn)
			})
			finish := func(conn *prefixedConn, want string) {
				t.Helper()
				must(conn.Write(make([]byte, 1e6)))
				_ = conn.CloseWrite()
				if got := string(must(io.ReadAll(conn))); got != want {
					t.Errorf("after a half-close got %q, want %q", got, want)
				}
			}
			finish(r.connect("db.test:7", "early"), "1000005 bytes")
			greeted := r.connect("db.test:25", "")
			must(io.ReadFull(greeted, make([]byte, 3)))
			finish(greeted, "1000000 bytes")
			r.wantAudit("CONNECT db.test:7 []", "CONNECT db.test:25 []")
		})
	}
}

func TestASlowClientsTLSIsStillOpened(t *testing.T) {
	r := newRig(t, Config{})
	r.set(secretFor("api.test"))
	dialled := make(chan struct{})
	r.serveTCP("8443", func(conn net.Conn) {
		close(dialled)
		_, _ = io.Copy(io.Discard, conn)
	})
	conn := r.connect("api.test:8443", "")
	<-dialled
	if err := tls.Client(conn, &tls.Config{ServerName: "api.test", RootCAs: trust(r.proxy)}).Handshake(); err != nil {
		t.Error(err)
	}
}

func TestChangesTakeHoldInsideAnOpenConnection(t *testing.T) {
	r := newRig(t, Config{})
	r.serve("443", func(w http.ResponseWriter, req *http.Request) { fmt.Fprintf(w, "%x", req.Header.Get("X-Key")) })
	c, connections := r.client(), 0
	ask := func() reply {
		req := request("GET", "https://api.test/", "", "X-Key", placeholder)
		return do(c, req.WithContext(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{TLSHandshakeStart: func() { connections++ }})))
	}
	for _, value := range []string{"first-secret", "second-secret", "third-secret"} {
		grant := secretFor("api.test")
		grant.Secrets[0].Value = value
		r.set(grant)
		r.want(ask(), 200, fmt.Sprintf("%x", value))
	}
	r.set(&Grant{})
	r.want(ask(), 200, fmt.Sprintf("%x", placeholder))
	r.set(&Grant{Policy: limited()})
	r.want(ask(), 403, "allowed_hosts")
	if dials := take(r, &r.dials); connections != 1 || len(dials) != 1 {
		t.Errorf("%d connections in and %d out, want one each", connections, len(dials))
	}
}

func TestAnAnswerMayComeBeforeTheUploadEnds(t *testing.T) {
	r := newRig(t, Config{})
	r.set(secretFor("api.test"))
	r.serve("443", func(w http.ResponseWriter, req *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		_, _ = io.Copy(flushWriter{w}, req.Body)
	})
	body, upload := io.Pipe()
	defer upload.Close()
	go fmt.Fprintln(upload, "first")
	resp, err := r.client().Post("https://api.test/", "text/plain", body)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	in := bufio.NewReader(resp.Body)
	first := must(in.ReadString('\n'))
	fmt.Fprintln(upload, placeholder)
	upload.Close()
	if got := first + string(must(io.ReadAll(in))); got != "first\n"+placeholder+"\n" {
		t.Errorf("got %q", got)
	}
}

func TestConnectionsOverTheLimitWait(t *testing.T) {
	r := newRig(t, Config{})
	r.set(secretFor("api.test")) // such a tunnel dials nothing yet
	var conns []*prefixedConn
	for range maxActive {
		conns = append(conns, r.connect("api.test:443", ""))
	}
	extra, in := r.raw("CONNECT api.test:443 HTTP/1.1\r\n\r\n")
	_ = extra.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
	if _, err := in.ReadByte(); !isTimeout(err) {
		t.Fatalf("a connection over the limit was served: %v", err)
	}
	conns[0].Close()
	_ = extra.SetReadDeadline(time.Now().Add(patience))
	if line := must(in.ReadString('\n')); !strings.Contains(line, "200") {
		t.Errorf("got %q", line)
	}
	// While a yamux session closes its readers spin, and hundreds starve the close.
	for _, conn := range conns[1:] {
		_ = conn.CloseWrite()
		must(io.ReadAll(conn))
	}
}

func TestOversizedHeadersAreRefused(t *testing.T) {
	r := newRig(t, Config{})
	r.want(get(r.client(), "http://a.test/", "X-Big", strings.Repeat("x", 2*maxHeader)), 431, "Too Large")
}

func TestAnIdleSandboxKeepsNoGoroutines(t *testing.T) {
	r := newRig(t, Config{})
	r.set(secretFor("api.test"))
	r.serve("443", hello)
	r.serve("80", hello)
	r.connect("a.test:80", "").Close() // by its answer, the rig's goroutines have all started
	idle := goleak.IgnoreCurrent()
	c := r.client()
	for _, address := range []string{"https://api.test/", "https://other.test/", "http://other.test/"} {
		r.want(get(c, address), 200, "hello")
	}
	c.CloseIdleConnections()
	goleak.VerifyNone(t, idle)
}

func TestTunnelsEndWithTheSandbox(t *testing.T) {
	r := newRig(t, Config{})
	ended := make(chan struct{})
	r.serveTCP("7", func(conn net.Conn) {
		defer close(ended)
		for {
			if _, err := conn.Write(make([]byte, 1<<16)); err != nil {
				return
			}
		}
	})
	r.connect("a.test:7", "")
	r.stop()
	<-ended
}
