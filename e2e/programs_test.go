//go:build linux

package e2e

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/wakeful/wakeful/internal/testing/storetest"
)

// ignoringProxy runs a command without the variables that lead to the proxy, or name its authority.
const ignoringProxy = `env -i HOME=$HOME PATH=$PATH TOKEN=$TOKEN `

// needTransparent skips the test where sandboxes have only the proxy's variables.
func (s *session) needTransparent() {
	s.t.Helper()
	if !strings.Contains(s.sh("cat /proc/net/dev"), "wakeful0") {
		s.t.Skip("this user cannot use /dev/net/tun")
	}
}

// withToken returns a session whose $TOKEN is for the site's host api, which is all that it may reach.
func (r *rig) withToken() *session {
	vault, _ := r.vaultWith(secretFor("TOKEN", "s3cret-value", "api."+here))
	s := r.sessionWith(nil, limitedTo("api."+here), obj{"vault_ids": list{vault}})
	s.needTransparent()
	return s
}

func TestProgramsThatIgnoreTheProxyGetItsRulesAndSecrets(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := newRig(t)
	site := r.site()
	s := r.serve().withToken()
	contains(t, r.lastRequest().System, "over TCP from any program")
	url := site.url("api", "/echo")
	for program, command := range map[string]string{
		"curl":    ignoringProxy + `curl -sS -H "Authorization: $TOKEN" ` + url,
		"wget":    ignoringProxy + `wget -qO- --header "Authorization: $TOKEN" ` + url,
		"python3": ignoringProxy + `python3 -c 'import os, urllib.request as u; print(u.urlopen(u.Request("` + url + `", headers={"Authorization": os.environ["TOKEN"]})).read())'`,
		// Node has roots of its own, so it needs its variable.
		"node": ignoringProxy + `NODE_EXTRA_CA_CERTS=$NODE_EXTRA_CA_CERTS node -e 'require("https").get("` + url + `", {headers: {Authorization: process.env.TOKEN}}, r => r.pipe(process.stdout))'`,
	} {
		s.needs(program)
		output := s.sh(command)
		contains(t, output, "api /echo ")
		lacks(t, output, "s3cret-value")
		equal(t, "what the host heard from "+program, site.drain(), []string{"api /echo s3cret-value"})
	}

	refused := s.sh(ignoringProxy + "wget -q --tries 1 " + site.url("other", "/echo"))
	contains(t, refused, "A connection failed: other."+here+site.port+" is not allowed", "allowed_hosts")
	contains(t, s.sh("wget -q "+site.url("third", "/echo")), "A connection failed: third."+here)
	contains(t, s.sh("curl -fs "+site.url("fourth", "/echo")), "A connection failed: fourth."+here)
	contains(t, s.sh("exec 3<>/dev/tcp/192.0.2.1/22; cat <&3"), "192.0.2.1:22 is not allowed")
	contains(t, s.sh("exec 3<>/dev/udp/192.0.2.1/123; echo ping >&3; cat <&3"), "No route to host")
	equal(t, "what the host heard of those", site.drain(), nil)

	before := len(s.audit())
	contains(t, s.sh("getent hosts smuggled.example"), "198.19.")
	equal(t, "what a lookup sends to the server", s.audit()[before:], []string{})
	equal(t, "the last refusal", s.audit()[before-1], "sandbox refused CONNECT 192.0.2.1")
}

// reachesSiteWithoutVariables checks name resolution, the route and the system's trust store at once.
func (s *session) reachesSiteWithoutVariables(site *site) {
	s.t.Helper()
	contains(s.t, s.sh(ignoringProxy+`curl -sS -H "Authorization: $TOKEN" `+site.url("api", "/echo")), "api /echo wakeful_placeholder")
	equal(s.t, "what the host heard", site.drain(), []string{"api /echo s3cret-value"})
	contains(s.t, s.sh(ignoringProxy+"curl -sS "+site.url("other", "/echo")), "A connection failed: other."+here)
}

func TestProgramsInAContainerNeedNoVariables(t *testing.T) {
	t.Parallel()
	r := newRig(t).withDocker()
	site := r.site()
	r.serve("--sandbox", "docker").withToken().reachesSiteWithoutVariables(site)
}

