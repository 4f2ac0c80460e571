package settings

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxPEM = 1 << 20

// A KeyPair is the operator's certificate and key, as their files have them now.
type KeyPair struct {
	certFile, keyFile string
	log               *slog.Logger

	mu              sync.Mutex
	certificate     *tls.Certificate
	certPEM, keyPEM []byte // what it was made of
	problem         string // the last one logged
}

func loadKeyPair(certFile, keyFile string, log *slog.Logger) (*KeyPair, error) {
	p := &KeyPair{certFile: certFile, keyFile: keyFile, log: log}
	return p, p.refresh()
}

// Current rereads the files, which is cheap compared with a handshake. A renewal replaces them
// one at a time, so if they do not match, the previous pair stays in use.
func (p *KeyPair) Current() *tls.Certificate {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.refresh(); err == nil {
		p.problem = ""
	} else if err.Error() != p.problem {
		p.problem = err.Error()
		p.log.Warn("the TLS files cannot be used, so the last good certificate stays", "error", err)
	}
	return p.certificate
}

func (p *KeyPair) refresh() error {
	certPEM, err := readPEM(p.certFile)
	if err != nil {
		return fmt.Errorf("tls-cert: %w", err)
	}
	keyPEM, err := readPEM(p.keyFile)
	if err != nil {
		return fmt.Errorf("tls-key: %w", err)
	}
	if bytes.Equal(certPEM, p.certPEM) && bytes.Equal(keyPEM, p.keyPEM) {
		return nil
	}
	certificate, err := tls.X509KeyPair(certPEM, keyPEM)
	if err == nil {
		certificate.Leaf, err = x509.ParseCertificate(certificate.Certificate[0])
	}
	if err != nil {
		return fmt.Errorf("tls-cert %s and tls-key %s are not a pair: %s; the first must begin with the server's certificate, and the second hold its key",
			p.certFile, p.keyFile, strings.TrimPrefix(err.Error(), "tls: "))
	}
	if leaf, now := certificate.Leaf, time.Now(); now.Before(leaf.NotBefore) || now.After(leaf.NotAfter) {
		p.log.Warn("the TLS certificate is not valid now, so clients will refuse it", "from", leaf.NotBefore, "until", leaf.NotAfter)
	} else if p.certificate != nil {
		p.log.Info("serving a renewed TLS certificate", "until", leaf.NotAfter)
	}
	p.certificate = &certificate
	p.certPEM = certPEM
	p.keyPEM = keyPEM
	return nil
}

func readPEM(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil && strings.Contains(path, "-----BEGIN"): // the error would repeat it
		return nil, errors.New("must be the path of a file, not its content")
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() || info.Size() > maxPEM:
		return nil, fmt.Errorf("%s must be a regular file of at most %d MB", path, maxPEM>>20)
	}
	data, err := os.ReadFile(path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	if err != nil {
		return nil, err
	}
	if err := checkPEM(data); err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return data, nil
}

// checkPEM refuses what the parser would skip in silence, such as half a chain.
func checkPEM(data []byte) error {
	blocks := 0
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if strings.Contains(block.Type+block.Headers["Proc-Type"], "ENCRYPTED") {
			return errors.New("has a passphrase; remove it with `openssl pkey`")
		}
		blocks++
	}
	switch begun := bytes.Count(data, []byte("-----BEGIN")); {
	case begun == 0:
		return errors.New("is not PEM: it has no -----BEGIN line")
	case begun != blocks:
		return errors.New("has a PEM block that is cut short, indented or damaged; copy it again as it was issued")
	}
	return nil
}
