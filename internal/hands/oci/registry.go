package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
)

const manifestTypes = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, " +
	"application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json"

// A repository is one in a registry, with the tag or digest that is wanted.
type repository struct {
	url, version string
	token        string
}

// parseReference reads a name as Docker does. Like Docker, it speaks plain HTTP only to loopback.
func parseReference(reference string) (*repository, error) {
	parts := regexp.MustCompile(`^(?:([\w.-]+\.[\w-]+(?::\d+)?|[\w-]+:\d+|localhost)/)?([a-z0-9][a-z0-9._/-]*)(?::(\w[\w.-]*))?(?:@(sha256:[0-9a-f]{64}))?$`).
		FindStringSubmatch(reference)
	if parts == nil || path.Clean(parts[2]) != parts[2] {
		return nil, errors.New("it is neither an image's name, such as debian:12, nor the path of a tar file")
	}
	base, name := url.URL{Scheme: "https", Host: parts[1]}, parts[2]
	if base.Host == "" || base.Host == "docker.io" {
		base.Host = "registry-1.docker.io"
		if !strings.Contains(name, "/") {
			name = "library/" + name
		}
	}
	if host := base.Hostname(); host == "localhost" || net.ParseIP(host).IsLoopback() {
		base.Scheme = "http"
	}
	return &repository{url: base.String() + "/v2/" + name, version: cmp.Or(parts[4], parts[3], "latest")}, nil
}

func (r *repository) get(ctx context.Context, kind, name string) (io.ReadCloser, error) {
	address := r.url + "/" + kind + "/" + url.PathEscape(name)
	res, err := r.request(ctx, address, r.token)
	if err == nil && res.StatusCode == http.StatusUnauthorized {
		res.Body.Close()
		if err = r.authorize(ctx, res.Header.Get("WWW-Authenticate")); err == nil {
			res, err = r.request(ctx, address, r.token)
		}
	}
	if err != nil {
		return nil, err
	}
	if res.StatusCode != http.StatusOK {
		res.Body.Close()
		return nil, refusal(res)
	}
	if kind == "manifests" && name == r.version && !strings.Contains(name, ":") { // a tag
		return res.Body, nil
	}
	return verified(res.Body, name), nil
}

func (r *repository) request(ctx context.Context, address, token string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", manifestTypes)
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token) // which no redirect to another host gets
	}
	return http.DefaultClient.Do(req)
}

var errPrivate = errors.New("the registry has no such public image; for a private one, name a file that docker save or skopeo has written")

// authorize gets the token that a registry gives to anyone.
func (r *repository) authorize(ctx context.Context, challenge string) error {
	query := url.Values{}
	for _, pair := range regexp.MustCompile(`(\w+)="([^"]*)"`).FindAllStringSubmatch(challenge, -1) {
		query.Set(pair[1], pair[2])
	}
	realm, err := url.Parse(query.Get("realm"))
	if err != nil || !strings.HasPrefix(strings.ToLower(challenge), "bearer ") {
		return errPrivate
	}
	realm.RawQuery = url.Values{"service": query["service"], "scope": query["scope"]}.Encode()
	res, err := r.request(ctx, realm.String(), "")
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		return refusal(res)
	}
	var grant struct {
		Token       string
		AccessToken string `json:"access_token"`
	}
	err = readJSON(&grant)(res.Body, nil)
	r.token = cmp.Or(grant.Token, grant.AccessToken)
	return err
}

func refusal(res *http.Response) error {
	switch res.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound:
		return fmt.Errorf("%w (HTTP %d)", errPrivate, res.StatusCode)
	}
	return fmt.Errorf("the registry answered HTTP %d", res.StatusCode)
}
