package guest

import (
	_ "embed" // for nodePreload
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/wakeful/wakeful/internal/guest/shell"
)

// Network is what a sandbox needs to use the server's proxy. None of it is secret.
type Network struct {
	Placeholders map[string]string `json:"placeholders,omitempty"` // by the variable's name
	Roots        string            `json:"roots"`                  // PEM, trusted beside the system's

	// Proxied lists the names in [Loopback] that refer to the server's machine and not to the
	// sandbox.
	Proxied []string `json:"proxied,omitempty"`
}

// Loopback lists the names that commands reach without the proxy.
var Loopback = []string{"localhost", "127.0.0.1", "::1"}

//go:embed preload.cjs
var nodePreload string

var systemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"}

// bundleVariables are where the usual tools look for their roots.
var bundleVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT",
	"CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "DENO_CERT", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
}

// A proxySetup points a sandbox's commands at the proxy.
type proxySetup struct {
	forwarder *forwarder
	shells    *shell.Pool
	dir       string // for the files that the variables name

	mu      sync.Mutex
	network *Network
}

const bundleFile, rootsFile, preloadFile = "ca-bundle.pem", "ca.pem", "preload.cjs"

// update applies n, unless it is nil. In either case it rewrites the certificate and preload
// files if a command has removed them.
func (w *proxySetup) update(n *Network) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if n != nil {
		address, err := w.forwarder.open()
		if err != nil {
			return fmt.Errorf("listen for the proxy: %w", err)
		}
		w.network = n
		w.shells.SetVariables(w.variables("http://" + address))
	}
	missing := func(name string) bool {
		_, err := os.Stat(filepath.Join(w.dir, name))
		return err != nil
	}
	if w.network != nil && (n != nil || slices.ContainsFunc([]string{bundleFile, rootsFile, preloadFile}, missing)) {
		// On a full disk the call must still run, since it may be the one to make room.
		_ = w.writeFiles()
	}
	return nil
}

func (w *proxySetup) variables(proxy string) map[string]string {
	direct := slices.DeleteFunc(slices.Clone(Loopback), func(host string) bool { return slices.Contains(w.network.Proxied, host) })
	variables := map[string]string{
		"NODE_USE_ENV_PROXY":  "1",
		"NODE_OPTIONS":        fmt.Sprintf("--require=%q", filepath.Join(w.dir, preloadFile)),
		"NODE_EXTRA_CA_CERTS": filepath.Join(w.dir, rootsFile),
	}
	for name, value := range map[string]string{"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "ALL_PROXY": proxy, "NO_PROXY": strings.Join(direct, ",")} {
		variables[name] = value
		variables[strings.ToLower(name)] = value
	}
	for _, name := range bundleVariables {
		variables[name] = filepath.Join(w.dir, bundleFile)
	}
	maps.Copy(variables, w.network.Placeholders)
	return variables
}

func (w *proxySetup) writeFiles() error {
	var system io.Reader = strings.NewReader("")
	for _, path := range systemBundles {
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
			continue
		}
		if f, err := os.Open(path); err == nil {
			defer f.Close()
			system = f
			break
		}
	}
	return errors.Join(
		os.MkdirAll(w.dir, 0o755),
		w.write(bundleFile, io.MultiReader(system, strings.NewReader("\n"+w.network.Roots))),
		w.write(rootsFile, strings.NewReader(w.network.Roots)),
		w.write(preloadFile, strings.NewReader(nodePreload)))
}

// write replaces a file atomically, since a background job may be reading it. It never opens
// the existing path, where a command may have put something else.
func (w *proxySetup) write(name string, data io.Reader) error {
	f, err := os.CreateTemp(w.dir, name+".*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = io.Copy(f, data)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), filepath.Join(w.dir, name))
}
