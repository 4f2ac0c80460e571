package guest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// homeBins lists the folders of the home folder that go on PATH. pip and npm share the first.
var homeBins = []string{".local/bin", "bin", "go/bin", ".cargo/bin", gemHome + "/bin"}

const gemHome = ".local/share/gem"

// npmMarker keeps the folder above it in place through restores. Without that folder,
// npm ls -g fails.
const npmMarker = ".local/lib/.keep"

// unsavedHome lists what checkpoints leave out of the home folder. CACHEDIR.TAG is no guide,
// since uv puts one in every tool that it installs.
var unsavedHome = []string{
	".pki", // trusts this server's proxy, which need not be a fork's or an import's
	npmMarker,

	".cache", ".npm", ".nvm/.cache", ".bun/install/cache", ".yarn/berry/cache", ".local/share/pnpm/store",
	"go/pkg", ".config/go/telemetry",
	".cargo/registry", ".cargo/git", ".cargo/.global-cache", ".cargo/.package-cache", ".cargo/.package-cache-mutate",
	".rustup/downloads", ".rustup/tmp",
	gemHome + "/cache", gemHome + "/specs", ".bundle/cache",
	".m2/repository", ".gradle/caches", ".gradle/daemon", ".nuget/packages",

	// Agent programs resume without these.
	".claude/shell-snapshots",
	".codex/logs_2.sqlite", ".codex/logs_2.sqlite-wal", ".codex/logs_2.sqlite-shm",
	".codex/.tmp", ".codex/shell_snapshots", ".codex/skills/.system",
	".local/share/opencode/log", ".config/opencode/node_modules",
}

// prepareCommands readies the sandbox for commands, and returns their environment.
func prepareCommands(cfg Config) []string {
	for _, dir := range cfg.RunDirs {
		_ = os.MkdirAll(dir, 0o755) // or else the program that needs it says so
	}
	env := withPackages(cfg.Env, cfg.Packages)
	if cfg.Home == "" {
		return env
	}
	_ = os.MkdirAll(filepath.Join(cfg.Home, npmMarker), 0o755) // or else the first global install makes the folder
	if slices.Contains(env, WritableSystem) {
		protectSitePackages()
	}
	return withHome(env, cfg.Home, cfg.Workdir)
}

// protectSitePackages makes pip use the home folder in a system that commands can change,
// since pip does so wherever it cannot write. PIP_USER would break virtual environments
// and --target.
func protectSitePackages() {
	dirs, _ := filepath.Glob("/usr/local/lib/python3*/*-packages") // the pattern is valid
	for _, dir := range dirs {
		_ = os.Chmod(dir, 0o555) // or else pip installs there, which works but is not saved
	}
}

// withHome returns the variables that make package managers install in the home folder.
func withHome(env []string, home, workdir string) []string {
	v := variables(slices.Clone(env))
	// redirect points a variable into the home folder, unless it names a saved place already.
	// It returns the value that it replaced, which usually comes from an image.
	redirect := func(name, dir string) (old string) {
		old = v.get(name)
		if isBelow(old, home) || isBelow(old, workdir) {
			return ""
		}
		v.set(name, filepath.Join(home, dir))
		return old
	}

	// Debian's pip refuses even the home folder without this. It has no effect in a virtual environment.
	v.setDefault("PIP_BREAK_SYSTEM_PACKAGES", "1")

	// npm looks for its global settings below its prefix, so they must stay where they were.
	if settings := npmSettings(v); settings != "" {
		v.setDefault("NPM_CONFIG_GLOBALCONFIG", settings)
	}
	redirect("NPM_CONFIG_PREFIX", ".local")

	if old := redirect("GOPATH", "go"); old != "" {
		v.set("GOPATH", v.get("GOPATH")+":"+old)
		if modules := filepath.Join(filepath.SplitList(old)[0], "pkg/mod"); exists(modules) {
			v.setDefault("GOMODCACHE", modules)
		}
	}

	redirect("CARGO_INSTALL_ROOT", ".cargo")
	if dir := v.get("CARGO_HOME"); dir != "" && isUselessCargoHome(dir) {
		redirect("CARGO_HOME", ".cargo")
	}

	if old := redirect("GEM_HOME", gemHome); old != "" {
		v.prepend("GEM_PATH", old)
	}

	if v.get("PATH") == "" {
		v.set("PATH", "/usr/local/bin:/usr/bin:/bin")
	}
	v.prepend("PATH", strings.Join(binsIn(home), ":"))
	return v
}

// binsIn returns the paths of [homeBins] in a home folder.
func binsIn(home string) (dirs []string) {
	for _, dir := range homeBins {
		dirs = append(dirs, filepath.Join(home, dir))
	}
	return dirs
}

// npmSettings returns the file of npm's global settings, if there is one.
func npmSettings(v variables) string {
	prefix := v.get("NPM_CONFIG_PREFIX")
	for _, dir := range filepath.SplitList(v.get("PATH")) {
		if prefix != "" {
			break
		}
		if node, err := filepath.EvalSymlinks(filepath.Join(dir, "node")); err == nil {
			prefix = filepath.Dir(filepath.Dir(node))
		}
	}
	if file := filepath.Join(prefix, "etc/npmrc"); prefix != "" && exists(file) {
		return file
	}
	return ""
}

// isUselessCargoHome reports whether cargo can neither download to a folder nor find anything there.
func isUselessCargoHome(dir string) bool {
	holds := func(name string) bool { return exists(filepath.Join(dir, name)) }
	return unix.Access(dir, unix.W_OK) != nil && !slices.ContainsFunc([]string{"config.toml", "config", "registry"}, holds)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isBelow(path, dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }
