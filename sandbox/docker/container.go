package docker

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/guest/guard"
	"github.com/wakeful/wakeful/internal/guest/mnt"
	"github.com/wakeful/wakeful/internal/guest/tun"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/docker/internal/inside"
)

const (
	serverLabel = "wakeful.server"

	stateVolume   = "state"
	workdirVolume = "workspace"
)

var (
	// The set-up needs these, and gives them up before any command runs.
	setupCapabilities = []string{"CHOWN", "SETUID", "SETGID", "SETPCAP"}
	// Package managers need these.
	buildCapabilities = []string{"CHOWN", "SETUID", "SETGID", "DAC_OVERRIDE", "FOWNER", "FSETID"}
)

// container describes a sandbox's container to the engine.
func (p *Provider) container(spec sandbox.Spec, image string, building bool) client.ContainerCreateOptions {
	cfg := p.guestConfig(spec, building)
	encoded, _ := json.Marshal(cfg) // which holds only numbers and text
	capabilities := setupCapabilities
	if building {
		capabilities = buildCapabilities
	}
	options := client.ContainerCreateOptions{
		Name: p.name(spec.ID),
		Config: &container.Config{
			Image:       image,
			Entrypoint:  []string{inside.GuestPath},
			Cmd:         []string{inside.AsSetup},
			User:        "0:0",
			WorkingDir:  "/",
			Hostname:    "sandbox",
			Env:         []string{inside.ConfigVariable + "=" + string(encoded)},
			Labels:      p.labels(),
			Healthcheck: &container.HealthConfig{Test: []string{"NONE"}}, // an image's own health check would run as root
		},
		HostConfig: &container.HostConfig{
			NetworkMode:    "none",
			ReadonlyRootfs: !building && len(cfg.Links) == 0,
			Init:           new(false),
			Runtime:        p.cfg.Runtime,
			CapDrop:        []string{"ALL"},
			CapAdd:         capabilities,
			SecurityOpt:    []string{"no-new-privileges"},
			Resources:      p.limits(),
			ShmSize:        p.cfg.Memory / 2,
			Mounts:         p.mounts(spec),
			Tmpfs:          map[string]string{inside.LinkDir: "mode=0750,size=64k"},
			LogConfig:      container.LogConfig{Type: "json-file", Config: map[string]string{"max-size": "1m"}},
		},
	}
	if !building { // a layer must not keep the proxy's authority
		p.addNetwork(options.HostConfig)
	}
	return options
}

// addNetwork gives a container a writable copy of its image's trust stores, which goes when the
// container does, and what the set-up needs to make the guest the default route.
func (p *Provider) addNetwork(host *container.HostConfig) {
	stores := mount.Mount{Type: mount.TypeVolume, Target: inside.TrustDir, VolumeOptions: &mount.VolumeOptions{Labels: p.labels()}}
	host.Mounts = append(host.Mounts, stores)
	if !p.transparent {
		return
	}
	host.CapAdd = append(slices.Clone(host.CapAdd), "NET_ADMIN")
	host.Devices = []container.DeviceMapping{{PathOnHost: tun.Path, PathInContainer: tun.Path, CgroupPermissions: "rw"}}
	host.DNS = []netip.Addr{tun.Nameserver}
	host.DNSSearch = []string{"."} // none
}

func (p *Provider) labels() map[string]string { return map[string]string{serverLabel: p.serverID} }

func (p *Provider) limits() container.Resources {
	fileSize := max(p.cfg.WorkspaceSize, 1<<20)
	return container.Resources{
		Memory:     p.cfg.Memory,
		MemorySwap: p.cfg.Memory, // which counts memory and swap together
		NanoCPUs:   int64(p.cfg.CPUs * 1e9),
		PidsLimit:  new(int64(p.cfg.Processes + guest.Threads)),
		Ulimits: []*container.Ulimit{
			{Name: "core", Soft: 0, Hard: 0},
			{Name: "fsize", Soft: fileSize, Hard: fileSize},
		},
	}
}

func (p *Provider) mounts(spec sandbox.Spec) []mount.Mount {
	mounts := []mount.Mount{
		p.mount(p.programVolume(), inside.GuestDir, true),
		p.mount(p.name(spec.ID, stateVolume), inside.StateDir, false),
		p.mount(p.name(spec.ID, workdirVolume), inside.Workdir, false),
		p.mount(p.name(spec.ID, workdirVolume), mnt.User, false),
		p.mount(p.name(spec.ID, "home"), inside.Home, false),
		p.mount(p.name(spec.ID, "tmp"), "/tmp", false),
		p.mount(p.name(spec.ID, "run"), inside.OwnDir, false),
	}
	for _, m := range spec.Mounts { // once for the guest, and once for commands
		volume := p.name(spec.ID, "mnt", digest(m.Name))
		mounts = append(mounts,
			p.mount(volume, path.Join(inside.ShelfDir, m.Name), false),
			p.mount(volume, path.Join(mnt.Dir, m.Name), !m.Writable))
	}
	return mounts
}

func (p *Provider) mount(volume, target string, readOnly bool) mount.Mount {
	return mount.Mount{
		Type:          mount.TypeVolume,
		Source:        volume,
		Target:        target,
		ReadOnly:      readOnly,
		VolumeOptions: &mount.VolumeOptions{NoCopy: true, Labels: p.labels()},
	}
}

func (p *Provider) guestConfig(spec sandbox.Spec, building bool) inside.Config {
	env := []string{
		"USER=agent", "HOME=" + inside.Home, "LANG=C.UTF-8", "TERM=dumb",
		"BASH_ENV=" + path.Join(inside.GuestDir, limitsFile),
		"GIT_CONFIG_SYSTEM=" + path.Join(inside.GuestDir, gitFile),
	}
	if building {
		env = append(env, guest.WritableSystem)
	}
	cfg := guest.Config{
		Workdir:   inside.Workdir,
		OwnDir:    inside.OwnDir,
		Env:       append(env, p.cfg.Env...),
		Grace:     p.cfg.Grace,
		ProxyPort: guest.ProxyPort,
		OwnSystem: !building,
		SizeLimit: p.cfg.WorkspaceSize,
		Watched:   append(slices.Clone(inside.WritableDirs), inside.TrustDir),
		Mnt:       mnt.Config{Mounts: spec.Mounts},
		Cgroup: guard.Cgroup{
			Events: []string{"/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"},
			Memory: p.cfg.Memory,
		},
	}
	if !building { // a layer keeps what is installed in the system, and no home folder
		cfg.Home = inside.Home
	}
	if spec.Layer != "" {
		cfg.Packages = guest.PackagesDir
	}
	// The guest creates the links that lie in volumes. The set-up creates the others,
	// and needs a writable root for that.
	return inside.Config{Config: cfg, Building: building, Links: slices.DeleteFunc(slices.Clone(spec.Links), inVolume)}
}

func inVolume(file string) bool {
	within := func(dir string) bool { return strings.HasPrefix(file, dir+"/") }
	return within(mnt.User) || slices.ContainsFunc(inside.WritableDirs, within)
}

func digest(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }
