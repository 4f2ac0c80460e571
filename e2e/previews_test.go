//go:build linux

package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/wakeful/wakeful/internal/store"
)

func TestAPreviewKeepsItsPageApart(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := start(t)
	s := r.session().startDevServer()
	p, other := s.preview(r, obj{"port": webPort}), s.preview(r, obj{"port": webPort})
	equal(t, "that the origin is its own", regexp.MustCompile(`^http://prev-\w+\.localhost:\d+$`).MatchString(p.origin) && p.origin != other.origin, true)

	// A browser trades the token for a cookie, and any other program sends it each time.
	header, _ := p.get(307, "//elsewhere.test/a?x&wakeful_token="+p.token, "Cookie", "", "Accept", "text/html")
	equal(t, "the redirect", header.Get("Location"), p.origin+"//elsewhere.test/a?x")
	contains(t, header.Get("Set-Cookie"), p.cookie(), "HttpOnly", "SameSite=Lax")
	_, heard := p.get(200, "/a?import&wakeful_token="+p.token+"&b=;", "Cookie", `theirs={"a": 1}; `+p.cookie(), "Origin", p.origin, "X-Forwarded-For", "10.0.0.1")
	contains(t, heard, "GET /a?import&b=; ", "Host: localhost:3000", "Origin: http://localhost:3000", `Cookie: theirs={"a": 1}`+"\r\n")
	lacks(t, heard, p.token, "Forwarded")

	for _, cookie := range []string{"", other.cookie(), "wakeful_preview=" + r.key} {
		p.get(401, "/", "Cookie", cookie, "X-Api-Key", r.key)
	}
	p.get(200, "/", "Cookie", "wakeful_preview=tossed; "+p.cookie())
	p.get(403, "/", "Origin", other.origin)
	p.get(403, "/", "Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "iframe")
	p.get(200, "/", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document")
	p.get(403, "/worker.js", "Service-Worker", "script")

	// Its origin never serves the console or the API, and its token is no key.
	for _, path := range []string{"/console/", "/v1/sessions", "/healthz"} {
		_, heard := p.get(200, path)
		contains(t, heard, "GET "+path+" ")
	}
	r.as(p.token).refuses(401, "not one of", "GET /v1/sessions", nil)

	header, _ = p.get(200, "/headers?"+url.Values{
		"Set-Cookie": {"a=1; DOMAIN = localhost; Path=/", "wakeful_preview=theirs"}, "Location": {"http://localhost:3000/next"},
		"Cache-Control": {"public, max-age=5"}, "Clear-Site-Data": {`"*"`}, "X-Accel-Redirect": {"/inner"},
	}.Encode())
	equal(t, "the cookies that it may set", header.Values("Set-Cookie"), []string{"a=1; Path=/"})
	equal(t, "its other headers", []string{header.Get("Location"), header.Get("Cache-Control"), header.Get("Clear-Site-Data"), header.Get("X-Accel-Redirect")},
		[]string{p.origin + "/next", "private, max-age=5", "", ""})

	_, why := s.preview(r, obj{"port": 4000}).get(502, "/")
	contains(t, why, "nothing listens on port 4000")
	proxyPort, err := strconv.Atoi(s.operate("main", `printf %s "${HTTP_PROXY##*:}"`))
	must(t, err)
	_, why = s.preview(r, obj{"port": proxyPort}).get(502, "/")
	contains(t, why, "outbound proxy")

	// A server that only writes must learn that its client has left.
	p.open("/zeros?mib=100000").Body.Close()
	s.awaitFile("abandoned")
}

func TestAPreviewEndsWithItsConnections(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := start(t)
	s := r.session().startDevServer()
	ends := func(p *preview, end func()) {
		t.Helper()
		socket := p.socket()
		download := p.open("/zeros?mib=100000")
		defer download.Body.Close()
		end()
		isCut(t, socket)
		isCut(t, download.Body)
		p.get(401, "/")
	}
	lasting := s.preview(r, obj{"port": webPort})
	survivor := lasting.socket()

	p := s.preview(r, obj{"port": webPort})
	ends(p, func() { r.cli("sessions", "previews", "rm", s.id, p.id) })
	r.refuses(404, "no preview", "DELETE "+s.previews()+"/"+p.id, nil)
	maker, makerID := r.newKey(obj{})
	ends(s.preview(maker, obj{"port": webPort}), func() { r.post(keysPath+"/"+makerID+"/revoke", nil) })

	borrower := r.session()
	r.post(borrower.hands(), obj{"name": "main", "from_session_id": s.id})
	forwarded := borrower.forward(r, echoPort).dial()
	ends(borrower.preview(r, obj{"port": webPort}), func() { r.do("DELETE "+borrower.hands()+"/main", nil) })
	isCut(t, forwarded)

	brief := s.preview(r, obj{"port": webPort, "expires_in_seconds": 5})
	isCut(t, brief.socket())
	brief.get(401, "/")

	echoes(t, survivor)
	equal(t, "the previews that are listed", r.cliJSON("sessions", "previews", "list", s.id).Get("#.id").Raw, encode(list{lasting.id}))
	r.restart(syscall.SIGTERM)
	isCut(t, survivor)
	ends(lasting, func() { r.post(s.path+"/archive", nil) })
	r.refuses(400, "is archived", "POST "+s.hands()+"/main/previews", obj{"port": webPort})

	// To a client on another machine, localhost is not the server.
	r.refuses(400, "--preview-domain", "POST "+borrower.hands()+"/main/previews", obj{"port": webPort},
		option.WithMiddleware(func(req *http.Request, next option.MiddlewareNext) (*http.Response, error) {
			req.Host = publicHost
			return next(req)
		}))
}

func TestPreviewsHaveADomainAndLimits(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.cannotServe("the preview domain must be a domain name", "--preview-domain", "https://example.net/previews")
	s := r.serve("--preview-domain", "previews.example.net").session()
	link := r.cli("sessions", "previews", "create", s.id, "3000", "--expires", "1m")
	equal(t, "the form of "+link, regexp.MustCompile(`^https://prev-\w+\.previews\.example\.net/\?wakeful_token=\w+$`).MatchString(link), true)

	// As a proxy that ends TLS would send it.
	p := s.preview(r, obj{"port": webPort})
	p.origin = strings.Replace(p.origin, "https", "http", 1)
	header, _ := p.get(307, "/?wakeful_token="+p.token, "Accept", "text/html")
	contains(t, header.Get("Set-Cookie"), "__Host-"+p.cookie(), "Secure")
	p.get(401, "/") // with the name that a neighbour could set

	create := "POST " + s.hands() + "/main/previews"
	r.refuses(400, "port", create, obj{"port": 65536})
	r.refuses(400, "expires_in_seconds", create, obj{"port": 1, "expires_in_seconds": 8 * 24 * 3600})
	r.refuses(404, "no hand named", "POST "+s.hands()+"/other/previews", obj{"port": 1})
	for range 30 {
		r.do(create, obj{"port": 1})
	}
	r.refuses(400, "limit of 32 previews", create, obj{"port": 1})
	hosted, _, _ := r.hosted(nil)
	r.refuses(400, "self_hosted", "POST "+hosted.hands()+"/main/previews", obj{"port": 1})
	equal(t, "the sandboxes that were started", len(r.sandboxes()), 0)
	r.do("DELETE "+s.path, nil)
	equal(t, "the previews of a deleted session", r.storedRows("previews"), 0)
}

func TestForwardCarriesAnyTCP(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := start(t)
	s := r.session().startDevServer()
	s.isReachable(r)
	contains(t, r.cliFails("sessions", "forward", s.id, "80:http"), "is not LOCAL:REMOTE")
	contains(t, r.cliFails("sessions", "forward", s.id, "0:1", "--hand", "other"), "no hand named")

	member, memberID := r.newKey(obj{})
	f := s.forward(member, echoPort)
	open := f.dial()
	if _, err := f.exchange("reset"); err == nil {
		t.Fatal("a reset looked like a clean end")
	}
	r.post(keysPath+"/"+memberID+"/revoke", nil)
	isCut(t, open)
	_, _ = f.tryDial()
	equal(t, "the exit status with a revoked key", f.wait(), 1)

	reader, _ := r.newKey(obj{"role": "read-only"})
	f = s.forward(reader, echoPort)
	_, _ = f.tryDial()
	f.await("a key that may run commands")
}

func TestAConnectionWakesASandboxAndKeepsItAwake(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := newRig(t).serve("--sandbox-idle", "1s")
	s := r.session()
	status := func() string { return r.get(s.hands()).Get("data.0.status").Str }
	p := s.preview(r, obj{"port": webPort})
	p.get(502, "/")
	equal(t, "a sandbox that had never run", status(), "running")

	s.startDevServer()
	socket := p.socket()
	r.awaitCheckpoints()
	saved := r.storedRows("checkpoints")
	p.get(200, "/written-without-a-call")
	eventually(t, "a checkpoint while the connection is open", func() bool { return r.storedRows("checkpoints") > saved })
	p.get(200, "/written-before-a-fork")
	fork := r.attach(r.post("/wakeful"+s.path+"/fork", obj{}).Get("id").Str)
	contains(t, fork.operate("main", "cat heard"), "/written-before-a-fork")
	echoes(t, socket)
	socket.Close()
	eventually(t, "the idle stop", func() bool { return status() == "stopped" })

	must(t, os.RemoveAll(s.folder()))
	p.get(502, "/")
	contains(t, readFile(t, s.file("heard")), "/written-without-a-call")
	s.stillWorks()
}

func TestAnyNodeReachesASandbox(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	front := newRig(t).clustered().serve("--role", "api")
	s := front.session()
	p := s.preview(front, obj{"port": webPort})
	_, why := p.get(502, "/")
	contains(t, why, "no node that runs sandboxes")

	host := front.peer().serve()
	_, why = p.get(502, "/")
	contains(t, why, "nothing listens")
	other := front.peer().serve()
	s.startDevServer()
	for _, node := range []*rig{front, other} {
		s.isReachable(node)
	}
	equal(t, "the sandboxes on each node", []int{len(front.sandboxes()), len(host.sandboxes()), len(other.sandboxes())}, []int{0, 1, 0})

	revoked := s.preview(front, obj{"port": webPort})
	socket := revoked.at(other).socket()
	front.do("DELETE "+s.previews()+"/"+revoked.id, nil)
	isCut(t, socket)

	strangerIsTurnedAway(t, host, s)

	// The sandbox follows to the node that is left, with its files.
	socket = p.socket()
	front.awaitCheckpoints()
	host.server.signal(syscall.SIGTERM)
	isCut(t, socket)
	_, why = p.get(502, "/")
	contains(t, why, "nothing listens")
	equal(t, "that the files have moved", exists(s.via(other).file("heard")), true)
}

// strangerIsTurnedAway sends a node what a peer would, but with a key that no node has published.
func strangerIsTurnedAway(t *testing.T, node *rig, s *session) {
	t.Helper()
	db := node.openDatabase("ro")
	defer db.Close()
	var address string
	must(t, db.QueryRow(`SELECT peer_address FROM nodes WHERE id = (SELECT node FROM sandboxes)`).Scan(&address))
	config := &tls.Config{InsecureSkipVerify: true, Certificates: []tls.Certificate{strangerCertificate(t)}}
	conn, err := tls.Dial("tcp", address, config)
	must(t, err) // in TLS 1.3 a client hears of its refusal at its first read
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	request := encode(obj{"tenant": store.DefaultTenant, "session": s.id, "hand": "main", "service": "port", "params": obj{"port": webPort}})
	_, _ = conn.Write(append([]byte{0, 0, 0, byte(len(request))}, request...)) // the node may have hung up already
	_, err = io.ReadFull(conn, make([]byte, 1))
	contains(t, fmt.Sprint(err), "bad certificate")
}

func strangerCertificate(t *testing.T) tls.Certificate {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	must(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}
}
