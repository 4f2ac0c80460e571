package access

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"time"
)

// peerProtocol names the version of what nodes say to each other, as a TLS application protocol.
const peerProtocol = "wakeful-peer/1"

// An identity is how one process proves to its peers who it is. Its private key never leaves memory.
type identity struct {
	certificate tls.Certificate
	key         string // the public key, as the database has it
}

func newIdentity() (*identity, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{NotBefore: time.Unix(0, 0), NotAfter: time.Now().AddDate(100, 0, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, err
	}
	certificate := tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}
	return &identity{certificate: certificate, key: hex.EncodeToString(public)}, nil
}

// tlsConfig serves for either side. It trusts no authority: check alone decides, by the other
// side's public key, whose private half the handshake then proves.
func (id *identity) tlsConfig(check func(key string) error) *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{id.certificate},
		NextProtos:             []string{peerProtocol},
		ClientAuth:             tls.RequireAnyClientCert,
		InsecureSkipVerify:     true,
		SessionTicketsDisabled: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 {
				return errUnknownKey
			}
			public, ok := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
			if !ok {
				return errUnknownKey
			}
			return check(hex.EncodeToString(public))
		},
	}
}

var errUnknownKey = errors.New("its key is not the one that a running node has published")
