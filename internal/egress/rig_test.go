package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/yamux"
	"go.uber.org/goleak"
)

// After a 431, net/http sleeps for longer than goleak waits.
func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("net/http.(*conn).closeWriteAndWait"))
}

const (
	secret      = `s3cr3t/+"&= Value-0123456789`
	placeholder = "wakeful-placeholder-0123456789abcdef"
	public      = "93.184.216.34"
	patience    = 30 * time.Second
)

var caller = Caller{Tenant: "w1", Session: "s1", Purpose: Sandbox}

// A rig is a gateway on an imagined network. Its dialer reaches only the test's
// own loopback servers, which it picks by port whatever the address.
type rig struct {
	testing.TB
	gateway         *Gateway
	internet, proxy *Authority // who signs for hosts, and for the proxy
	address         string     // of the sandbox's proxy
	stop            func()     // ends the sandbox

	mu       sync.Mutex
	grant    *Grant
	names    map[string][]string // any other name has the public address
	servers  map[string]string   // by port
	auditErr error
	records  []Record
	lookups  []string
	dials    []string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRig(t testing.TB, config Config) *rig {
	r := &rig{
		TB: t, grant: &Grant{}, names: map[string][]string{}, servers: map[string]string{},
		internet: must(ParseAuthority(must(NewAuthority()))), proxy: must(ParseAuthority(must(NewAuthority()))),
	}
	config.Resolver = r
	config.Dial = r.dial
	config.Audit = r.audit
	config.Roots = trust(r.internet)
	r.gateway = must(New(config))
	t.Cleanup(r.gateway.Close)
	r.startSandbox()
	return r
}

func trust(authorities ...*Authority) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, a := range authorities {
		pool.AppendCertsFromPEM(a.Certificate())
	}
	return pool
}

func (r *rig) locked(fn func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fn()
}

func (r *rig) set(grant *Grant) { r.locked(func() { r.grant = grant }) }

func (r *rig) LookupNetIP(_ context.Context, _, host string) (addrs []netip.Addr, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lookups = append(r.lookups, host)
	found, listed := r.names[host]
	if !listed {
		found = []string{public}
	}
	if len(found) == 0 {
		return nil, &net.DNSError{Err: "no such host", Name: host, Server: "10.0.0.53:53"}
	}
	for _, s := range found {
		addrs = append(addrs, netip.MustParseAddr(s))
	}
	return addrs, nil
}

func (r *rig) dial(ctx context.Context, network, address string) (net.Conn, error) {
	_, port, _ := net.SplitHostPort(address)
	var server string
	r.locked(func() {
		r.dials = append(r.dials, address)
		server = r.servers[port]
	})
	if server == "" {
		return nil, errors.New("connection refused")
	}
	return new(net.Dialer).DialContext(ctx, network, server)
}

func (r *rig) audit(_ context.Context, rec Record) (err error) {
	r.locked(func() {
		r.records = append(r.records, rec)
		err = r.auditErr
	})
	return err
}

// take returns a list of the rig's and empties it.
func take[T any](r *rig, list *[]T) (taken []T) {
	r.locked(func() {
		taken = *list
		*list = nil
	})
	return taken
}

// wantAudit takes the records, each written as "METHOD host:port/path [ids]" and
// "refused" if it was.
func (r *rig) wantAudit(want ...string) {
	r.Helper()
	var got []string
	for _, rec := range take(r, &r.records) {
		line := fmt.Sprintf("%s %s:%d%s %v", rec.Method, rec.Host, rec.Port, rec.Path, rec.Credentials)
		if rec.Refusal != "" {
			line += " refused"
		}
		got = append(got, line)
	}
	if !slices.Equal(got, want) {
		r.Errorf("the audit has\n%q, want\n%q", got, want)
	}
}

// listen serves each connection to a loopback port, and returns its address.
func (r *rig) listen(serve func(net.Conn)) string {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	r.Cleanup(func() { l.Close() })
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return l.Addr().String()
}

