package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/spf13/pflag"

	"github.com/wakeful/wakeful/internal/store/datadir"
	"github.com/wakeful/wakeful/internal/wire"
)

const maxRateLimit = 1_000_000

// apiSettings say how the API is served.
type apiSettings struct {
	listen          string
	rateLimit       int
	storageQuota    quotaSize
	tlsCert, tlsKey string
	consoleHosts    []string

	keyPair *keyPair // nil for plain HTTP
}

// A quotaSize is zero until it is set, which leaves the choice to the store.
type quotaSize struct{ byteSize }

func (q *quotaSize) Set(text string) error {
	if err := q.byteSize.Set(text); err != nil {
		return err
	}
	if q.byteSize < wire.LeastQuota {
		return errors.New("it must be at least 1MiB; give it a unit, as in 500GiB")
	}
	return nil
}

func (q *quotaSize) String() string {
	if q.byteSize == 0 {
		return ""
	}
	return q.byteSize.String()
}

func (s *apiSettings) addFlags(f *pflag.FlagSet) {
	f.StringVar(&s.listen, "listen", "127.0.0.1:7420", "the `address` to serve on; port 0 picks a free one")
	f.StringVar(&s.tlsCert, "tls-cert", "", "a PEM `file` of the certificate and its chain, to serve HTTPS")
	f.StringVar(&s.tlsKey, "tls-key", "", "a PEM `file` of the certificate's private key")
	f.StringArrayVar(&s.consoleHosts, "console-host", nil, "a host `name` by which plain HTTP or a proxy may reach the console; repeatable")
	f.IntVar(&s.rateLimit, "rate-limit", 0, "the `requests` a minute of each key with no limit of its own (default: any)")
	f.Var(&s.storageQuota, "storage-quota", "how much each workspace with no quota of its own may store (default: 100GiB, or half of a smaller disk that workspaces share)")
}

func (s *apiSettings) check() error {
	switch {
	case s.tlsCert != "" && s.tlsKey == "":
		return errors.New("tls-cert is set without tls-key; name the private key's file too")
	case s.tlsCert == "" && s.tlsKey != "":
		return errors.New("tls-key is set without tls-cert; name the certificate's file too")
	case s.rateLimit < 0 || s.rateLimit > maxRateLimit:
		return fmt.Errorf("rate-limit must be 1 to %d requests a minute, or 0 for no limit", maxRateLimit)
	}
	return nil
}

// secretFiles lists the files named here that no sandbox may see.
func (s *apiSettings) secretFiles() []string {
	if s.tlsKey == "" {
		return nil
	}
	return []string{s.tlsKey}
}

// loadTLS reads the pair, if there is one. Only `wakeful serve` does: other
// commands share its settings, but may have no right to its private key.
func (s *apiSettings) loadTLS(log *slog.Logger) (err error) {
	if s.tlsCert != "" {
		s.keyPair, err = loadKeyPair(s.tlsCert, s.tlsKey, log)
	}
	return err
}

func (s *server) listen(api apiSettings, embedded bool) (err error) {
	address := api.listen
	if embedded {
		address = "127.0.0.1:0"
	}
	if s.listener, err = net.Listen("tcp", address); err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	addr := *s.listener.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	published := datadir.Address{URL: "http://" + addr.String(), Embedded: embedded}
	if api.keyPair != nil {
		pinned, err := newPinnedCertificate()
		if err != nil {
			return errors.Join(err, s.listener.Close())
		}
		s.listener = tls.NewListener(s.listener, serverTLS(api.keyPair, pinned))
		published.URL = "https://" + addr.String()
		published.Pin = pinned.Certificate[0]
	}
	s.url = published.URL
	return datadir.SetAddress(s.dir, published)
}
