package settings

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/sandbox/local"
)

// askTimeout is how long a version manager's shim has to say where its toolchain is.
const askTimeout = 3 * time.Second

// A language is one that people often install in their home folder.
type language struct {
	name    string
	program string
	marker  string   // a pattern for what only the toolchain's own folder holds
	ask     []string // the arguments that make the program print that folder
}

var languages = []language{
	{"Node", "node", "include/node", []string{"-p", "path.resolve(process.execPath, '../..')"}},
	{"Python", "python3", "lib/python3*/os.py", []string{"-I", "-S", "-c", "import sys; print(sys.base_prefix)"}},
	{"Rust", "rustc", "lib/rustlib", []string{"--print", "sysroot"}},
}

// A Toolchain is one that lies in the user's home folder.
type Toolchain struct{ Name, Folder string }

// Toolchains is a list of them, for a message.
type Toolchains []Toolchain

func (list Toolchains) String() string {
	var names []string
	for _, t := range list {
		names = append(names, t.Name)
	}
	return "what is installed in your home folder: " + strings.Join(names, ", ")
}

// Flags returns the flags that show the toolchains to sandboxes.
func (list Toolchains) Flags() string {
	var flags []string
	for _, t := range list {
		flags = append(flags, "--sandbox-mount "+terminal.ShellQuote(t.Folder))
	}
	return strings.Join(slices.Compact(flags), " ")
}

// UnseenToolchains returns the toolchains on PATH that lie in the home folder, where local
// sandboxes cannot see them. It is empty if the default sandbox does not have the host's programs.
func (s *Settings) UnseenToolchains(ctx context.Context) Toolchains {
	home, err := os.UserHomeDir()
	if err == nil {
		home, err = filepath.EvalSymlinks(home)
	}
	isLocal := len(s.sandboxes) == 0 || s.sandboxes[0] == "local"
	if err != nil || home == "/" || !isLocal || len(s.sandboxImages) > 0 && s.sandboxImages[0] != local.Host {
		return nil
	}
	found := make(Toolchains, len(languages))
	var searches sync.WaitGroup
	for i, t := range languages {
		if !s.mountsProgram(t.program) {
			searches.Go(func() { found[i] = Toolchain{t.name, t.folderIn(ctx, home)} })
		}
	}
	searches.Wait()
	return slices.DeleteFunc(found, func(t Toolchain) bool { return t.Folder == "" })
}

// mountsProgram reports whether a mount puts some version of a program on the sandboxes' PATH.
func (s *Settings) mountsProgram(program string) bool {
	return slices.ContainsFunc(s.sandboxMounts, func(mount string) bool {
		if filepath.Base(mount) != "bin" {
			mount = filepath.Join(mount, "bin")
		}
		_, err := os.Stat(filepath.Join(mount, program))
		return err == nil
	})
}

// folderIn returns the folder of the toolchain on PATH, if that lies in the home folder.
func (t language) folderIn(ctx context.Context, home string) string {
	program, err := exec.LookPath(t.program)
	if err != nil {
		return ""
	}
	resolved, err := filepath.EvalSymlinks(program)
	if err != nil || !strings.HasPrefix(resolved, home+"/") {
		return ""
	}
	folder := filepath.Dir(filepath.Dir(resolved))
	if !t.isAt(folder) {
		folder = t.askShim(ctx, program)
	}
	// ~/.local also holds keyrings, and Wakeful's own data.
	if !strings.HasPrefix(folder, home+"/") || folder == filepath.Join(home, ".local") {
		return ""
	}
	return folder
}

func (t language) isAt(folder string) bool {
	matches, _ := filepath.Glob(filepath.Join(folder, t.marker)) // an odd name only finds nothing
	return len(matches) > 0
}

// askShim runs a stand-in such as pyenv's or rustup's, whose own folder may hold a token.
func (t language) askShim(ctx context.Context, program string) string {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, t.ask...)
	cmd.Dir = "/" // in a project, its files could choose what the shim runs or downloads
	cmd.Env = append(cmd.Environ(), "RUSTUP_AUTO_INSTALL=0")
	cmd.WaitDelay = 100 * time.Millisecond
	output, err := cmd.Output()
	if err != nil {
		return ""
	}
	folder, _ := filepath.EvalSymlinks(strings.TrimSpace(string(output))) // empty if it does not exist
	return folder
}
