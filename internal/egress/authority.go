package egress

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"sync"
	"time"
)

const (
	authorityLife = 20 * 365 * 24 * time.Hour
	leafLife      = 7 * 24 * time.Hour
	clockSlack    = 24 * time.Hour
	maxLeaves     = 256
)

// An Authority signs the certificates with which the proxy intercepts TLS. Only sandboxes
// trust it.
type Authority struct {
	root tls.Certificate

	mu     sync.Mutex
	leaves map[string]*tls.Certificate
}

// NewAuthority returns a new certificate and its private key, as PEM.
func NewAuthority() (string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", err
	}
	// CreateCertificate adds the serial number and the subject key id.
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"Wakeful"}, CommonName: "Wakeful egress proxy " + rand.Text()[:8]},
		NotBefore:             time.Now().Add(-clockSlack),
		NotAfter:              time.Now().Add(authorityLife),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return "", err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return "", err
	}
	return string(encodePEM("CERTIFICATE", cert)) + string(encodePEM("PRIVATE KEY", private)), nil
}

// ParseAuthority reads what NewAuthority returned.
func ParseAuthority(text string) (*Authority, error) {
	root, err := tls.X509KeyPair([]byte(text), []byte(text))
	if err == nil {
		root.Leaf, err = x509.ParseCertificate(root.Certificate[0])
	}
	if err != nil {
		return nil, fmt.Errorf("read the proxy's certificate authority: %w", err)
	}
	return &Authority{root: root}, nil
}

// Certificate returns the PEM for a sandbox to trust. It holds no private key.
func (a *Authority) Certificate() []byte { return encodePEM("CERTIFICATE", a.root.Leaf.Raw) }

func encodePEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

func (a *Authority) leaf(host string) (*tls.Certificate, error) {
	a.mu.Lock()
	leaf := a.leaves[host]
	a.mu.Unlock()
	if leaf != nil && time.Until(leaf.Leaf.NotAfter) > clockSlack {
		return leaf, nil
	}
	leaf, err := a.issue(host)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.leaves == nil || len(a.leaves) >= maxLeaves {
		a.leaves = map[string]*tls.Certificate{}
	}
	a.leaves[host] = leaf
	return leaf, nil
}

func (a *Authority) issue(host string) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	// CreateCertificate adds the authority key id. A host may be too long for
	// the common name, which clients no longer read.
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"Wakeful"}, CommonName: "Opened by the egress proxy"},
		NotBefore:             time.Now().Add(-clockSlack),
		NotAfter:              time.Now().Add(leafLife),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.root.Leaf, key.Public(), a.root.PrivateKey)
	if err != nil {
		return nil, err
	}
	cert, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: cert}, err
}
