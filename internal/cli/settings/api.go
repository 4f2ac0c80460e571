package settings

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/pflag"

	"github.com/wakeful/wakeful/internal/wire"
)

const maxRateLimit = 1_000_000

// API holds the settings for serving the API.
type API struct {
	Listen          string
	RateLimit       int
	StorageQuota    quotaSize
	tlsCert, tlsKey string
	ConsoleHosts    []string
	PreviewDomain   string

	KeyPair *KeyPair // nil for plain HTTP
}

// A quotaSize is zero until it is set, which leaves the choice to the store.
type quotaSize struct{ ByteSize }

func (q *quotaSize) Set(text string) error {
	if err := q.ByteSize.Set(text); err != nil {
		return err
	}
	if q.ByteSize < wire.LeastQuota {
		return errors.New("it must be at least 1MiB; give it a unit, as in 500GiB")
	}
	return nil
}

func (q *quotaSize) String() string {
	if q.ByteSize == 0 {
		return ""
	}
	return q.ByteSize.String()
}

func (s *API) addFlags(f *pflag.FlagSet) {
	f.StringVar(&s.Listen, "listen", "127.0.0.1:7420", "the `address` to serve on; port 0 picks a free one")
	f.StringVar(&s.tlsCert, "tls-cert", "", "a PEM `file` of the certificate and its chain, to serve HTTPS")
	f.StringVar(&s.tlsKey, "tls-key", "", "a PEM `file` of the certificate's private key")
	f.StringArrayVar(&s.ConsoleHosts, "console-host", nil, "a host `name` by which plain HTTP or a proxy may reach the console; repeatable")
	f.StringVar(&s.PreviewDomain, "preview-domain", "", "a `domain` whose subdomains all lead to this server, for previews (default: localhost)")
	f.IntVar(&s.RateLimit, "rate-limit", 0, "the `requests` a minute of each key with no limit of its own (default: any)")
	f.Var(&s.StorageQuota, "storage-quota", "how much each workspace with no quota of its own may store (default: 100GiB, or half of a smaller disk that workspaces share)")
}

func (s *API) check() error {
	switch {
	case s.tlsCert != "" && s.tlsKey == "":
		return errors.New("tls-cert is set without tls-key; name the private key's file too")
	case s.tlsCert == "" && s.tlsKey != "":
		return errors.New("tls-key is set without tls-cert; name the certificate's file too")
	case s.RateLimit < 0 || s.RateLimit > maxRateLimit:
		return fmt.Errorf("rate-limit must be 1 to %d requests a minute, or 0 for no limit", maxRateLimit)
	}
	return nil
}

// SecretFiles lists the files named here that no sandbox may see.
func (s *API) SecretFiles() []string {
	if s.tlsKey == "" {
		return nil
	}
	return []string{s.tlsKey}
}

// LoadTLS reads the pair, if there is one. Only `wakeful serve` does: other
// commands share its settings, but may have no right to its private key.
func (s *API) LoadTLS(log *slog.Logger) (err error) {
	if s.tlsCert != "" {
		s.KeyPair, err = loadKeyPair(s.tlsCert, s.tlsKey, log)
	}
	return err
}
