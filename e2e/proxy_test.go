//go:build linux

package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/net/websocket"
)

// Each client fetches $URL with $TOKEN and prints the answer.
var clients = map[string]string{
	"curl": `curl -sS --compressed -H "Authorization: Bearer $TOKEN" "$URL"`,
	"node": `node -e 'fetch(process.env.URL, {headers: {authorization: "Bearer " + process.env.TOKEN}}).then(r => r.text()).then(t => process.stdout.write(t))'`,
	"python3": `python3 -c 'import os, ssl, urllib.request as u; c = ssl.create_default_context(); c.verify_flags |= ssl.VERIFY_X509_STRICT; ` +
		`print(u.urlopen(u.Request(os.environ["URL"], headers={"Authorization": "Bearer " + os.environ["TOKEN"]}), context=c).read().decode(), end="")'`,
	"go": `"$GO_CLIENT"`,
}

const goClient = `package main

import ("io"; "net/http"; "os")

func main() {
	req, _ := http.NewRequest("GET", os.Getenv("URL"), nil)
	req.Header.Set("Authorization", "Bearer "+os.Getenv("TOKEN"))
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		panic(err)
	}
	io.Copy(os.Stdout, resp.Body)
}`

func TestTheUsualToolsUseACredentialThatTheyCannotSee(t *testing.T) {
	t.Parallel()
	for program, command := range clients {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			site := r.site()
			if program == "go" {
				client := buildGo(t, goClient)
				r.env["WAKEFUL_SANDBOX_MOUNT"] = filepath.Dir(client)
				r.env["WAKEFUL_SANDBOX_ENV"] = "GO_CLIENT=" + client
			}
			vault, credentials := r.serve().vaultWith(secretFor("TOKEN", "s3cr3t-of-the-api", "api."+here))
			s := r.sessionWith(nil, nil, obj{"vault_ids": list{vault}})
			if program != "go" {
				s.needs(program)
			}
			placeholder := strings.TrimSpace(s.sh("echo $TOKEN"))
			contains(t, placeholder, "placeholder")

			for _, name := range []string{"api", "other"} {
				equal(t, "the answer", s.sh(fmt.Sprintf("export URL=%s; %s", site.url(name, "/echo"), command)), name+" /echo Bearer "+placeholder+"\n")
			}
			equal(t, "what the hosts got", site.drain(), []string{"api /echo Bearer s3cr3t-of-the-api", "other /echo Bearer " + placeholder})
			equal(t, "the audit", s.audit(), []string{"sandbox allowed GET api /echo " + path.Base(credentials[0]), "sandbox allowed CONNECT other"})
		})
	}
}

func TestRotationReachesARunningSandbox(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := r.site()
	first := secretFor("TOKEN", "the-first-secret", "api."+here)
	first["injection_location"] = obj{"header": true, "body": true}
	vault, credentials := r.serve().vaultWith(first)
	s, other := r.sessionWith(nil, nil, obj{"vault_ids": list{vault}}), r.sessionWith(nil, nil, obj{"vault_ids": list{vault}})
	s.needs("curl")
	placeholder := strings.TrimSpace(s.sh("echo $TOKEN"))
	send := func(s *session, token string) []string {
		s.sh(fmt.Sprintf("curl -sS -u me:%s -d key=%[1]s %s", token, site.url("api", "/echo")))
		return site.drain()
	}
	equal(t, "at first", send(s, "$TOKEN"), []string{"api /echo me:the-first-secret key=the-first-secret"})
	equal(t, "from another session", send(other, placeholder), []string{"api /echo me:" + placeholder + " key=" + placeholder})

	r.post(credentials[0], obj{"auth": obj{"type": "environment_variable", "secret_value": "the-second-secret", "injection_location": obj{"body": false}}})
	r.restart(syscall.SIGKILL)
	s.reconnect()
	equal(t, "after a rotation and a crash", send(s, "$TOKEN"), []string{"api /echo me:the-second-secret key=" + placeholder})

	r.post(credentials[0]+"/archive", nil)
	r.post("/v1/vaults/"+vault+"/credentials", obj{"auth": secretFor("LATER", "the-third-secret", "api."+here)})
	equal(t, "once archived", send(s, placeholder), []string{"api /echo me:" + placeholder + " key=" + placeholder})
	equal(t, "a new credential", send(s, "$LATER$TOKEN"), []string{"api /echo me:the-third-secret key=" + strings.TrimSpace(s.sh("echo $LATER"))})
}

