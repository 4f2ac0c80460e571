//go:build linux

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/store/datadir"
	"github.com/wakeful/wakeful/internal/testing/apispec"
)

const publicHost = "agents.example"

// selfSigned returns a certificate that names only the public host, and its key.
func selfSigned(t *testing.T) (certPEM, keyPEM string) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{DNSNames: []string{publicHost}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
}

func trusting(certPEM string) *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(certPEM))
	return &tls.Config{RootCAs: roots, ServerName: publicHost}
}

// serveTLS serves with a new pair in the rig's home, and returns the certificate.
func (r *rig) serveTLS() (certPEM string) {
	r.t.Helper()
	certPEM, keyPEM := selfSigned(r.t)
	writeFile(r.t, filepath.Join(r.home, "cert.pem"), certPEM)
	writeFile(r.t, filepath.Join(r.home, "key.pem"), keyPEM)
	r.serve("--tls-cert", filepath.Join(r.home, "cert.pem"), "--tls-key", filepath.Join(r.home, "key.pem"))
	contains(r.t, r.url, "https://"+publicHost+":")

	r.url = regexp.MustCompile(`https://127\.0\.0\.1:\d+`).FindString(r.server.stdout.String())
	r.http.Transport.(*apispec.Transport).Base = &http.Transport{TLSClientConfig: trusting(certPEM), ForceAttemptHTTP2: true}
	r.sdk = r.as(r.key).sdk
	return certPEM
}

func TestTLS(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	first := r.serveTLS()
	handshake := func(config *tls.Config) error {
		conn, err := tls.Dial("tcp", strings.TrimPrefix(r.url, "https://"), config)
		if err != nil {
			return err
		}
		return conn.Close()
	}

	resp, err := r.http.Get(r.url + "/healthz")
	must(t, err)
	resp.Body.Close()
	equal(t, "the protocol", resp.Proto, "HTTP/2.0")
	s := r.session()
	s.stillWorks()
	for version, want := range map[uint16]bool{tls.VersionTLS11: false, tls.VersionTLS12: true, tls.VersionTLS13: true} {
		config := trusting(first)
		config.MinVersion = version
		config.MaxVersion = version
		equal(t, "a handshake in "+tls.VersionName(version), handshake(config) == nil, want)
	}

	second, key := selfSigned(t)
	writeFile(t, filepath.Join(r.home, "cert.pem"), second)
	must(t, handshake(trusting(first)))
	r.server.await("the last good certificate stays")
	writeFile(t, filepath.Join(r.home, "key.pem"), key)
	must(t, handshake(trusting(second)))
	s.stillWorks() // on the stream from before

	out, _ := r.keys(0, "list")
	contains(t, out, "operator")
	run := r.wakeful("run", "--model", "scripted", "$ echo $((6 * 7))")
	equal(t, "the exit status of run", run.wait(), 0)
	contains(t, run.stdout.String(), "42")
}

func TestCommandsTrustOnlyTheirOwnServer(t *testing.T) {
	t.Parallel()
	r, other := newRig(t), newRig(t)
	other.env["WAKEFUL_API_KEY"] = "the-same-key"
	r.env["WAKEFUL_API_KEY"] = "the-same-key"
	r.serveTLS()
	other.serveTLS()

	address, err := datadir.ReadAddress(r.data)
	must(t, err)
	equal(t, "the published address", address.URL, r.url)
	address.URL = other.url
	must(t, datadir.SetAddress(r.data, address))
	_, aside := r.keys(1, "create")
	contains(t, aside, "unknown authority")
	_, aside = r.keys(1, "create", "--url", other.url)
	contains(t, aside, "failed to verify certificate")
	equal(t, "the other server's keys", other.all(keysPath).ids(), []string{"first"})
}

func TestBadTLSFilesStopTheServerEarly(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	cert, key := selfSigned(t)
	_, otherKey := selfSigned(t)
	file := func(content string) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		writeFile(t, path, content)
		return path
	}
	for words, pair := range map[string][2]string{
		"without tls-key":    {file(cert), ""},
		"without tls-cert":   {"", file(key)},
		"no such file":       {file(cert), filepath.Join(r.home, "missing")},
		"regular file":       {r.home, file(key)},
		"does not match":     {file("\uFEFF" + strings.ReplaceAll(cert, "\n", "\r\n")), file(otherKey)},
		"have been switched": {file(key), file(cert)},
		"is not PEM":         {file(""), file(key)},
		"cut short":          {file(cert + cert[:200]), file(key)},
		"has a passphrase":   {file(cert), file(strings.ReplaceAll(key, "PRIVATE", "ENCRYPTED PRIVATE"))},
		"not its content":    {file(cert), key},
	} {
		p := r.wakeful("serve", "--listen", "127.0.0.1:0", "--tls-cert="+pair[0], "--tls-key="+pair[1])
		equal(t, "the exit status for "+words, p.wait(), 1)
		contains(t, p.stderr.String(), words)
		lacks(t, p.stderr.String(), strings.Split(key, "\n")[2])
	}
	_, err := os.Stat(r.data)
	equal(t, "that no data directory was made", errors.Is(err, os.ErrNotExist), true)
}
