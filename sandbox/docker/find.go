package docker

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/docker/cli/cli/config"
	dockercontext "github.com/docker/cli/cli/context"
	contextdocker "github.com/docker/cli/cli/context/docker"
	"github.com/docker/cli/cli/context/store"
	"github.com/docker/cli/opts"
)

// An Endpoint says how to connect to an engine. Its fields are as in [Config].
type Endpoint struct {
	Host string
	TLS  *tls.Config
}

// FindEngine finds the engine that the docker command would use. It reads variables only
// through getenv, which is usually [os.Getenv]. The first of these that is set counts:
//
//  1. host, with TLS if DOCKER_TLS_VERIFY or DOCKER_TLS is set
//  2. DOCKER_HOST, likewise
//  3. the context that DOCKER_CONTEXT names, or that docker context use has chosen
//  4. the first of the usual sockets that answers, rootless Docker's and Podman's included
//
// If certs is set, it is a folder with ca.pem, cert.pem and key.pem, which replace
// any other TLS settings.
func FindEngine(host, certs string, getenv func(string) string) (Endpoint, error) {
	return environment(getenv).findEngine(host, certs, environment(getenv).usualSockets())
}

// An environment looks up variables.
type environment func(string) string

func (env environment) findEngine(host, certs string, sockets []string) (Endpoint, error) {
	host = cmp.Or(host, env("DOCKER_HOST"))
	if host == "" {
		found, err := env.currentContext()
		if err != nil {
			return Endpoint{}, fmt.Errorf("%w: %w; see docker context ls, or name the engine with --docker-host", ErrNoEngine, err)
		}
		if found != nil {
			return found.withCerts(certs)
		}
	}
	verify := env("DOCKER_TLS_VERIFY") != ""
	useTLS := verify || env("DOCKER_TLS") != ""
	if host == "" && !useTLS {
		host = "unix://" + firstAnswering(sockets)
	}
	address, err := opts.ParseHost(useTLS, host) // which fills in a missing scheme or port
	if err != nil {
		return Endpoint{}, fmt.Errorf("the Docker host %q: %w", host, err)
	}
	found := Endpoint{Host: address}
	if certs != "" || !useTLS || !found.isTCP() {
		return found.withCerts(certs)
	}
	if found.TLS, err = loadCerts(cmp.Or(env("DOCKER_CERT_PATH"), env.configDir()), verify); err != nil {
		return Endpoint{}, fmt.Errorf("the certificates for DOCKER_TLS_VERIFY or DOCKER_TLS: %w", err)
	}
	return found, nil
}

func (e Endpoint) isTCP() bool { return strings.HasPrefix(e.Host, "tcp://") }

func (e Endpoint) withCerts(dir string) (_ Endpoint, err error) {
	if dir == "" {
		return e, nil
	}
	if e.TLS, err = loadCerts(dir, true); err != nil {
		return Endpoint{}, fmt.Errorf("docker-certs: %w", err)
	}
	return e, nil
}

// configDir returns the folder of Docker's config.json, or "" if there is no home folder.
func (env environment) configDir() string {
	if env("DOCKER_CONFIG") != "" || env("HOME") == "" {
		return env("DOCKER_CONFIG")
	}
	return filepath.Join(env("HOME"), ".docker")
}

// currentContext returns the endpoint of the chosen context, or nil for the default context.
func (env environment) currentContext() (*Endpoint, error) {
	dir := env.configDir()
	if dir == "" {
		return nil, nil
	}
	name := env("DOCKER_CONTEXT")
	if name == "" {
		// The docker command also carries on without a file that it cannot read.
		if file, err := config.Load(dir); err == nil {
			name = file.CurrentContext
		}
	}
	if name == "" || name == "default" {
		return nil, nil
	}
	endpoint, err := readContext(filepath.Join(dir, "contexts"), name)
	if err != nil {
		return nil, fmt.Errorf("read the Docker context %q: %w", name, err)
	}
	return endpoint, nil
}

func readContext(dir, name string) (*Endpoint, error) {
	endpointType := store.EndpointTypeGetter(contextdocker.DockerEndpoint, func() any { return new(contextdocker.EndpointMeta) })
	contexts := store.New(dir, store.NewConfig(nil, endpointType))
	metadata, err := contexts.GetMetadata(name)
	if err != nil {
		return nil, err
	}
	stored, err := contextdocker.EndpointFromContext(metadata)
	if err != nil {
		return nil, err
	}
	files, err := dockercontext.LoadTLSData(contexts, name, contextdocker.DockerEndpoint)
	if err != nil {
		return nil, err
	}
	endpoint := &Endpoint{Host: stored.Host}
	if endpoint.isTCP() && (files != nil || stored.SkipTLSVerify) {
		endpoint.TLS, err = tlsConfig(cmp.Or(files, new(dockercontext.TLSData)), !stored.SkipTLSVerify)
	}
	return endpoint, err
}

// loadCerts reads ca.pem and, if they are there, cert.pem and key.pem.
func loadCerts(dir string, verify bool) (*tls.Config, error) {
	ca, cert, key := filepath.Join(dir, "ca.pem"), filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	if _, err := os.Stat(cert); errors.Is(err, fs.ErrNotExist) {
		cert = ""
		key = ""
	}
	files, err := dockercontext.TLSDataFromFiles(ca, cert, key)
	if err != nil {
		return nil, err
	}
	return tlsConfig(files, verify)
}

func tlsConfig(files *dockercontext.TLSData, verify bool) (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: !verify}
	if files.CA != nil {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(files.CA) {
			return nil, errors.New("ca.pem holds no certificate in PEM form")
		}
	}
	if files.Cert != nil {
		pair, err := tls.X509KeyPair(files.Cert, files.Key)
		if err != nil {
			return nil, fmt.Errorf("cert.pem and key.pem: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// defaultSocket is the one that errors name when no engine answers.
const defaultSocket = "/var/run/docker.sock"

// usualSockets lists where engines listen: Docker Desktop, Docker, rootless Docker,
// rootless Podman and Podman.
func (env environment) usualSockets() []string {
	var sockets []string
	if home := env("HOME"); home != "" {
		sockets = append(sockets, filepath.Join(home, ".docker/run/docker.sock"))
	}
	runtimeDir := cmp.Or(env("XDG_RUNTIME_DIR"), fmt.Sprint("/run/user/", os.Getuid()))
	return append(sockets, defaultSocket, filepath.Join(runtimeDir, "docker.sock"),
		filepath.Join(runtimeDir, "podman/podman.sock"), "/run/podman/podman.sock")
}

// firstAnswering passes over a socket that is stale, or that this user may not use.
func firstAnswering(sockets []string) string {
	for _, socket := range sockets {
		if conn, err := net.DialTimeout("unix", socket, time.Second); err == nil {
			conn.Close()
			return socket
		}
	}
	return defaultSocket
}
