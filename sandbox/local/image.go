package local

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/guest/jail"
	"github.com/wakeful/wakeful/internal/hands/oci"
)

// Host is the entry in [Config.Images] that means this machine's own system, read-only.
const Host = "host"

const (
	imagePrefix = "image-" // no sandbox id has a hyphen
	// completeFile is written last, so a folder that has it has the rest.
	completeFile = "whole"
)

// An image is a container image that has been unpacked.
type image struct {
	oci.Config
	ID   string // of this unpacking
	root string
}

// Images implements [sandbox.Imager].
func (p *Provider) Images() []string { return slices.Clone(p.cfg.Images) }

func (p *Provider) openImages(ctx context.Context) error {
	p.images = map[string]*image{}
	for _, name := range p.cfg.Images {
		if name == Host {
			continue
		}
		if p.cfg.Unisolated {
			return errors.New("--sandbox-image needs isolation; leave it out, or use --sandbox local")
		}
		var err error
		if p.images[name], err = p.openImage(ctx, name); err == nil {
			err = p.tryCommand(ctx, name)
		}
		if err != nil && strings.Contains(err.Error(), jail.OverlayRefused) {
			err = fmt.Errorf("%w; keep --data on a file system that has extended attributes and is no overlay itself, such as ext4 or XFS", err)
		} else if err != nil && p.images[name] != nil {
			err = fmt.Errorf("%w; an image must have bash", err)
		}
		if err != nil {
			return fmt.Errorf("--sandbox-image %s: %w", name, err)
		}
	}
	return nil
}

// openImage unpacks an image unless that has been done. A file is unpacked again when it changes.
func (p *Provider) openImage(ctx context.Context, name string) (*image, error) {
	key := name
	if oci.IsFile(name) {
		info, err := os.Stat(name)
		if err != nil {
			return nil, err
		}
		key = fmt.Sprint(name, info.Size(), info.ModTime().UnixNano())
	}
	f := folder(filepath.Join(p.cfg.Dir, fmt.Sprintf("%s%.8x", imagePrefix, sha256.Sum256([]byte(key)))))
	img := &image{root: f.path("root")}
	if json.Unmarshal([]byte(readText(f.path(completeFile))), img) == nil {
		return img, nil
	}
	err := errors.Join(os.RemoveAll(string(f)), os.Mkdir(string(f), 0o700))
	if err == nil {
		uid, gid := jail.Owner()
		img.ID = strings.ToLower(newInstance()[:10])
		img.Config, err = oci.Unpack(ctx, name, img.root, oci.Options{UID: uid, GID: gid, Keychain: p.cfg.Keychain})
	}
	if err == nil {
		err = img.adapt()
	}
	if err == nil {
		err = f.markComplete(img)
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(string(f)))
	}
	return img, nil
}

// markComplete syncs the folder to disk, and then writes completeFile.
func (f folder) markComplete(content any) error {
	data, err := json.Marshal(content)
	err = cmp.Or(err, syncDisk(string(f)))
	if err != nil {
		return err
	}
	return os.WriteFile(f.path(completeFile), data, 0o600)
}

// singleUserFiles lets the package managers of Debian's family work for a root that has
// no capabilities and no other user to become.
var singleUserFiles = map[string]string{
	"/etc/apt/apt.conf.d/00wakeful": "APT::Sandbox::User \"root\";\nAcquire::https::CAInfo \"" + privateDirs["run"] + "/ca-bundle.pem\";\n",
	"/etc/dpkg/dpkg.cfg.d/wakeful":  "force-unsafe-io\n",
}

// adapt gives an image what a container's runtime would.
func (img *image) adapt() error {
	root, err := os.OpenRoot(img.root)
	if err != nil {
		return err
	}
	defer root.Close()
	uid, gid := jail.Owner()
	for _, dir := range []string{"proc", "dev", "etc", jail.OwnDir[1:]} { // the jail relies on these being no links
		if info, absent := root.Lstat(dir); absent != nil || !info.IsDir() {
			err = errors.Join(err, root.RemoveAll(dir), root.Mkdir(dir, 0o755), root.Lchown(dir, uid, gid))
		}
	}
	for _, files := range []map[string]string{commonFiles, singleUserFiles} {
		for path, content := range files {
			if _, absent := root.Stat(filepath.Dir(path[1:])); absent == nil {
				err = errors.Join(err, root.RemoveAll(path[1:]), root.WriteFile(path[1:], []byte(content), 0o644), root.Lchown(path[1:], uid, gid))
			}
		}
	}
	return err
}

// searchPath replaces the system's part of path with the image's own PATH.
func (img *image) searchPath(path []string) []string {
	for _, v := range img.Env {
		if own, ok := strings.CutPrefix(v, "PATH="); ok {
			return append(path[:len(path)-len(systemPath)], own)
		}
	}
	return path
}