func TestANewCredentialArrivesInTheMiddleOfATurn(t *testing.T) {
	t.Parallel()
	second, release := held(calls("bash", obj{"command": "echo $LATER"}))
	r := start(t, calls("bash", obj{"command": "true"}), second, says("Done."))
	vault, _ := r.vaultWith()
	s := r.sessionWith(nil, nil, obj{"vault_ids": list{vault}})
	s.send(message("Go."))
	r.awaitRequests(2)
	r.post("/v1/vaults/"+vault+"/credentials", obj{"auth": secretFor("LATER", "a-late-secret", "api."+here)})
	release()
	contains(t, said(s.untilIdle("end_turn").of("agent.tool_result")), "placeholder")
}

func TestARefusalTellsTheAgentWhy(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := r.site()
	private := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a private server was reached") }))
	defer private.Close()
	vault, _ := r.serve().vaultWith(secretFor("TOKEN", "s3cr3t-of-the-api", "api."+here, "far."+here))
	s := r.sessionWith(nil, limitedTo("api."+here), obj{"vault_ids": list{vault}})
	has(t, s.history().of("session.error").last().Get("error"), obj{"type": "credential_host_unreachable_error", "vault_id": vault})
	for _, setting := range []string{"allow_mcp_servers", "allow_package_managers"} {
		networking := limitedTo("api." + here)
		networking[setting] = true
		equal(t, "warnings with "+setting, r.sessionWith(withMCP("far", site.url("far", "/")), networking, obj{"vault_ids": list{vault}}).history().types(), []string{})
	}
	s.needs("curl")

	contains(t, s.sh("curl -sS "+site.url("far", "/echo")), "allowed_hosts")
	contains(t, s.sh("curl -sS "+strings.Replace(private.URL, "127.0.0.1", "api."+here, 1)), "--allow-private")
	equal(t, "what the site got", site.drain(), nil)
	for _, line := range s.audit() {
		contains(t, line, "sandbox refused")
	}

	environment := "/v1/environments/" + r.get(s.path).Get("environment_id").Str
	r.post(environment, obj{"config": obj{"type": "cloud", "networking": limitedTo("*." + here)}})
	equal(t, "once it is allowed", s.sh("curl -sS "+site.url("far", "/echo")), "far /echo\n")

	audit := "/wakeful/v1/sessions/" + s.id + "/egress"
	equal(t, "the audit backwards", r.all(audit+"?order=desc&limit=2").each("seq"), []string{"3", "2", "1"})
	r.do("DELETE "+s.path, nil)
	r.refuses(404, "no session", "GET "+audit, nil)
}

func TestTheProxyIsTheOnlyWayOut(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := newRig(t)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	go func() {
		if conn, err := l.Accept(); err == nil {
			fmt.Fprintln(conn, "the server speaks first")
			conn.Close()
		}
	}()
	r.allow("tcp://" + l.Addr().String())
	s, port := r.serve().session(), l.Addr().(*net.TCPAddr).Port

	contains(t, s.sh(fmt.Sprintf("cat </dev/tcp/127.0.0.1/%d", port)), "Connection refused")
	contains(t, s.sh(fmt.Sprintf(`exec 3<>/dev/tcp/127.0.0.1/${HTTPS_PROXY##*:}; printf 'CONNECT %s:%d HTTP/1.1\r\nHost: %[1]s\r\n\r\n' >&3; cat <&3`, here, port)),
		"200", "the server speaks first")
}

