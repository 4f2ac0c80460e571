// Package oci unpacks a container image into a folder, from a registry or a file.
//
// It needs no root: one user owns all the files, and devices are left out. Nothing
// in an image can make it write outside that folder. A symbolic link in an image is
// followed as a container would follow it, with the folder as the root.
package oci

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"

	"github.com/google/go-containerregistry/pkg/authn"
)

const (
	maxDocument   = 4 << 20 // the size of a manifest or an image's configuration
	maxIndexDepth = 4       // how deeply indexes may be nested
)

// A Config holds the settings of an image that apply to commands.
type Config struct {
	Env []string
}

// Options say how to unpack an image.
type Options struct {
	// UID and GID own every file.
	UID, GID int

	// Keychain holds the logins for private registries. It may be nil.
	Keychain authn.Keychain
}

// Unpack fills dir, which must not exist, with an image for this machine's Linux.
//
// The source is an image's name or the path of a tar file, which may be compressed.
// The file may hold what docker save writes, an OCI layout, or a plain root file
// system. While it reads a file, Unpack also uses the folder dir+".tmp".
func Unpack(ctx context.Context, source, dir string, o Options) (Config, error) {
	if IsFile(source) {
		return unpackFile(ctx, source, dir, o)
	}
	repo, top, err := openRepository(ctx, source, o.Keychain)
	if err != nil {
		return Config{}, err
	}
	return unpackImage(ctx, repo, top, dir, o)
}

// A contentStore opens the parts of an image by the names that its manifests give them.
type contentStore interface {
	manifest(ctx context.Context, name string) (io.ReadCloser, error)
	blob(ctx context.Context, name string) (io.ReadCloser, error)
}

// A manifest describes one image or, if Manifests is set, is an index of several.
type manifest struct {
	Manifests []descriptor
	Config    descriptor
	Layers    []descriptor
}

type descriptor struct {
	Digest   string
	Platform *platform
}

type platform struct{ OS, Architecture string }

// runsHere reports whether the platform matches this machine. A missing platform or field
// matches.
func (p *platform) runsHere() bool {
	return p == nil || cmp.Or(p.OS, "linux") == "linux" && cmp.Or(p.Architecture, runtime.GOARCH) == runtime.GOARCH
}

func unpackImage(ctx context.Context, store contentStore, top manifest, dir string, o Options) (Config, error) {
	m, err := selectImage(ctx, store, top)
	if err != nil {
		return Config{}, err
	}
	var image struct {
		platform
		Config Config
	}
	if err := readJSON(ctx, store.blob, m.Config.Digest, &image); err != nil {
		return Config{}, err
	}
	if !image.runsHere() {
		return Config{}, fmt.Errorf("it is for %.20s/%.20s, and this is linux/%s", image.OS, image.Architecture, runtime.GOARCH)
	}
	u, err := newUnpacker(dir, o)
	if err != nil {
		return Config{}, err
	}
	defer u.root.Close()
	for i, layer := range m.Layers {
		body, err := store.blob(ctx, layer.Digest)
		if err == nil {
			err = errors.Join(u.apply(ctx, body), body.Close())
		}
		if err != nil {
			return Config{}, fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	return image.Config, nil
}

// selectImage follows indexes down to the manifest for this machine.
func selectImage(ctx context.Context, store contentStore, m manifest) (manifest, error) {
	for depth := 0; m.Manifests != nil; depth++ {
		i := slices.IndexFunc(m.Manifests, func(d descriptor) bool { return d.Platform.runsHere() })
		if i < 0 || depth == maxIndexDepth {
			return m, fmt.Errorf("it has no image for linux/%s", runtime.GOARCH)
		}
		var next manifest
		if err := readJSON(ctx, store.manifest, m.Manifests[i].Digest, &next); err != nil {
			return m, err
		}
		m = next
	}
	if m.Config.Digest == "" {
		return m, errors.New("its manifest is not that of an OCI image or a Docker one of version 2")
	}
	return m, nil
}

func readJSON(ctx context.Context, open func(context.Context, string) (io.ReadCloser, error), name string, into any) error {
	body, err := open(ctx, name)
	if err != nil {
		return err
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, maxDocument+1))
	if err != nil {
		return err
	}
	if len(data) > maxDocument {
		return fmt.Errorf("a manifest is over the limit of %d MiB", maxDocument>>20)
	}
	return json.Unmarshal(data, into)
}
