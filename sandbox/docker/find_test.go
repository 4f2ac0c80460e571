package docker

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/testca"
	"github.com/wakeful/wakeful/internal/testing/testdocker"
)

// variables is a whole environment, so that no test sees this machine's.
type variables map[string]string

func (v variables) get(name string) string { return v[name] }

// find looks at no socket but those that it is given.
func (v variables) find(host, certs string, sockets ...string) (Endpoint, error) {
	return environment(v.get).findEngine(host, certs, sockets)
}

func dockerCommand(t *testing.T) string {
	t.Helper()
	program, err := exec.LookPath("docker")
	if err != nil {
		t.Skip("this test needs the docker command")
	}
	return program
}

// dockerContext runs docker context, which only writes to the home folder.
func dockerContext(t *testing.T, home string, args ...string) {
	t.Helper()
	cmd := exec.Command(dockerCommand(t), append([]string{"context"}, args...)...)
	cmd.Env = []string{"HOME=" + home}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, output)
	}
}

func TestWhichSettingChoosesTheEngine(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	dockerContext(t, home, "create", "rootless", "--docker", "host=unix:///rootless")
	dockerContext(t, home, "create", "remote", "--docker", "host=tcp://remote.example:2375")
	dockerContext(t, home, "use", "rootless")
	for _, c := range []struct {
		flag string
		env  variables
		want string
	}{
		{"", variables{"HOME": home}, "unix:///rootless"},
		{"", variables{"HOME": t.TempDir(), "DOCKER_CONFIG": home + "/.docker"}, "unix:///rootless"},
		{"", variables{"HOME": home, "DOCKER_CONTEXT": "remote"}, "tcp://remote.example:2375"},
		{"", variables{"HOME": home, "DOCKER_CONTEXT": "default"}, "unix://" + defaultSocket},
		{"", variables{"HOME": home, "DOCKER_CONTEXT": "remote", "DOCKER_HOST": "unix:///variable"}, "unix:///variable"},
		{"", variables{"DOCKER_HOST": "bare.example"}, "tcp://bare.example:2375"},
		{"", variables{"DOCKER_HOST": "unix:///variable", "DOCKER_TLS_VERIFY": "1"}, "unix:///variable"},
		{"unix:///flag", variables{"HOME": home, "DOCKER_HOST": "unix:///variable"}, "unix:///flag"},
		{"", variables{}, "unix://" + defaultSocket},
	} {
		if got, err := c.env.find(c.flag, ""); err != nil || got != (Endpoint{Host: c.want}) {
			t.Errorf("%q with %v gave %+v, %v; want %s", c.flag, c.env, got, err, c.want)
		}
	}
	_, err := variables{"HOME": home, "DOCKER_CONTEXT": "absent"}.find("", "")
	if !errors.Is(err, ErrNoEngine) || !strings.Contains(err.Error(), `context "absent"`) {
		t.Errorf("a missing context gave %v", err)
	}
}

func TestTheRootlessSocketIsFound(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "") // a socket's path must be short
	must(t, err)
	defer os.RemoveAll(dir)
	env := variables{"HOME": dir, "XDG_RUNTIME_DIR": dir}
	sockets := slices.DeleteFunc(environment(env.get).usualSockets(), func(socket string) bool { return !strings.HasPrefix(socket, dir) })
	listen := func(name string) *net.UnixListener {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		l, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
		must(t, err)
		l.SetUnlinkOnClose(false)
		t.Cleanup(func() { l.Close() })
		return l
	}
	listen(".docker/run/docker.sock").Close() // left by a Docker Desktop that has quit
	for _, name := range []string{"podman/podman.sock", "docker.sock"} {
		want := "unix://" + listen(name).Addr().String()
		if got, err := env.find("", "", sockets...); err != nil || got.Host != want {
			t.Errorf("got %s, %v; want %s", got.Host, err, want)
		}
	}
}