func TestConnectionsBreakWithTheServerAndNewOnesWait(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := r.site()
	site.HandleFunc("/endless", func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.WriteString(w, "begun")
		w.(http.Flusher).Flush()
		<-req.Context().Done()
	})
	s := r.serve().session()
	s.needs("curl")
	s.send(message(fmt.Sprintf("$ curl -sNo begun %s || touch broke; curl -sS %s", site.url("a", "/endless"), site.url("a", "/echo"))))
	s.until(closes)
	s.awaitFile("begun")

	r.server.signal(syscall.SIGKILL)
	s.awaitFile("broke")
	r.serve()
	s.reconnect()
	equal(t, "the result", said(s.untilIdle("end_turn").of("agent.tool_result")), "a /echo\n")
}

func TestManyConnectionsAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := r.site()
	s := r.serve().session()
	s.needs("curl")
	equal(t, "the answers", s.sh("curl -sS --no-progress-meter -Z --parallel-immediate --parallel-max 100 '"+site.url("a", "/echo?[1-100]")+"' | uniq -c"), "    100 a /echo\n")
}

func TestPackageManagersNameTheirOwnHosts(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := r.site()
	r.env["WAKEFUL_SANDBOX_ENV"] = "NPM_CONFIG_REGISTRY=" + site.url("npm", "/")
	r.serve("--package-host", "listed."+here)
	networking := limitedTo()
	closed := r.sessionWith(nil, networking, nil)
	networking["allow_package_managers"] = true
	s := r.sessionWith(nil, networking, nil)
	s.needs("curl")
	s.needs("npm")

	// An agent's own settings count for nothing.
	s.sh("npm config set @mine:registry " + site.url("mine", "/") + "; export NPM_CONFIG_REGISTRY=" + site.url("mine", "/"))
	for _, name := range []string{"npm", "listed", "mine"} {
		s.sh("curl -s " + site.url(name, "/echo"))
		closed.sh("curl -s " + site.url(name, "/echo"))
	}
	equal(t, "what the site got", site.drain(), []string{"npm /echo", "listed /echo"})
	equal(t, "the sandboxes", len(r.sandboxes()), 2)
}

func TestTheSettingsFileNarrowsAPrivateDestination(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := r.site()
	r.env["WAKEFUL_ALLOW_PRIVATE"], r.env["WAKEFUL_CONFIG"] = "", filepath.Join(r.home, "config.yaml")
	writeFile(t, r.env["WAKEFUL_CONFIG"], fmt.Sprintf(`allow-private:
  - all.%[1]s%[2]s
  - {host: "mine.%[1]s", workspace: default, purpose: sandbox}
  - {host: "theirs.%[1]s", workspace: other}
  - {host: "mcp.%[1]s", purpose: mcp}
`, here, site.port))
	s := r.serve().session()
	s.needs("curl")
	for _, name := range []string{"all", "mine", "theirs", "mcp"} {
		s.sh("curl -s " + site.url(name, "/echo"))
	}
	equal(t, "what the site got", site.drain(), []string{"all /echo", "mine /echo"})
}

