//go:build linux && extended

package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/testing/testkube"
)

func TestViteReloadsHotThroughAPreview(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	needPrograms(t, "npm", "chromium")
	tools := t.TempDir()
	must(t, os.Chmod(tools, 0o755))
	install := exec.CommandContext(t.Context(), "npm", "install", "--prefix", tools, "--no-audit", "--ignore-scripts", "vite@6")
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	r := newRig(t).serve("--sandbox-mount", tools)
	s := r.session()
	s.needs("node")
	t.Log(s.operate("main", `echo '<body><script type="module" src="/main.js"></script>' >index.html
		echo 'document.body.innerText = "first"; import.meta.hot.accept()' >main.js
		NO_COLOR=1 node `+tools+`/node_modules/vite/bin/vite.js >/tmp/said 2>&1 </dev/null &
		until grep -q Local /tmp/said || ! kill -0 $!; do sleep 0.05; done; cat /tmp/said`))

	p := s.preview(r, obj{"port": 5173})
	b := r.browser()
	b.origin = p.origin
	b.do("Page.navigate", obj{"url": p.url})
	b.see("first")
	equal(t, "what the page can read of its token", b.eval(`() => [location.search, document.cookie, document.referrer].join("")`).Str, "")

	b.eval(`() => { window.notReloaded = true }`)
	s.sh("sed -i s/first/second/ main.js")
	b.see("second")
	equal(t, "that the page was kept", b.eval(`() => window.notReloaded`).Bool(), true)
}

func TestAPageCannotUseTheBrowsersOtherCredentials(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	// Previews under this domain are one site, as they are under a real one.
	r := start(t)
	r.server.signal(os.Interrupt)
	r.serve("--preview-domain", "http://previews.localhost"+r.url[len("http://127.0.0.1"):])
	s := r.session().startDevServer()
	hostile, neighbour := s.preview(r, obj{"port": webPort}), s.preview(r, obj{"port": webPort})
	b := r.console()
	b.origin = "http:/" // the page is meant to ask other origins
	for _, p := range []*preview{neighbour, hostile} {
		b.do("Page.navigate", obj{"url": p.url + "&" + p.id})
		b.see("GET /?" + p.id)
	}
	equal(t, "what its origin has stored", b.eval(`() => localStorage.length + sessionStorage.length + document.cookie.length`).Int(), int64(0))

	const opens = `origin => new Promise(done => {
		const socket = new WebSocket(origin.replace("http", "ws") + "/socket")
		socket.onopen = () => done(true)
		socket.onerror = () => done(false)
	})`
	equal(t, "the WebSockets that open", []bool{b.eval(opens, hostile.origin).Bool(), b.eval(opens, neighbour.origin).Bool()}, []bool{true, false})
	const posts = `url => fetch(url, {method: "POST", mode: "no-cors", credentials: "include"}).then(() => true)`
	b.eval(posts, hostile.origin+"/to-itself")
	b.eval(posts, neighbour.origin+"/to-its-neighbour")
	heard := readFile(t, s.file("heard"))
	contains(t, heard, "POST /to-itself")
	lacks(t, heard, "/to-its-neighbour", hostile.token, neighbour.token, "wkc.")
}

func TestPortsOverTLS(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := newRig(t)
	certificate := r.serveTLS()
	s := r.session().startDevServer()
	p := s.preview(r, obj{"port": webPort})
	p.http.Transport = &http.Transport{TLSClientConfig: trusting(certificate), ForceAttemptHTTP2: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(r.url, "https://"))
		}}
	socket := p.socket()
	download := p.open("/zeros?mib=100000")
	defer download.Body.Close()
	equal(t, "the download", []any{download.Proto, download.StatusCode}, []any{"HTTP/2.0", http.StatusOK})
	r.do("DELETE "+s.previews()+"/"+p.id, nil)
	isCut(t, socket)
	isCut(t, download.Body)

	reply, err := forwardingOf(r.wakeful("sessions", "forward", s.id, fmt.Sprint("0:", echoPort))).exchange("hello")
	must(t, err)
	equal(t, "the echo", reply, "hello")
}

func TestConnectionsToASandboxAreLimited(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := start(t)
	s := r.session().startDevServer()
	p := s.preview(r, obj{"port": webPort})
	for range 64 {
		p.socket()
	}
	p.get(http.StatusTooManyRequests, "/socket", "Upgrade", "websocket", "Connection", "Upgrade")

	f := s.forward(r, echoPort)
	for range 256 - 64 + 1 {
		f.dial()
	}
	f.await("limit of 256 open connections")
	s.stillWorks()
	equal(t, "the exit status at Ctrl-C", f.signal(os.Interrupt), 0)
	p.get(http.StatusOK, "/")
}

func TestPortsOfAContainer(t *testing.T) {
	t.Parallel()
	r := newRig(t).withDocker().serve("--sandbox", "docker")
	r.session().startDevServer().isReachable(r)
}

func TestPortsOfAPod(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	cluster := testkube.Open(t)
	namespace := cluster.Namespace()
	cluster.Node(namespace, binary)
	r := newRig(t).serve("--sandbox", "kubernetes", "--kubernetes-config", cluster.Kubeconfig(), "--kubernetes-namespace", namespace,
		"--kubernetes-image", testkube.Image, "--kubernetes-hand-image", testkube.HandImage)
	r.session().startDevServer().isReachable(r)
}

// With -v this reports what a preview and a forwarded port cost beside a direct connection.
func TestAGibibyteArrivesWholeByEveryWayIn(t *testing.T) {
	needIsolation(t)
	host := newRig(t).clustered().serve()
	front := host.peer().serve("--role", "api")
	s := host.session().startDevServer()
	s.needs("curl")
	t.Log("inside the sandbox, in seconds: a request, and 1 GiB:", s.operate("main",
		`for mib in 0 1024; do curl -so /dev/null -w '%{time_total} ' 127.0.0.1:3000/zeros?mib=$mib; done`))

	for _, way := range []struct {
		name string
		node *rig
	}{{"the sandbox's node", host}, {"another node", front}} {
		p := s.preview(way.node, obj{"port": webPort})
		timeDownloads(t, "a preview through "+way.name, p)
		p.origin = "http://" + s.forward(way.node, webPort).address
		p.http = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
		timeDownloads(t, "a forwarded port through "+way.name, p)
	}
}

func timeDownloads(t *testing.T, name string, p *preview) {
	t.Helper()
	download := func(path string, size int64) time.Duration {
		began := time.Now()
		resp := p.open(path, "Connection", "close")
		defer resp.Body.Close()
		got, err := io.Copy(io.Discard, resp.Body)
		must(t, err)
		equal(t, "the bytes of "+name, got, size)
		return time.Since(began)
	}
	var requests []time.Duration
	for range 51 {
		requests = append(requests, download("/zeros?mib=0", 0))
	}
	slices.Sort(requests)
	t.Logf("%s: the median request takes %v, and 1 GiB %v", name, requests[len(requests)/2], download("/zeros?mib=1024", 1<<30))
}