// startSandbox turns each connection to r.address into a stream, as a hand does.
func (r *rig) startSandbox() {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	config := yamux.DefaultConfig()
	config.LogOutput = io.Discard
	hand := must(yamux.Client(must(net.Dial("tcp", l.Addr().String())), config))
	node := must(yamux.Server(must(l.Accept()), config))
	ctx, cancel := context.WithCancel(context.Background())
	r.address = r.listen(func(conn net.Conn) {
		if stream, err := hand.Open(); err == nil {
			splice(ctx, conn, stream)
		}
	})
	served := make(chan struct{})
	go func() {
		defer close(served)
		r.gateway.Serve(node, Client{Caller: caller, Authority: r.proxy, Grant: func(context.Context) (grant *Grant, err error) {
			r.locked(func() { grant = r.grant })
			if grant == nil {
				err = errors.New("the database is down")
			}
			return grant, err
		}})
	}()
	r.stop = func() {
		hand.Close()
		node.Close()
		cancel()
		<-served
	}
	r.Cleanup(r.stop)
}

func (r *rig) serveTCP(port string, serve func(net.Conn)) {
	address := r.listen(serve)
	r.locked(func() { r.servers[port] = address })
}

// serve starts a host, with TLS for any name if the port ends in 443.
func (r *rig) serve(port string, handler http.HandlerFunc) {
	s := httptest.NewUnstartedServer(handler)
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	if strings.HasSuffix(port, "443") {
		s.Listener = tls.NewListener(s.Listener, &tls.Config{
			NextProtos: []string{"h2", "http/1.1"},
			GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
				switch hello.ServerName {
				case "":
					return r.internet.leaf(public)
				case "impostor.test":
					return r.internet.leaf("other.test")
				}
				return r.internet.leaf(hello.ServerName)
			},
		})
	}
	s.Start()
	r.Cleanup(s.Close)
	r.locked(func() { r.servers[port] = s.Listener.Addr().String() })
}

// client is a program in the sandbox.
func (r *rig) client() *http.Client {
	transport := &http.Transport{
		Proxy:              http.ProxyURL(&url.URL{Scheme: "http", Host: r.address}),
		TLSClientConfig:    &tls.Config{RootCAs: trust(r.internet, r.proxy)},
		DisableCompression: true,
	}
	r.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: patience}
}

func request(method, address, body string, header ...string) *http.Request {
	req := must(http.NewRequest(method, address, strings.NewReader(body)))
	for pair := range slices.Chunk(header, 2) {
		req.Header.Add(pair[0], pair[1])
	}
	return req
}

// A reply is a response that has been read to its end.
type reply struct {
	*http.Response
	body string
	err  error
}

func do(c *http.Client, req *http.Request) reply {
	resp, err := c.Do(req)
	if err != nil {
		return reply{Response: &http.Response{}, err: err}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return reply{resp, string(body), err}
}

func get(c *http.Client, address string, header ...string) reply {
	return do(c, request(http.MethodGet, address, "", header...))
}

func (r reply) String() string {
	return fmt.Sprint(r.Status, " ", r.Header, " ", r.body, " ", r.Trailer, " ", r.err)
}

func (r *rig) want(got reply, status int, text string) {
	r.Helper()
	if got.StatusCode != status || !strings.Contains(got.String(), text) {
		r.Errorf("got %.1000s, want %d with %q", got, status, text)
	}
}

// raw sends bytes to the proxy.
func (r *rig) raw(text string) (*net.TCPConn, *bufio.Reader) {
	conn := must(net.Dial("tcp", r.address)).(*net.TCPConn)
	r.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	must(io.WriteString(conn, text))
	return conn, bufio.NewReader(conn)
}

// connect opens a tunnel, and sends early without waiting for the answer.
func (r *rig) connect(authority, early string) *prefixedConn {
	r.Helper()
	conn, in := r.raw("CONNECT " + authority + " HTTP/1.1\r\n\r\n" + early)
	head := make([]byte, len(established))
	if _, err := io.ReadFull(in, head); err != nil || string(head) != established {
		r.Fatalf("CONNECT got %q, %v", head, err)
	}
	return &prefixedConn{conn, must(in.Peek(in.Buffered()))}
}

func limited(hosts ...string) Policy { return Policy{Limited: true, Hosts: hosts} }

func secretFor(hosts ...string) *Grant {
	return &Grant{Secrets: []Secret{{ID: "cred", Placeholder: placeholder, Value: secret, Hosts: limited(hosts...), Header: true, Body: true}}}
}

func hello(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, "hello from %s%s", r.Host, r.RequestURI)
}