// serveOverTLS puts the test engine behind a port that demands a client certificate.
// It returns the address, and a folder with ca.pem, cert.pem and key.pem.
func serveOverTLS(t *testing.T) (host, certs string) {
	socket := strings.TrimPrefix(testdocker.Host(t), "unix://")
	leaf, root, err := testca.New()
	must(t, err)
	front := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme = "http"
			r.Out.URL.Host = "docker"
		},
		Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }},
		ErrorLog:  log.New(io.Discard, "", 0),
	})
	front.Config.ErrorLog = log.New(io.Discard, "", 0)
	front.TLS = &tls.Config{Certificates: []tls.Certificate{leaf}, ClientAuth: tls.RequireAnyClientCert}
	front.StartTLS()
	t.Cleanup(front.Close)

	certs = t.TempDir()
	key, err := x509.MarshalPKCS8PrivateKey(leaf.PrivateKey)
	must(t, errors.Join(err,
		os.WriteFile(certs+"/ca.pem", root, 0o600),
		os.WriteFile(certs+"/cert.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: leaf.Certificate[0]}), 0o600),
		os.WriteFile(certs+"/key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600)))
	return "tcp://" + front.Listener.Addr().String(), certs
}

func TestLoginsGoOnlyOverAPrivateConnection(t *testing.T) {
	for _, c := range []struct {
		cfg  Config
		want bool
	}{
		{Config{Host: "unix:///run/docker.sock"}, true},
		{Config{Host: "ssh://user@engine.example"}, true},
		{Config{Host: "tcp://127.0.0.1:2375"}, true},
		{Config{Host: "tcp://engine.example:2376", TLS: new(tls.Config)}, true},
		{Config{Host: "tcp://engine.example:2376", TLS: &tls.Config{InsecureSkipVerify: true}}, false},
		{Config{Host: "tcp://engine.example:2375"}, false},
	} {
		if got := keepsSecrets(c.cfg); got != c.want {
			t.Errorf("%+v: got %v", c.cfg, got)
		}
	}
}

func TestARemoteEngineOverTLS(t *testing.T) {
	t.Parallel()
	host, certs := serveOverTLS(t)
	_, otherCerts := serveOverTLS(t)
	home := t.TempDir()
	dockerContext(t, home, "create", "remote", "--docker", fmt.Sprintf("host=%s,ca=%s/ca.pem,cert=%[2]s/cert.pem,key=%[2]s/key.pem", host, certs))
	for _, c := range []struct {
		certs string
		env   variables
		want  string
	}{
		{"", variables{"HOME": home, "DOCKER_CONTEXT": "remote"}, "<nil>"},
		{"", variables{"DOCKER_HOST": host, "DOCKER_TLS_VERIFY": "1", "DOCKER_CERT_PATH": certs}, "<nil>"},
		{"", variables{"DOCKER_HOST": host, "DOCKER_TLS_VERIFY": "1", "DOCKER_CONFIG": certs}, "<nil>"},
		{"", variables{"DOCKER_HOST": host, "DOCKER_TLS": "1", "DOCKER_CERT_PATH": otherCerts}, "<nil>"},
		{certs, variables{"DOCKER_HOST": host, "DOCKER_TLS_VERIFY": "1", "DOCKER_CERT_PATH": otherCerts}, "<nil>"},
		{"", variables{"DOCKER_HOST": host, "DOCKER_TLS_VERIFY": "1", "DOCKER_CERT_PATH": otherCerts}, "unknown authority"},
		{"", variables{"DOCKER_HOST": host, "DOCKER_TLS_VERIFY": "1", "DOCKER_CERT_PATH": home}, "ca.pem"},
		{home, variables{"DOCKER_HOST": host}, "docker-certs"},
		{"", variables{"DOCKER_HOST": host}, ErrNoEngine.Error()},
	} {
		found, err := c.env.find("", c.certs)
		if err == nil {
			_, err = connect(t.Context(), Config{Host: found.Host, TLS: found.TLS})
		}
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%q with %v gave %v, want %s", c.certs, c.env, err, c.want)
		}
	}
	found, err := variables{}.find(host, certs)
	must(t, err)
	open(t, Config{Host: found.Host, TLS: found.TLS}) // which runs a command
}

// In place of ssh, a script runs the remote command here, with the real docker command.
func TestAnEngineOverSSH(t *testing.T) {
	dir := t.TempDir()
	script := fmt.Sprintf("#!/bin/sh\nfor remote; do :; done\nexec env -i HOME=%q PATH=%q DOCKER_HOST=%q /bin/sh -c \"exec $remote\"\n",
		dir, filepath.Dir(dockerCommand(t)), testdocker.Host(t))
	must(t, os.WriteFile(filepath.Join(dir, "ssh"), []byte(script), 0o700))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	open(t, Config{Host: "ssh://user@engine.invalid"}) // which runs a command
}