func TestProgramsInAnImageNeedNoVariables(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	needPrograms(t, "curl")
	r := newRig(t)
	site := r.site()
	dir := t.TempDir()
	// Where systemd resolves names, resolv.conf is a link that leads nowhere in an image.
	script(t, dir, "cp "+debianImage(t)+` image.tar
		mkdir etc; ln -s ../run/systemd/resolve/stub-resolv.conf etc/resolv.conf; tar --append --file image.tar etc
		curl=$(command -v curl); tar --append --dereference --file image.tar $curl $(ldd $curl | grep -o '/[^ ]*') 2>/dev/null`)
	s := r.serve("--sandbox-image", filepath.Join(dir, "image.tar")).withToken()
	s.reachesSiteWithoutVariables(site)

	// The next start follows no link that a command has left.
	s.sh("echo mine >kept; ln -sf /workspace/kept /etc/resolv.conf")
	s.awaitCheckpoint()
	s.signalGuest(syscall.SIGKILL)
	s.turn("$ true")
	contains(t, s.sh("cat kept /etc/resolv.conf"), "mine\nnameserver")
}

func TestMavenAndChromiumTrustTheProxy(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := newRig(t)
	site := r.site()
	const parent = `<groupId>example</groupId><artifactId>parent</artifactId><version>1</version>`
	site.HandleFunc("/maven/example/parent/1/parent-1.pom", func(w http.ResponseWriter, req *http.Request) {
		site.hear(req, nil)
		fmt.Fprint(w, `<project><modelVersion>4.0.0</modelVersion>`+parent+`<packaging>pom</packaging></project>`)
	})
	s := r.serve().withToken()

	s.needs("mvn")
	writeFile(t, s.file("pom.xml"), `<project><modelVersion>4.0.0</modelVersion><parent>`+parent+`</parent><artifactId>child</artifactId></project>`)
	writeFile(t, s.file("settings.xml"), `<settings>
		<mirrors><mirror><id>ours</id><mirrorOf>*</mirrorOf><url>`+site.url("api", "/maven")+`</url></mirror></mirrors>
		<servers><server><id>ours</id><configuration><httpHeaders>
			<property><name>Authorization</name><value>${env.TOKEN}</value></property>
		</httpHeaders></configuration></server></servers></settings>`)
	must(t, errors.Join(os.Chmod(s.file("pom.xml"), 0o644), os.Chmod(s.file("settings.xml"), 0o644)))
	output := s.sh(`echo "[$JAVA_TOOL_OPTIONS]"; ` + ignoringProxy + "MAVEN_OPTS=-XX:TieredStopAtLevel=1 mvn -B -s settings.xml -gs settings.xml validate")
	contains(t, output, "[]\n", "BUILD SUCCESS")
	equal(t, "what the host heard from Maven", site.drain(), []string{"api /maven/example/parent/1/parent-1.pom s3cret-value"})

	s.needs("chromium")
	contains(t, s.sh(ignoringProxy+"/usr/lib/chromium/chromium --headless --no-sandbox --dump-dom "+site.url("api", "/echo")+" 2>/dev/null"), "api /echo")
}

func TestPsqlAndSSHReachTheirServers(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	database, err := url.Parse(storetest.Postgres(t))
	must(t, err)
	r := newRig(t)
	sshPort := serveSSH(t)
	r.env["WAKEFUL_ALLOW_PRIVATE"] = "127.0.0.1:" + database.Port() + " 127.0.0.1:" + sshPort
	s := r.serve().sessionWith(nil, limitedTo("db."+here, "git."+here), nil)
	s.needTransparent()

	s.needs("psql")
	database.Host = "db." + here + ":" + database.Port()
	database.RawQuery = ""
	equal(t, "psql", s.sh("psql -Atc 'select 6 * 7' "+database.String()), "42\n")
	s.needs("ssh")
	equal(t, "ssh", s.sh("ssh -q -o StrictHostKeyChecking=no -p "+sshPort+" git."+here+" hello"), "you ran hello")
	equal(t, "the audit", s.audit(), []string{"sandbox allowed CONNECT db", "sandbox allowed CONNECT git"})
}

// serveSSH returns the port of a server that lets one client in, and says its command back.
func serveSSH(t *testing.T) (port string) {
	_, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	hostKey, err := ssh.NewSignerFromKey(key)
	must(t, err)
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(hostKey)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		_, channels, requests, err := ssh.NewServerConn(conn, config)
		if err != nil {
			return
		}
		go ssh.DiscardRequests(requests)
		for opened := range channels {
			if channel, requests, err := opened.Accept(); err == nil {
				echoCommand(channel, requests)
			}
		}
	}()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func echoCommand(channel ssh.Channel, requests <-chan *ssh.Request) {
	defer channel.Close()
	for request := range requests {
		var exec struct{ Command string }
		isExec := request.Type == "exec" && ssh.Unmarshal(request.Payload, &exec) == nil
		_ = request.Reply(isExec, nil)
		if isExec {
			fmt.Fprint(channel, "you ran ", exec.Command)
			_, _ = channel.SendRequest("exit-status", false, make([]byte, 4))
			return
		}
	}
}
