package guest

import (
	"bytes"
	"cmp"
	_ "embed" // for nodePreload
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/wakeful/wakeful/internal/guest/shell"
	"github.com/wakeful/wakeful/internal/guest/trust"
)

// Network is what a sandbox needs to use the server's proxy. None of it is secret.
type Network struct {
	Placeholders map[string]string `json:"placeholders,omitempty"` // by the variable's name
	Roots        string            `json:"roots"`                  // PEM, trusted beside the system's; the proxy's own is the last
	NSS          []byte            `json:"nss,omitempty"`          // the same roots, as Chromium's cert9.db

	// Proxied lists the names in [Loopback] that refer to the server's machine and not to the
	// sandbox.
	Proxied []string `json:"proxied,omitempty"`
}

// Loopback lists the names that commands reach without the proxy.
var Loopback = []string{"localhost", "127.0.0.1", "::1"}

//go:embed preload.cjs
var nodePreload string

// bundleVariables are where the usual tools look for their roots.
var bundleVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT",
	"CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "DENO_CERT", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
}

// A proxySetup points a sandbox's commands at the proxy, and has them trust it.
type proxySetup struct {
	forwarder *forwarder
	shells    *shell.Pool
	dir       string   // for the files that the variables name
	env       []string // the commands'
	home      string   // as in [Config]; HOME may name a person's folder, or the workdir
	ownSystem bool     // as in [Config]

	mu          sync.Mutex
	network     *Network
	javaTrusted bool // without a variable
}

const (
	bundleFile   = "ca-bundle.pem"
	rootsFile    = "ca.pem"
	keystoreFile = "cacerts.jks"
	preloadFile  = "preload.cjs"
)

// update applies n, unless it is nil. In either case it rewrites the certificate and preload
// files if a command has removed them.
func (w *proxySetup) update(n *Network) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	missing := func(name string) bool {
		_, err := os.Stat(filepath.Join(w.dir, name))
		return err != nil
	}
	needed := []string{bundleFile, rootsFile, preloadFile}
	if !w.javaTrusted {
		needed = append(needed, keystoreFile)
	}
	if n == nil && (w.network == nil || !slices.ContainsFunc(needed, missing)) {
		return nil
	}
	address, err := w.forwarder.open()
	if err != nil {
		return fmt.Errorf("listen for the proxy: %w", err)
	}
	w.network = cmp.Or(n, w.network)
	// On a full disk the call must still run, since it may be the one to make room.
	_ = w.writeFiles()
	if n != nil {
		w.shells.SetVariables(w.variables("http://" + address))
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
	if !w.javaTrusted { // only as a last resort, because Java announces this variable at each start
		trustStore := "-Djavax.net.ssl.trustStore=" + filepath.Join(w.dir, keystoreFile)
		variables["JAVA_TOOL_OPTIONS"] = strings.TrimSpace(trustStore + " " + w.getenv("JAVA_TOOL_OPTIONS"))
	}
	maps.Copy(variables, w.network.Placeholders)
	return variables
}

func (w *proxySetup) writeFiles() error {
	roots := []byte(w.network.Roots)
	bundle := trust.SystemBundle()
	if !bytes.Contains(bundle, roots) {
		bundle = slices.Concat(bundle, []byte("\n"), roots)
	}
	var authority []byte
	if certificates := trust.Certificates(roots); len(certificates) > 0 {
		authority = certificates[len(certificates)-1]
	}
	keystore := trust.Keystore(trust.Certificates(bundle))
	if w.ownSystem {
		trust.InstallBundle(bundle, roots)
		w.javaTrusted = trust.InstallKeystore(keystore, authority, filepath.SplitList(w.getenv("PATH")))
	}
	files := map[string][]byte{bundleFile: bundle, rootsFile: roots, preloadFile: []byte(nodePreload)}
	if !w.javaTrusted {
		files[keystoreFile] = keystore
	}
	var err error
	for name, data := range files {
		err = errors.Join(err, trust.Replace(filepath.Join(w.dir, name), data))
	}
	if w.home != "" && w.network.NSS != nil {
		err = errors.Join(err, trust.InstallNSS(w.home, w.network.NSS, authority))
	}
	return err
}

// getenv returns a variable as commands have it at their start.
func (w *proxySetup) getenv(name string) string {
	for _, variable := range slices.Backward(w.env) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}
