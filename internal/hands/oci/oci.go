// Package oci unpacks a container image into a folder, from a registry or a file.
// It needs no root: one user owns all the files, and devices are left out. Nothing
// in an image can make it write outside that folder.
package oci

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

const maxDocument = 4 << 20

// A Config is what an image says of how to run in it.
type Config struct {
	Env []string
}

// An Owner is the one of every file.
type Owner struct{ UID, GID int }

// IsFile reports whether a source names a file, and not an image in a registry.
func IsFile(source string) bool {
	return filepath.IsAbs(source) || strings.HasPrefix(source, ".") ||
		slices.ContainsFunc([]string{".tar", ".tar.gz", ".tgz", ".tar.zst"}, func(suffix string) bool { return strings.HasSuffix(source, suffix) })
}

// Unpack fills dir, which must not exist, with an image for this machine's Linux.
// It uses dir+".tmp" meanwhile. A file may be what docker save writes, an OCI
// layout, or a plain root file system, each as a tar that may be compressed.
func Unpack(ctx context.Context, source, dir string, o Owner) (Config, error) {
	if IsFile(source) {
		return unpackFile(ctx, source, dir, o)
	}
	r, err := parseReference(source)
	if err != nil {
		return Config{}, err
	}
	var top manifest
	if err := readJSON(&top)(r.get(ctx, "manifests", r.version)); err != nil {
		return Config{}, err
	}
	return unpackImage(ctx, top, r.get, dir, o)
}

type descriptor struct {
	Digest   string
	Platform *platform
}

type platform struct{ OS, Architecture string }

func (p *platform) fits() bool {
	return p == nil || cmp.Or(p.OS, "linux") == "linux" && cmp.Or(p.Architecture, runtime.GOARCH) == runtime.GOARCH
}

// A manifest is an image's, or an index of several.
type manifest struct {
	Manifests []descriptor
	Config    descriptor
	Layers    []descriptor
}

// A getter opens one of the "manifests" or "blobs".
type getter func(ctx context.Context, kind, name string) (io.ReadCloser, error)

func unpackImage(ctx context.Context, m manifest, get getter, dir string, o Owner) (Config, error) {
	for depth := 0; m.Manifests != nil; depth++ {
		i := slices.IndexFunc(m.Manifests, func(d descriptor) bool { return d.Platform.fits() })
		if i < 0 || depth == 4 {
			return Config{}, fmt.Errorf("it has no image for linux/%s", runtime.GOARCH)
		}
		digest := m.Manifests[i].Digest
		m = manifest{}
		if err := readJSON(&m)(get(ctx, "manifests", digest)); err != nil {
			return Config{}, err
		}
	}
	if m.Config.Digest == "" {
		return Config{}, errors.New("its manifest is not that of an OCI image or a Docker one of version 2")
	}
	var image struct {
		platform
		Config Config
	}
	if err := readJSON(&image)(get(ctx, "blobs", m.Config.Digest)); err != nil {
		return Config{}, err
	}
	if !image.fits() {
		return Config{}, fmt.Errorf("it is for %.20s/%.20s, and this is linux/%s", image.OS, image.Architecture, runtime.GOARCH)
	}
	u, err := newUnpacker(dir, o)
	if err != nil {
		return Config{}, err
	}
	defer u.root.Close()
	for i, layer := range m.Layers {
		body, err := get(ctx, "blobs", layer.Digest)
		if err == nil {
			err = errors.Join(u.apply(ctx, body), body.Close())
		}
		if err != nil {
			return Config{}, fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	return image.Config, nil
}

func readJSON(into any) func(io.ReadCloser, error) error {
	return func(body io.ReadCloser, err error) error {
		if err != nil {
			return err
		}
		defer body.Close()
		data, err := io.ReadAll(io.LimitReader(body, maxDocument+1))
		if len(data) > maxDocument {
			return fmt.Errorf("a manifest is over the limit of %d MiB", maxDocument>>20)
		}
		return cmp.Or(err, json.Unmarshal(data, into))
	}
}

func unpackFile(ctx context.Context, source, dir string, o Owner) (Config, error) {
	file, err := os.Open(source)
	if err != nil {
		return Config{}, err
	}
	defer file.Close()
	outer := dir + ".tmp"
	defer os.RemoveAll(outer)
	u, err := newUnpacker(outer, o)
	if err != nil {
		return Config{}, err
	}
	defer u.root.Close()
	if err := u.apply(ctx, file); err != nil {
		return Config{}, err
	}

	// Docker's own manifest names paths, and a layout's names digests.
	get := func(_ context.Context, _, name string) (io.ReadCloser, error) {
		hash, isDigest := strings.CutPrefix(name, "sha256:")
		if !isDigest {
			return u.root.Open(name)
		}
		blob, err := u.root.Open("blobs/sha256/" + hash)
		return verified(blob, name), err
	}
	var m manifest
	var saved []struct {
		Config string
		Layers []string
	}
	if readJSON(&saved)(u.root.Open("manifest.json")) == nil && len(saved) > 0 {
		m.Config.Digest = saved[0].Config
		if len(saved) > 1 {
			return Config{}, fmt.Errorf("it holds %d images; save one in each file", len(saved))
		}
		for _, layer := range saved[0].Layers {
			m.Layers = append(m.Layers, descriptor{Digest: layer})
		}
	} else if readJSON(&m)(u.root.Open("index.json")) != nil || m.Manifests == nil {
		return Config{}, os.Rename(outer, dir)
	}
	return unpackImage(ctx, m, get, dir, o)
}

// verified returns a reader that fails at its end unless it has given the digest's bytes.
func verified(body io.ReadCloser, digest string) io.ReadCloser {
	return &verifier{body, digest, sha256.New()}
}

type verifier struct {
	io.ReadCloser
	digest string
	sum    hash.Hash
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.ReadCloser.Read(p)
	v.sum.Write(p[:n])
	if errors.Is(err, io.EOF) && fmt.Sprintf("sha256:%x", v.sum.Sum(nil)) != v.digest {
		err = fmt.Errorf("its content does not have the digest %.80s", v.digest)
	}
	return n, err
}
