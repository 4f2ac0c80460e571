package launch

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"time"

	"github.com/wakeful/wakeful/internal/cli/settings"
)

// pinnedName is the server name that commands on the server's own machine ask
// for. They get a certificate made for them and published in the data
// directory, since the operator's may be self-signed, name only the public host,
// or be renewed between their look at the directory and their handshake.
const pinnedName = "wakeful.invalid"

// newPinnedCertificate makes that certificate. Its key never leaves memory.
func newPinnedCertificate() (*tls.Certificate, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{DNSNames: []string{pinnedName}, NotBefore: time.Unix(0, 0), NotAfter: time.Now().AddDate(100, 0, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, err
}

func serverTLS(pair *settings.KeyPair, pinned *tls.Certificate) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if hello.ServerName == pinnedName {
				return pinned, nil
			}
			return pair.Current(), nil
		},
	}
}

// PinnedClient returns a client that trusts one certificate and no other.
func PinnedClient(der []byte) (*http.Client, error) {
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, fmt.Errorf("the data directory's address file is damaged (%w); restart the server", err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(certificate)
	return &http.Client{Transport: &http.Transport{
		TLSClientConfig:     &tls.Config{RootCAs: roots, ServerName: pinnedName},
		TLSHandshakeTimeout: 30 * time.Second,
		ForceAttemptHTTP2:   true,
	}}, nil
}