func TestAWebSocketCarriesACredentialThatDoesNotComeBack(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := r.site()
	site.Handle("/socket", websocket.Server{Handler: func(conn *websocket.Conn) {
		var message []byte
		if websocket.Message.Receive(conn, &message) == nil {
			_, _ = io.WriteString(conn, site.hear(conn.Request(), message))
		}
	}})
	vault, _ := r.serve().vaultWith(secretFor("TOKEN", "s3cr3t-of-the-api", "api."+here))
	s := r.sessionWith(nil, nil, obj{"vault_ids": list{vault}})
	if s.sh("node --experimental-websocket --no-warnings -p 'typeof WebSocket'") != "function\n" {
		t.Skip("the sandbox has no Node with a WebSocket")
	}
	placeholder := strings.TrimSpace(s.sh("echo $TOKEN"))
	const client = `node --experimental-websocket --no-warnings -e '` +
		`const ws = new WebSocket(process.argv[1], {headers: {authorization: process.env.TOKEN}}); ` +
		`ws.onopen = () => ws.send("hello"); ws.onmessage = ws.onerror = e => console.log(e.data ?? e.message)' `
	for _, name := range []string{"api", "other"} {
		equal(t, "the message", s.sh(client+strings.Replace(site.url(name, "/socket"), "https", "wss", 1)), name+" /socket "+placeholder+" hello\n")
	}
	equal(t, "what the hosts got", site.drain(), []string{"api /socket s3cr3t-of-the-api hello", "other /socket " + placeholder + " hello"})
}

func TestWhatAHostSendsUnaskedStaysOutOfTheLog(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := r.site()
	dropped := make(chan struct{})
	site.HandleFunc("/overlong", func(w http.ResponseWriter, req *http.Request) {
		defer close(dropped)
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok", req.Header.Get("Authorization"))
		_, _ = io.Copy(io.Discard, conn)
	})
	vault, _ := r.serve().vaultWith(secretFor("TOKEN", "s3cr3t-of-the-api", "api."+here))
	s := r.sessionWith(nil, nil, obj{"vault_ids": list{vault}})
	s.needs("curl")
	// An open connection keeps the sandbox's idle ones to hosts alive.
	equal(t, "the answer", s.sh(`exec 3<>/dev/tcp/127.0.0.1/${HTTPS_PROXY##*:}; curl -sS -H "Authorization: $TOKEN" `+site.url("api", "/overlong")), "ok")
	<-dropped
	r.server.signal(syscall.SIGTERM)
	lacks(t, r.server.stderr.String(), "s3cr3t")
}

func TestBehindACorporateProxy(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := r.site()
	const password = "pa55word-of-the-proxy"
	login := base64.StdEncoding.EncodeToString([]byte("me:" + password))
	corporate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Proxy-Authorization") != "Basic "+login {
			w.WriteHeader(http.StatusProxyAuthRequired)
		} else if req.Method != http.MethodConnect {
			http.Error(w, req.RequestURI+" is blocked for "+login, http.StatusForbidden)
		} else if remote, err := net.Dial("tcp", "127.0.0.1"+site.port); err == nil {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
			go func() {
				defer remote.Close()
				_, _ = io.Copy(remote, conn)
			}()
			_, _ = io.Copy(conn, remote)
		}
	}))
	defer corporate.Close()
	address := strings.Replace(corporate.URL, "//", "//me:"+password+"@", 1)
	r.env["HTTPS_PROXY"] = address
	r.env["HTTP_PROXY"] = address
	r.env["GODEBUG"] = "netdns=go"
	vault, _ := r.serve().vaultWith(secretFor("TOKEN", "s3cr3t-of-the-api", "api."+beyond))
	s := r.sessionWith(nil, nil, obj{"vault_ids": list{vault}})
	s.needs("curl")
	placeholder := strings.TrimSpace(s.sh("echo $TOKEN"))

	for _, name := range []string{"api", "other"} {
		equal(t, "the answer", s.sh(fmt.Sprintf("export URL=https://%s.%s/echo; %s", name, beyond, clients["curl"])), name+" /echo Bearer "+placeholder+"\n")
	}
	equal(t, "what the hosts got", site.drain(), []string{"api /echo Bearer s3cr3t-of-the-api", "other /echo Bearer " + placeholder})
	equal(t, "the proxy's own page", s.sh("curl -sS http://plain."+beyond), "http://plain."+beyond+"/ is blocked for [redacted]\n")
	contains(t, s.sh("curl -sS --noproxy '' "+corporate.URL), "--allow-private")
	lacks(t, s.sh("env")+r.server.stdout.String()+r.server.stderr.String(), password, login)
}
