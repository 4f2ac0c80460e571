package kubernetes

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wakeful/wakeful/internal/format/yamlfile"
)

// A section is one of a kubeconfig's contexts, clusters or users.
type section map[string]yaml.Node

// text returns a value as it was typed, even if it looks like a number.
func (s section) text(key string) string {
	if node := s[key]; node.ShortTag() != "!!null" {
		return strings.TrimSpace(node.Value)
	}
	return ""
}

// sets reports whether a key has any value but an empty one or false.
func (s section) sets(key string) bool {
	return len(s[key].Content) > 0 || s.text(key) != "" && !strings.EqualFold(s.text(key), "false")
}

// path returns a file's, which may be relative to the kubeconfig's folder.
func (s section) path(key, dir string) string {
	if path := s.text(key); path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, s.text(key))
}

// content returns what is given in place or as a file, or nil.
func (s section) content(key, dir string) (content []byte, err error) {
	if data := s.text(key + "-data"); data != "" {
		if content, err = base64.StdEncoding.DecodeString(data); err != nil {
			return nil, fmt.Errorf("%s-data is not base64; copy it again from kubectl config view --minify --flatten", key)
		}
	} else if path := s.path(key, dir); path != "" {
		if content, err = os.ReadFile(path); err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
	}
	return content, nil
}

// unsupported lists the keys that would change who or how we ask, so must not be ignored.
var unsupported = []string{"exec", "auth-provider", "username", "as", "as-groups", "proxy-url", "insecure-skip-tls-verify"}

// currentContext returns the cluster and the user that it names.
func currentContext(text []byte) (cluster, user section, _ error) {
	type entry struct {
		Name                   string
		Context, Cluster, User section
	}
	var file struct {
		Current                   string `yaml:"current-context"`
		Contexts, Clusters, Users []entry
	}
	root, err := yamlfile.Parse(text)
	if err != nil {
		return nil, nil, err
	}
	if root == nil || root.Decode(&file) != nil { // whose error may quote a secret
		return nil, nil, errors.New("it must have lists of contexts, clusters and users, as kubectl config view --minify --flatten prints")
	}
	named := func(entries []entry, name string) entry {
		if i := slices.IndexFunc(entries, func(e entry) bool { return e.Name == name }); i >= 0 {
			return entries[i]
		}
		return entry{}
	}
	current := named(file.Contexts, file.Current).Context
	cluster = named(file.Clusters, current.text("cluster")).Cluster
	user = named(file.Users, current.text("user")).User
	if cluster == nil || user == nil {
		return nil, nil, errors.New("it has no current context with a cluster and a user; choose one with kubectl config use-context")
	}
	for _, key := range unsupported {
		if cluster.sets(key) || user.sets(key) {
			return nil, nil, fmt.Errorf("%s is not supported; use a certificate authority, and a token, a tokenFile or a client certificate", key)
		}
	}
	return cluster, user, nil
}

func readKubeconfig(path string) (a access, _ error) {
	text, err := yamlfile.Read(path)
	if err != nil {
		return a, err
	}
	cluster, user, err := currentContext(text)
	if err != nil {
		return a, err
	}
	dir := filepath.Dir(path)
	a = access{
		server: strings.TrimSuffix(cluster.text("server"), "/"), tls: &tls.Config{ServerName: cluster.text("tls-server-name")},
		token: user.text("token"), tokenFile: user.path("tokenFile", dir),
	}
	if u, err := url.Parse(a.server); err != nil || u.Scheme != "https" || u.Host == "" || u.User != nil {
		return a, errors.New("its server must be an https:// URL with no login")
	}
	roots, err := cluster.content("certificate-authority", dir)
	if roots != nil {
		err = a.trust(roots)
	}
	certificate, noCertificate := user.content("client-certificate", dir)
	key, noKey := user.content("client-key", dir)
	switch err = errors.Join(err, noCertificate, noKey); {
	case err != nil:
		return a, err
	case certificate != nil || key != nil:
		pair, err := tls.X509KeyPair(certificate, key)
		if err != nil {
			return a, fmt.Errorf("its client-certificate and client-key are not a pair: %w", err)
		}
		a.tls.Certificates = []tls.Certificate{pair}
	case a.token == "" && a.tokenFile == "":
		return a, errors.New("its user has no token, tokenFile or client-certificate; give it one")
	}
	return a, nil
}
