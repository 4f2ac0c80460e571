package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/transport"

	"github.com/wakeful/wakeful/internal/format/yamlfile"
)

// accountDir is where a pod finds its service account.
const accountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// connect returns a client for a kubeconfig's cluster or, with no kubeconfig, for the cluster
// that this process runs in. It never searches for a kubeconfig: a user's own kubeconfig may
// lead to any cluster, with any rights.
func connect(kubeconfig, namespace string) (*client, error) {
	if kubeconfig == "" {
		return connectAsServiceAccount(serviceAddress(), accountDir, namespace)
	}
	config, err := readKubeconfig(kubeconfig)
	var c *client
	if err == nil {
		c, err = newClient(config, namespace)
	}
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig %s: %w", kubeconfig, err)
	}
	return c, nil
}

// serviceAddress returns the API server's address, which the kubelet tells every container.
func serviceAddress() string {
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	if host == "" || port == "" {
		return ""
	}
	return net.JoinHostPort(host, port)
}

func connectAsServiceAccount(address, dir, namespace string) (*client, error) {
	if address == "" {
		return nil, errors.New("this server is not in a pod; name a kubeconfig with --kubernetes-config")
	}
	roots, err := os.ReadFile(filepath.Join(dir, "ca.crt"))
	if err != nil {
		return nil, fmt.Errorf("%w; give this pod a service account, with automountServiceAccountToken", err)
	}
	return newClient(&rest.Config{
		Host:            "https://" + address,
		TLSClientConfig: rest.TLSClientConfig{CAData: roots},
		BearerTokenFile: filepath.Join(dir, "token"),
	}, namespace)
}

// readKubeconfig returns the settings of a kubeconfig's current context.
func readKubeconfig(path string) (*rest.Config, error) {
	text, err := yamlfile.Read(path)
	if err != nil {
		return nil, err
	}
	file, err := clientcmd.Load(text)
	if err != nil { // this error is not passed on, because it may quote a secret
		if _, err := yamlfile.Parse(text); err != nil {
			return nil, err
		}
		return nil, errors.New("it must have lists of contexts, clusters and users, as kubectl config view --minify --flatten prints")
	}
	if file.Contexts[file.CurrentContext] == nil {
		return nil, errors.New("it has no current context; choose one with kubectl config use-context")
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	if err := clientcmd.ResolvePaths(clientcmd.GetConfigFileReferences(file), dir); err != nil {
		return nil, err
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*file, file.CurrentContext, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	return config, checkCredentials(config)
}

// SecretFiles lists a kubeconfig and the files that hold its user's secrets, so that they
// can be hidden from other providers' sandboxes. [New] reports a kubeconfig that cannot be read.
func SecretFiles(kubeconfig string) []string {
	files := []string{kubeconfig}
	if config, err := readKubeconfig(kubeconfig); err == nil {
		files = append(files, config.BearerTokenFile, config.KeyFile)
	}
	return slices.DeleteFunc(files, func(path string) bool { return path == "" })
}

// checkCredentials refuses settings that are unsafe or cannot work.
func checkCredentials(c *rest.Config) error {
	server, err := url.Parse(c.Host)
	hasCertificate := c.CertFile != "" || c.CertData != nil
	switch {
	case err != nil || server.Scheme != "https" || server.Host == "" || server.User != nil:
		return errors.New("its server must be an https:// URL with no login")
	case c.Insecure:
		return errors.New("insecure-skip-tls-verify is not supported; give the cluster's certificate-authority")
	case c.AuthProvider != nil:
		return errors.New("auth-provider is not supported; use an exec plugin, such as gke-gcloud-auth-plugin or kubelogin")
	case c.BearerToken == "" && c.BearerTokenFile == "" && c.ExecProvider == nil && c.Username == "" && !hasCertificate:
		return errors.New("its user has no token, tokenFile, client-certificate or exec plugin; give it one")
	}
	return nil
}

// newTransport returns a transport that adds credentials to each request. It renews them
// when they expire, and when the API server refuses them.
func newTransport(config *rest.Config) (http.RoundTripper, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = "wakeful"
	if config.Proxy == nil { // HTTPS_PROXY is for reaching models and the web, not the cluster
		config.Proxy = http.ProxyURL(nil)
	}
	if config.ExecProvider != nil {
		if err := limitPlugin(config.ExecProvider); err != nil {
			return nil, err
		}
	}
	if config.BearerTokenFile != "" {
		// Left to itself, the library would repeat a refused token for up to a minute.
		config.Wrap(transport.ResettableTokenSourceWrapTransport(transport.NewCachedFileTokenSource(config.BearerTokenFile)))
		config.BearerToken = ""
		config.BearerTokenFile = ""
	}
	next, err := rest.TransportFor(config)
	return cancelableTransport{next}, err
}

// A cancelableTransport returns as soon as a request's context ends. The library
// ignores the context while it runs an exec plugin, which may take a minute.
type cancelableTransport struct{ next http.RoundTripper }

func (t cancelableTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	type result struct {
		resp *http.Response
		err  error
	}
	ctx := req.Context()
	done := make(chan result)
	go func() {
		resp, err := t.next.RoundTrip(req.Clone(ctx))
		select {
		case done <- result{resp, err}:
		case <-ctx.Done():
			if err == nil {
				resp.Body.Close()
			}
		}
	}()
	select {
	case r := <-done:
		return r.resp, r.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
