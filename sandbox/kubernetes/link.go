package kubernetes

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/wakeful/wakeful/internal/guest"
)

// A link is TLS between two Ed25519 keys. The servers share one key, which is kept in a secret
// that no pod is given. A guest's key is made in its pod and never leaves it.
const secretName, secretField = "wakeful-link", "key"

const (
	handshakeTimeout = 10 * time.Second
	maxKeyRaces      = 6 // how many races to write the secret a server may lose
)

func newSeed() []byte {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return seed
}

// serverKey returns the servers' key, and creates it if there is none. The key is never
// cached, so that all servers agree on it again after the secret has been emptied.
func (p *Provider) serverKey(ctx context.Context) (ed25519.PrivateKey, error) {
	path := p.api.secrets() + "/" + secretName
	for try := 1; ; try++ {
		var secret struct {
			Metadata object            `json:"metadata"`
			Data     map[string][]byte `json:"data"`
		}
		err := p.api.call(ctx, http.MethodGet, path, nil, &secret)
		switch seed := secret.Data[secretField]; {
		case len(seed) == ed25519.SeedSize:
			return ed25519.NewKeyFromSeed(seed), nil
		case len(seed) > 0:
			return nil, fmt.Errorf("the %s in the secret %s is not of %d bytes; remove it, and a new one is made", secretField, secretName, ed25519.SeedSize)
		}
		secret.Data = map[string][]byte{secretField: newSeed()}
		if err == nil { // the chart makes it empty, so that servers need no right to make secrets
			err = p.api.call(ctx, http.MethodPut, path, secret, nil)
		} else if refused(err, http.StatusNotFound) {
			secret.Metadata = object{"name": secretName}
			err = p.api.call(ctx, http.MethodPost, p.api.secrets(), secret, nil)
		}
		if err == nil {
			return ed25519.NewKeyFromSeed(secret.Data[secretField]), nil
		} else if !refused(err, http.StatusConflict) || try == maxKeyRaces {
			return nil, fmt.Errorf("keep the key for links in the secret %s: %w", secretName, err)
		}
	}
}

// pinnedTLSConfig returns the settings for either side of a link.
func pinnedTLSConfig(own ed25519.PrivateKey, peer ed25519.PublicKey) (*tls.Config, error) {
	blank := new(x509.Certificate)
	certificate, err := x509.CreateCertificate(rand.Reader, blank, blank, own.Public(), own)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: own}},
		// The key takes the place of names, dates and authorities.
		InsecureSkipVerify: true, ClientAuth: tls.RequireAnyClientCert,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !peer.Equal(state.PeerCertificates[0].PublicKey) {
				return errors.New("the other side does not have the expected key")
			}
			return nil
		},
	}, err
}

// dial links to the guest that has a key, given in base64.
func dial(ctx context.Context, address string, own ed25519.PrivateKey, guestKey string) (*guest.Link, error) {
	peer, err := base64.StdEncoding.DecodeString(guestKey)
	if err != nil || len(peer) != ed25519.PublicKeySize {
		return nil, errors.New("its set-up gave no key, so --kubernetes-hand-image may not be an image of Wakeful")
	}
	config, err := pinnedTLSConfig(own, peer)
	if err != nil {
		return nil, err
	}
	greeting, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	conn, err := (&tls.Dialer{Config: config}).DialContext(greeting, "tcp", address)
	if err != nil {
		return nil, err
	}
	return guest.Attach(ctx, conn)
}
