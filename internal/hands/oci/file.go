package oci

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var tarSuffixes = []string{".tar", ".tar.gz", ".tgz", ".tar.zst"}

// IsFile reports whether a source names a file, and not an image in a registry.
func IsFile(source string) bool {
	return filepath.IsAbs(source) || strings.HasPrefix(source, ".") ||
		slices.ContainsFunc(tarSuffixes, func(suffix string) bool { return strings.HasSuffix(source, suffix) })
}

// unpackFile extracts a tar file, and then tells from its content what kind it is.
func unpackFile(ctx context.Context, source, dir string, o Options) (Config, error) {
	file, err := os.Open(source)
	if err != nil {
		return Config{}, err
	}
	defer file.Close()
	extracted := dir + ".tmp"
	defer os.RemoveAll(extracted)
	u, err := newUnpacker(extracted, o)
	if err != nil {
		return Config{}, err
	}
	defer u.root.Close()
	if err := u.apply(ctx, file); err != nil {
		return Config{}, err
	}
	store := folderStore{u.root}

	var saved []savedImage
	if readJSON(ctx, store.manifest, "manifest.json", &saved) == nil && len(saved) > 0 {
		if len(saved) > 1 {
			return Config{}, fmt.Errorf("it holds %d images; save one in each file", len(saved))
		}
		return unpackImage(ctx, store, saved[0].manifest(), dir, o)
	}
	var index manifest
	if readJSON(ctx, store.manifest, "index.json", &index) == nil && index.Manifests != nil {
		return unpackImage(ctx, store, index, dir, o)
	}
	return Config{}, os.Rename(extracted, dir) // a plain root file system
}

// A savedImage is an entry in the manifest that docker save writes. It names paths.
type savedImage struct {
	Config string
	Layers []string
}

func (s savedImage) manifest() manifest {
	m := manifest{Config: descriptor{Digest: s.Config}}
	for _, layer := range s.Layers {
		m.Layers = append(m.Layers, descriptor{Digest: layer})
	}
	return m
}

// A folderStore is an extracted tar file. It opens a part by its path or its digest.
type folderStore struct{ root *os.Root }

func (s folderStore) manifest(ctx context.Context, name string) (io.ReadCloser, error) {
	return s.blob(ctx, name)
}

func (s folderStore) blob(_ context.Context, name string) (io.ReadCloser, error) {
	hex, isDigest := strings.CutPrefix(name, "sha256:")
	if !isDigest {
		return s.root.Open(name)
	}
	file, err := s.root.Open("blobs/sha256/" + hex)
	if err != nil {
		return nil, err
	}
	return &verifier{ReadCloser: file, digest: name, sum: sha256.New()}, nil
}

// A verifier is a reader that fails at its end unless its content has the digest.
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
