package local

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/guest/guard"
	"github.com/wakeful/wakeful/internal/guest/jail"
	"github.com/wakeful/wakeful/internal/guest/mnt"
	"github.com/wakeful/wakeful/sandbox/local/internal/instance"
)

// privateDirs maps the writable parts of a sandbox's folder to their paths inside.
var privateDirs = map[string]string{"workspace": "/workspace", "home": "/home/agent", "tmp": "/tmp", "run": "/run/wakeful"}

// systemFiles lists, as patterns, what a sandbox sees of the host. /etc is named
// piece by piece because it is full of credentials, such as pip.conf and npmrc.
// [Provider.addProgramSettings] adds the files that are as the distribution shipped them.
var systemFiles = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32",

	"/etc/alternatives", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/ld-musl-*.path",
	"/etc/os-release", "/etc/debian_version", "/etc/localtime", "/etc/timezone", "/etc/locale.alias",
	"/etc/protocols", "/etc/services", "/etc/mime.types", "/etc/magic", "/etc/terminfo", "/etc/fonts", "/etc/groff",

	"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/ca-certificates/extracted",
	"/etc/pki/ca-trust/extracted", "/etc/pki/java/cacerts", "/etc/pki/tls/cert.pem", "/etc/pki/tls/openssl.cnf",
	"/etc/pki/tls/certs/ca-bundle.crt", "/etc/crypto-policies",

	"/etc/python3*", "/etc/perl", "/etc/java*", "/etc/maven/m2.conf", "/etc/maven/logging",
	"/etc/php/*/cli", "/etc/php/*/mods-available", "/etc/R", "/etc/texmf",
}

// credentialPaths lists, as patterns, the places within systemFiles that may hold credentials.
var credentialPaths = []string{
	"/usr/etc", "/usr/local/etc", "/usr/home", "/usr/lib/node_modules/npm/npmrc", "/usr/local/lib/node_modules/npm/npmrc",
	"/usr/pip.conf", "/usr/local/pip.conf", "/etc/java*/management", "/etc/R/Renviron.site",
}

var systemPath = []string{
	"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin", "/usr/local/go/bin",
}

const (
	hostname = "sandbox"

	// limitsScript holds what applies to commands and not to the guest. Bash
	// reads it through BASH_ENV as each of the guest's shells starts.
	limitsScript = jail.OwnDir + "/limits.sh"
)

// plan describes the jail of the sandbox in f. It looks at the host anew each
// time, since packages come and go while a server runs.
func (p *Provider) plan(f folder, r *recipe) jail.Plan {
	plan := jail.Plan{
		Hostname:   hostname,
		Hidden:     p.cfg.hidden(),
		Tasks:      uint64(p.cfg.Processes + guest.Threads),
		SharedSize: p.cfg.Memory / 2,
		Links:      map[string]string{},
		Files:      map[string]string{limitsScript: p.commandLimits()},
	}
	shown := p.cfg.Mounts
	if r.image == nil {
		shown = slices.Concat(expand(systemFiles), shown)
		plan.Links = map[string]string{"/etc/mtab": "/proc/self/mounts", "/var/tmp": "/tmp"}
		maps.Copy(plan.Files, commonFiles)
		maps.Copy(plan.Files, map[string]string{
			"/etc/passwd": fmt.Sprintf("root:x:0:0::/:/bin/false\nagent:x:%d:%[1]d::%s:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n",
				jail.ID, privateDirs["home"]),
			"/etc/group":         fmt.Sprintf("root:x:0:\nagent:x:%d:\nnogroup:x:65534:\n", jail.ID),
			"/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
			limitsScript:         noApt + p.commandLimits(),
		})
	}
	for name, target := range privateDirs {
		plan.Private = append(plan.Private, jail.Mount{Source: f.path(name), Target: target})
	}
	plan.Private = append(plan.Private, jail.Mount{Source: f.path("workspace"), Target: mnt.User})
	for _, path := range shown {
		source, err := filepath.EvalSymlinks(path)
		if err != nil {
			continue // a dangling link, or a folder that has gone since start-up
		}
		// Links stay links, since programs read them: /etc/localtime for the
		// zone's name, a toolchain's own path to find its files.
		if source != path {
			plan.Links[path] = source
		}
		if path == "/usr" || !within(source, "/usr") || slices.Contains(p.cfg.Mounts, path) {
			plan.Shown = append(plan.Shown, jail.Mount{Source: source, Target: source})
		}
	}
	r.addTo(&plan, f)
	if r.image == nil {
		p.addProgramSettings(&plan)
	}
	return plan
}

// commonFiles holds the files that every sandbox's root file system has.
var commonFiles = map[string]string{
	"/etc/hostname":  hostname + "\n",
	"/etc/hosts":     "127.0.0.1 localhost " + hostname + "\n::1 localhost\n",
	"/etc/gitconfig": guest.GitConfig,
}

// noApt makes apt explain why it cannot work. The real apt would only complain about locks.
const noApt = `apt-get() {
  echo "apt cannot work here: this sandbox has the host's own system, read-only. Its operator can give it a writable one with --sandbox-image." >&2
  return 100
}
apt() { apt-get; }
`

func (p *Provider) commandLimits() string {
	// When memory runs out, the kernel is to pick a command and not the guest.
	script := "unset BASH_ENV\necho 1000 >/proc/self/oom_score_adj\n"
	// A ulimit fails only where the server's own limit is lower already.
	script += fmt.Sprintf("ulimit -u %d 2>/dev/null\n", p.cfg.Processes)
	script += fmt.Sprintf("ulimit -f %d 2>/dev/null\n", (p.cfg.WorkspaceSize-1)>>10+1)
	if len(p.cgroups) == 0 {
		// Not ulimit -v: Go, Node and Java reserve far more than they use.
		script += fmt.Sprintf("ulimit -d %d 2>/dev/null\n", p.cfg.Memory>>10)
	}
	return script + "true\n"
}

