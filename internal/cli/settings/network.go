package settings

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
	"golang.org/x/net/http/httpproxy"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/wire"
)

// networkSettings say what agents may reach.
type networkSettings struct {
	allowPrivate destinations
	packageHosts []string
	WebSearch    string
}

func (s *networkSettings) addFlags(f *pflag.FlagSet) {
	f.Var(&s.allowPrivate, "allow-private", "a private or loopback `host[:port]` that agents may reach (repeatable)")
	f.StringArrayVar(&s.packageHosts, "package-host", nil, "a further `host[:port]` that allow_package_managers allows (repeatable)")
	f.StringVar(&s.WebSearch, "web-search", "", "the back end of web_search: the `URL` of a SearXNG, or anthropic (default: no such tool)")
}

// Network returns the network settings, with the standard proxy and certificate variables from
// the environment.
func (s *networkSettings) Network() (n wakeful.Network, err error) {
	n = wakeful.Network{AllowPrivate: s.allowPrivate, PackageHosts: s.packageHosts, Proxy: httpproxy.FromEnvironment().ProxyFunc()}
	if path := os.Getenv("SSL_CERT_FILE"); path != "" {
		if n.Roots, err = os.ReadFile(path); err != nil {
			return n, fmt.Errorf("SSL_CERT_FILE: %w", err)
		}
	}
	return n, nil
}

// destinations is the flag --allow-private.
type destinations []wakeful.Destination

func (d *destinations) Set(host string) error { return d.add(wakeful.Destination{Host: host}) }

func (d *destinations) add(to wakeful.Destination) error {
	*d = append(*d, to)
	return egress.Exception{Host: to.Host, Tenant: to.Workspace, Purpose: egress.Purpose(to.Purpose)}.Check()
}

// setFields reads the form of the settings file that narrows a destination.
func (d *destinations) setFields(node *yaml.Node) error {
	var to wakeful.Destination
	fields := map[string]*string{"host": &to.Host, "workspace": &to.Workspace, "purpose": &to.Purpose}
	for pair := range slices.Chunk(node.Content, 2) {
		// A typo here must not widen what is allowed.
		field, value := fields[pair[0].Value], pair[1]
		if field == nil || *field != "" || value.Kind != yaml.ScalarNode || value.ShortTag() == "!!null" || value.Value == "" {
			return errors.New("an entry takes host, workspace and purpose, each once and with one value")
		}
		*field = value.Value
	}
	if err := wire.CheckWorkspace(to.Workspace); err != nil && to.Workspace != "" {
		return err
	}
	return d.add(to)
}

func (*destinations) String() string { return "" }

func (*destinations) Type() string { return "host" }
