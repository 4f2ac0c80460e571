package local

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/wakeful/wakeful/internal/guest/jail"
	"github.com/wakeful/wakeful/internal/guest/trust"
	"github.com/wakeful/wakeful/internal/guest/tun"
)

// trustDir is the part of a sandbox's folder that holds its own copies of the host's trust stores.
const trustDir = "trust"

// addNetwork gives a jail the files by which programs find the guest's resolver, and trust stores
// that the guest can write to.
func (p *Provider) addNetwork(plan *jail.Plan, f folder) error {
	if p.transparent {
		plan.Files[resolverSettings] = "nameserver " + tun.Nameserver.String() + "\n"
	}
	if plan.Overlay != nil {
		return nil // the image's own stores are writable
	}
	plan.Files["/etc/nsswitch.conf"] = strings.Replace(plan.Files["/etc/nsswitch.conf"], "hosts: files\n", "hosts: files dns\n", 1)

	// The guest adds to a bundle, and writes a keystore anew.
	stores := map[string][]byte{}
	for _, path := range trust.JavaStores(p.cfg.searchPath()) {
		stores[path] = nil
	}
	for _, path := range trust.RealPaths(trust.BundlePaths) {
		stores[path], _ = os.ReadFile(path) // a bundle that the server cannot read has no roots to offer
	}
	if err := errors.Join(os.RemoveAll(f.path(trustDir)), os.Mkdir(f.path(trustDir), 0o755)); err != nil {
		return err
	}
	for path, content := range stores {
		if !shows(plan, path) {
			continue
		}
		own := filepath.Join(f.path(trustDir), strconv.Itoa(len(plan.Private)))
		// Anyone may write, because the jail's user may not be the server's. Nobody else can enter the folder above.
		if err := errors.Join(os.WriteFile(own, content, 0o666), os.Chmod(own, 0o666)); err != nil {
			return err
		}
		plan.Private = append(plan.Private, jail.Mount{Source: own, Target: path})
	}
	return nil
}

const resolverSettings = "/etc/resolv.conf"

// shows reports whether a jail has a host's file inside a folder that it is shown.
func shows(plan *jail.Plan, path string) bool {
	isHidden := slices.ContainsFunc(plan.Hidden, func(dir string) bool { return within(path, dir) })
	return !isHidden && slices.ContainsFunc(plan.Shown, func(m jail.Mount) bool { return path != m.Target && within(path, m.Target) })
}