// guestConfig returns the paths and the whole environment that commands get.
func (p *Provider) guestConfig(f folder, r *recipe) guest.Config {
	where := func(name string) string { return privateDirs[name] }
	env := []string{"USER=agent", "BASH_ENV=" + limitsScript}
	path := p.cfg.searchPath()
	cfg := guest.Config{ProxyPort: guest.ProxyPort, SizeLimit: p.cfg.WorkspaceSize, Packages: guest.PackagesDir}
	if len(p.cgroups) == 0 {
		cfg.Memory = p.cfg.Memory
	} else {
		cfg.Cgroup = guard.Cgroup{Events: []string{fdPath(instance.MemoryEventsFD)}, Memory: p.cfg.Memory}
	}
	cfg.SpareCPU = !p.cgroups.sharesCPU()
	cfg.Mnt = mnt.Config{Mounts: r.mounts, Shelf: fdPath(jail.ShelfFD), Root: fdPath(jail.RootFD)}
	switch {
	case p.cfg.Unisolated:
		where = f.path
		env = []string{"TMPDIR=" + f.path("tmp")}
		cfg = guest.Config{Mnt: mnt.Config{Mounts: r.mounts, Shelf: f.path(shelfDir), Bare: true}, Packages: r.layer.path(packagesDir)}
	case r.image != nil:
		env = slices.Concat(r.image.Env, env[1:], []string{"USER=root", guest.WritableSystem})
		path = r.image.searchPath(path)
		cfg.Mnt.Root = ""
		cfg.Watched = []string{changesDir}
	default:
		cfg.RunDirs = p.runDirs()
	}
	if r.layer == "" {
		cfg.Packages = ""
	}
	cfg.Workdir = where("workspace")
	cfg.OwnDir = where("run")
	if !r.building { // a layer keeps what is installed in the system, and no home folder
		cfg.Home = where("home")
		cfg.HomeMounts = p.cfg.mountsBelow(cfg.Home)
	}
	cfg.Watched = append(cfg.Watched, where("workspace"), where("home"), where("tmp"), where("run"))
	cfg.Env = slices.Concat(env, []string{"PATH=" + strings.Join(path, ":"), "HOME=" + where("home"), "LANG=C.UTF-8", "TERM=dumb"}, p.cfg.Env)
	return cfg
}

func (c *Config) searchPath() []string {
	var dirs []string
	for _, mount := range c.Mounts {
		if filepath.Base(mount) != "bin" {
			mount = filepath.Join(mount, "bin")
		}
		if _, err := os.Stat(mount); err == nil {
			dirs = append(dirs, mount)
		}
	}
	return append(dirs, systemPath...)
}

// mountsBelow returns the mounts that lie in a folder, relative to it. The sandbox's home
// folder has some if the server's user is called agent too.
func (c *Config) mountsBelow(dir string) (paths []string) {
	for _, mount := range slices.Concat(c.Mounts, resolve(c.Mounts)) {
		if path, below := strings.CutPrefix(mount, dir+"/"); below {
			paths = append(paths, path)
		}
	}
	return paths
}

// hidden returns the real paths that no shown folder may reveal.
func (c *Config) hidden() []string {
	return resolve(slices.Concat([]string{c.Dir}, c.Hide, expand(credentialPaths), userHome()))
}

// userHome returns the real path of the server's home folder, if it has one.
func userHome() []string {
	home, err := os.UserHomeDir()
	// Some system accounts have /bin or the like for a home.
	if err != nil || slices.Contains(systemPath, home) || slices.Contains(systemFiles, home) {
		return nil
	}
	return resolve([]string{home})
}

func (c *Config) checkMount(path string) error {
	source, err := filepath.EvalSymlinks(path)
	if err != nil {
		return fmt.Errorf("%w; name a folder that exists", err)
	}
	if info, err := os.Stat(source); err != nil || !info.IsDir() {
		return errors.New("it is not a folder; name the folder that holds it")
	}
	if strings.Contains(path, ":") {
		return errors.New("a path with a colon cannot go on PATH; name one folder, which appears at its own path")
	}
	for _, own := range []string{"/proc", "/dev", "/sys", "/etc", privateDirs["workspace"], privateDirs["home"], privateDirs["tmp"], privateDirs["run"]} {
		if within(own, path) || within(own, source) {
			return fmt.Errorf("it would cover the sandbox's own %s; name a folder further down", own)
		}
	}
	secrets := slices.Concat([]string{c.Dir, "/proc", "/dev", "/sys"}, c.Hide, expand(credentialPaths))
	for _, home := range userHome() {
		if within(home, source) {
			return fmt.Errorf("it would show your home folder %s, with its keys; name only the folder that sandboxes need", home)
		}
		if within(home, "/usr") { // the mount that hides the home folder leaves no mount point
			secrets = append(secrets, home)
		}
	}
	for _, secret := range resolve(secrets) {
		if within(source, secret) {
			return fmt.Errorf("sandboxes must not see %s; keep the files elsewhere", secret)
		}
	}
	return nil
}

// within reports whether path is dir or lies below it.
func within(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

func expand(patterns []string) (paths []string) {
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(pattern) // fails only on a malformed pattern
		paths = append(paths, matches...)
	}
	return paths
}

// resolve returns the real paths of the paths that exist.
func resolve(paths []string) (resolved []string) {
	for _, path := range paths {
		if path, err := filepath.EvalSymlinks(path); err == nil {
			resolved = append(resolved, path)
		}
	}
	return resolved
}
