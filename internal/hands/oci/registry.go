package oci

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// A repository is an image's place in a registry. Its puller checks every digest.
type repository struct {
	name   name.Repository
	puller *remote.Puller
}

// openRepository logs in to an image's registry, and reads the manifest that the image's name stands for.
func openRepository(ctx context.Context, image string, keychain authn.Keychain) (*repository, manifest, error) {
	var top manifest
	ref, err := parseReference(image)
	if err != nil {
		return nil, top, err
	}
	repo := &repository{name: ref.Context()}
	openTop := func(ctx context.Context, _ string) (io.ReadCloser, error) { return repo.get(ctx, ref) }
	err = WithLogin(ctx, keychain, image, func(login authn.AuthConfig) (err error) {
		auth := authn.Anonymous
		if login != (authn.AuthConfig{}) {
			auth = authn.FromConfig(login)
		}
		repo.puller, err = remote.NewPuller(remote.WithAuth(auth), remote.WithTransport(httpsOnly{remote.DefaultTransport}))
		if err != nil {
			return err
		}
		return readJSON(ctx, openTop, image, &top)
	})
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		switch refusal.StatusCode {
		case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound:
			err = fmt.Errorf("%w; check the image's name and, if it is private, run docker login %s", err, ref.Context().RegistryStr())
		}
	}
	return repo, top, err
}

// parseReference reads an image's name as Docker does.
func parseReference(image string) (name.Reference, error) {
	ref, err := name.ParseReference(image)
	if err != nil || path.Clean(ref.Context().RepositoryStr()) != ref.Context().RepositoryStr() {
		return nil, errors.New("it is neither an image's name, such as debian:12, nor the path of a tar file")
	}
	if isLoopback(&url.URL{Host: ref.Context().RegistryStr()}) {
		return name.ParseReference(image, name.Insecure)
	}
	return ref, nil
}

func (r *repository) manifest(ctx context.Context, digest string) (io.ReadCloser, error) {
	return r.get(ctx, r.name.Digest(digest))
}

func (r *repository) get(ctx context.Context, ref name.Reference) (io.ReadCloser, error) {
	found, err := r.puller.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	return io.NopCloser(bytes.NewReader(found.Manifest)), nil
}

func (r *repository) blob(ctx context.Context, digest string) (io.ReadCloser, error) {
	layer, err := r.puller.Layer(ctx, r.name.Digest(digest))
	if err != nil {
		return nil, err
	}
	return layer.Compressed()
}

// httpsOnly allows plain HTTP to loopback alone, as Docker does. The library would
// also fall back to it for private addresses, and send the login unencrypted.
type httpsOnly struct{ next http.RoundTripper }

func (t httpsOnly) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != "https" && !isLoopback(req.URL) {
		return nil, errors.New("a registry must use HTTPS unless it is on loopback")
	}
	return t.next.RoundTrip(req)
}

func isLoopback(u *url.URL) bool {
	return u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
}
