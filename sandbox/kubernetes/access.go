package kubernetes

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
)

// accountDir is where a pod finds its service account.
const accountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// access is the way to an API server.
type access struct {
	server           string
	tls              *tls.Config
	token, tokenFile string
}

// findAccess never looks for a kubeconfig: a user's own may lead to any cluster, with any rights.
func findAccess(kubeconfig string) (access, error) {
	if kubeconfig == "" {
		return accountAccess(serviceAddress(), accountDir)
	}
	a, err := readKubeconfig(kubeconfig)
	if err != nil {
		err = fmt.Errorf("the kubeconfig %s: %w", kubeconfig, err)
	}
	return a, err
}

// serviceAddress returns the API server's, which the kubelet tells every container.
func serviceAddress() string {
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	if host == "" || port == "" {
		return ""
	}
	return net.JoinHostPort(host, port)
}

func accountAccess(address, dir string) (access, error) {
	if address == "" {
		return access{}, errors.New("this server is not in a pod; name a kubeconfig with --kubernetes-config")
	}
	a := access{server: "https://" + address, tls: new(tls.Config), tokenFile: filepath.Join(dir, "token")}
	roots, err := os.ReadFile(filepath.Join(dir, "ca.crt"))
	if err != nil {
		return a, fmt.Errorf("%w; give this pod a service account, with automountServiceAccountToken", err)
	}
	return a, a.trust(roots)
}

func (a *access) trust(roots []byte) error {
	a.tls.RootCAs = x509.NewCertPool()
	if !a.tls.RootCAs.AppendCertsFromPEM(roots) {
		return errors.New("the cluster's certificate authority is not a certificate in PEM form; copy it again")
	}
	return nil
}

// bearer reads the file each time, because the kubelet replaces a token before it expires.
func (a *access) bearer() (string, error) {
	if a.tokenFile == "" {
		return a.token, nil
	}
	token, err := os.ReadFile(a.tokenFile)
	if err != nil {
		return "", fmt.Errorf("read the token for Kubernetes: %w", err)
	}
	return strings.TrimSpace(string(token)), nil
}
